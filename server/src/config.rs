//! The services that a process can run, and their settings.

use std::path::PathBuf;

use inquest_symex::KubernetesConfig;

use crate::SandboxAccess;

/// One service with its settings.
pub enum Service {
    Ingest {
        admin_token: String,
        config: inquest_ingest::Config,
    },
    /// The server fills in the config's `console_url`.
    Bucket(Box<inquest_bucket::Config>),
    Symex(Box<SymexConfig>),
    Localize,
    Commitsearch(inquest_commitsearch::Config),
    Console(inquest_console::Config),
}

/// The settings of the symex service.
pub struct SymexConfig {
    /// How many jobs run at once.
    pub workers: usize,
    /// How many cores each job uses.
    pub threads: usize,
    pub access: SandboxAccess,
    /// Where to cache builds, instead of the data directory.
    pub build_cache: Option<PathBuf>,
    /// The developer's clone, if the server is private to one command. Builds then use the shell's toolchains.
    pub clone: Option<PathBuf>,
    /// Runs jobs as Kubernetes Jobs, instead of in this process's sandbox.
    pub kubernetes: Option<KubernetesConfig>,
}

/// The settings of a process that runs all five services.
pub struct AllServices {
    pub ingest: inquest_ingest::Config,
    pub bucket: inquest_bucket::Config,
    pub symex: SymexConfig,
    pub commit_search: inquest_commitsearch::Config,
}

impl AllServices {
    pub(crate) fn into_list(self, admin_token: &str) -> Vec<Service> {
        vec![
            Service::Ingest { admin_token: admin_token.to_owned(), config: self.ingest },
            Service::Bucket(Box::new(self.bucket)),
            Service::Symex(Box::new(self.symex)),
            Service::Localize,
            Service::Commitsearch(self.commit_search),
        ]
    }
}

impl Service {
    pub fn name(&self) -> &'static str {
        self.name_and_format().0
    }

    /// Returns the service's name, and the newest version of its stored data that it can read.
    pub(crate) fn name_and_format(&self) -> (&'static str, u32) {
        match self {
            Self::Ingest { .. } => (inquest_ingest::NAME, inquest_ingest::FORMAT_VERSION),
            Self::Bucket(_) => (inquest_bucket::NAME, inquest_bucket::FORMAT_VERSION),
            Self::Symex(_) => (inquest_symex::NAME, inquest_symex::FORMAT_VERSION),
            Self::Localize => (inquest_localize::NAME, inquest_localize::FORMAT_VERSION),
            Self::Commitsearch(_) => (inquest_commitsearch::NAME, inquest_commitsearch::FORMAT_VERSION),
            Self::Console(_) => (inquest_console::NAME, inquest_console::FORMAT_VERSION),
        }
    }
}
