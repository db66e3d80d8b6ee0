//! The options of each service, for `up` and `serve`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use inquest_client::UsageError;
use inquest_commitsearch::DEFAULT_HISTORY;
use inquest_platform::{Engine, outbound::Host};
use inquest_runtimes::{Downloads, RegistryHost};
use inquest_server::{AllServices, SandboxAccess, Service, SymexConfig};

use super::{
    kubernetes::KubernetesArgs,
    outbound::{MailArgs, OutboundArgs},
    retention::RetentionArgs,
    sandbox::ReadOnlyArgs,
    values,
};

/// A shorter token could be guessed from its stored hash.
const MIN_ADMIN_TOKEN_BYTES: usize = 24;

#[derive(clap::Subcommand)]
pub(crate) enum ServiceArgs {
    /// Receive reports, and manage projects and tokens
    Ingest(IngestArgs),
    /// Group reports into buckets, and open and finish investigations
    Bucket {
        #[command(flatten)]
        settings: BucketArgs,
        #[command(flatten)]
        outbound: OutboundArgs,
    },
    /// Build programs, and generate and run tests
    Symex {
        #[command(flatten)]
        settings: SymexArgs,
        #[command(flatten)]
        kubernetes: Box<KubernetesArgs>,
    },
    /// Rank lines, and store spectra and sessions
    Localize,
    /// Rank and verify commits, and store programs and builds
    Commitsearch {
        #[command(flatten)]
        settings: CommitSearchArgs,
        #[command(flatten)]
        outbound: OutboundArgs,
    },
    /// Serve the web console
    Console,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Services")]
pub(crate) struct AllServicesArgs {
    #[command(flatten)]
    load: LoadArgs,
    #[command(flatten)]
    bucket: BucketArgs,
    #[command(flatten)]
    symex: SymexArgs,
    #[command(flatten)]
    commit_search: CommitSearchArgs,
    #[command(flatten)]
    outbound: OutboundArgs,
}

#[derive(clap::Args)]
pub(crate) struct IngestArgs {
    /// The administrator's token, which is a random text of 24 or more characters. A new token replaces the previous
    /// one
    #[arg(
        long,
        env = "INQUEST_ADMIN_TOKEN",
        value_name = "TOKEN",
        hide_env_values = true,
        default_value = "",
        hide_default_value = true
    )]
    admin_token: String,
    #[command(flatten)]
    load: LoadArgs,
}

#[derive(clap::Args)]
pub(crate) struct LoadArgs {
    /// How many requests with reports may be in flight before senders are told to retry [default: 16384]
    #[arg(long, env = "INQUEST_MAX_REQUESTS", value_name = "N", value_parser = values::count)]
    max_requests: Option<usize>,
    /// How much memory those requests may use, in MiB. One upload may use 4/9 of it [default: 640]
    #[arg(long, env = "INQUEST_MAX_REQUEST_MIB", value_name = "N", value_parser = values::count)]
    max_request_mib: Option<usize>,
    /// How many MiB of dumps, attachments and long texts a project may send per day. An attached input counts 30 times,
    /// because it is kept for 30 days [default: 16384]
    #[arg(long, env = "INQUEST_UPLOAD_MIB_PER_DAY", value_name = "N", value_parser = values::count)]
    upload_mib_per_day: Option<usize>,
}

#[derive(clap::Args)]
pub(crate) struct BucketArgs {
    /// How many investigations may open automatically per project and hour. 0 turns that off
    #[arg(long, env = "INQUEST_INVESTIGATIONS_PER_HOUR", value_name = "N", default_value_t = 20)]
    investigations_per_hour: u32,
    /// How long each investigation may spend on generating tests
    #[arg(long, env = "INQUEST_BUDGET", value_name = "TIME", default_value = "60s", value_parser = values::duration)]
    budget: Duration,
    /// How many spikes and correlations may be announced per program and hour
    #[arg(long, env = "INQUEST_ALERTS_PER_HOUR", value_name = "N", default_value_t = 10)]
    alerts_per_hour: u32,
    /// The storage engine for buckets, `fjall` or `sled`. After a change, the buckets are migrated at the next start
    #[arg(long, env = "INQUEST_BUCKET_ENGINE", value_name = "ENGINE", default_value_t = Engine::Fjall)]
    bucket_engine: Engine,
    #[command(flatten)]
    retention: RetentionArgs,
    #[command(flatten)]
    mail: MailArgs,
}

#[derive(clap::Args)]
pub(crate) struct SymexArgs {
    /// How many programs to generate tests for at once
    #[arg(long, env = "INQUEST_WORKERS", value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    workers: u16,
    /// How many cores to use for each of those programs
    #[arg(long, env = "INQUEST_JOBS", value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
    #[command(flatten)]
    read_only: ReadOnlyArgs,
    /// A host from which the dependencies of tested commits may be downloaded, as HOST or HOST:PORT. May be repeated
    /// [default: none]
    #[arg(long, env = "INQUEST_DOWNLOAD_HOSTS", value_name = "HOST", value_delimiter = ',')]
    download_hosts: Vec<RegistryHost>,
}

#[derive(clap::Args)]
pub(crate) struct CommitSearchArgs {
    /// A directory under which programs' repositories may be read. `{project}` stands for the project's id. May be
    /// repeated [default: the current directory for `up`, and none for `serve`]
    #[arg(long = "repositories", env = "INQUEST_REPOSITORIES", value_name = "DIR", value_delimiter = ':')]
    repository_roots: Vec<PathBuf>,
    /// A host from which programs' repositories may be fetched, as HOST, HOST:PORT or HOST/PATH. The path may contain
    /// `{project}`. May be repeated [default: none]
    #[arg(long, env = "INQUEST_REPOSITORY_HOSTS", value_name = "HOST", value_delimiter = ',')]
    repository_hosts: Vec<Host>,
    /// Let a project read repositories that other projects have registered
    #[arg(long, env = "INQUEST_SHARE_REPOSITORIES")]
    share_repositories: bool,
    /// How many commits before each new build are indexed to train the risk model. 0 turns that off
    #[arg(long, env = "INQUEST_HISTORY", value_name = "N", default_value_t = DEFAULT_HISTORY as u16)]
    history: u16,
}

impl ServiceArgs {
    pub(crate) fn into_service(self) -> Result<Service> {
        Ok(match self {
            Self::Ingest(IngestArgs { admin_token, load }) => {
                let admin_token = admin_token.trim().to_owned();
                ensure!(
                    admin_token.len() >= MIN_ADMIN_TOKEN_BYTES,
                    UsageError(
                        "give --admin-token or INQUEST_ADMIN_TOKEN, with 24 or more random characters".into()
                    )
                );
                Service::Ingest { admin_token, config: load.into_config() }
            }
            Self::Bucket { settings, outbound } => {
                Service::Bucket(Box::new(settings.into_config(&outbound)?))
            }
            Self::Symex { settings, kubernetes } => Service::Symex(Box::new(SymexConfig {
                kubernetes: kubernetes.into_config()?,
                ..settings.into_config()
            })),
            Self::Localize => Service::Localize,
            Self::Commitsearch { settings, outbound } => {
                Service::Commitsearch(settings.into_config(outbound))
            }
            Self::Console => Service::Console(Default::default()),
        })
    }
}

impl AllServicesArgs {
    pub(crate) fn into_config(self) -> Result<AllServices> {
        Ok(AllServices {
            ingest: self.load.into_config(),
            bucket: self.bucket.into_config(&self.outbound)?,
            symex: self.symex.into_config(),
            commit_search: self.commit_search.into_config(self.outbound),
        })
    }
}

impl LoadArgs {
    fn into_config(self) -> inquest_ingest::Config {
        let (defaults, bytes) = (inquest_ingest::Config::default(), |mib: usize| mib.saturating_mul(1 << 20));
        inquest_ingest::Config {
            max_requests: self.max_requests.unwrap_or(defaults.max_requests),
            max_bytes: self.max_request_mib.map_or(defaults.max_bytes, bytes),
            blob_bytes_per_day: self.upload_mib_per_day.map_or(defaults.blob_bytes_per_day, bytes),
            ..defaults
        }
    }
}

impl BucketArgs {
    fn into_config(self, outbound: &OutboundArgs) -> Result<inquest_bucket::Config> {
        Ok(inquest_bucket::Config {
            investigations_per_hour: self.investigations_per_hour,
            budget: self.budget,
            alerts_per_hour: self.alerts_per_hour,
            retention: self.retention.into(),
            engine: self.bucket_engine,
            notifications: outbound.for_notifications(&self.mail)?,
            ..Default::default()
        })
    }
}

impl SymexArgs {
    fn into_config(self) -> SymexConfig {
        let mut access = SandboxAccess::from(self.read_only);
        if !self.download_hosts.is_empty() {
            access.downloads = Downloads::Only(self.download_hosts);
        }
        let (workers, threads) = (self.workers.into(), self.jobs.into());
        SymexConfig { workers, threads, access, build_cache: None, clone: None, kubernetes: None }
    }
}

impl CommitSearchArgs {
    fn into_config(self, outbound: OutboundArgs) -> inquest_commitsearch::Config {
        inquest_commitsearch::Config {
            repository_roots: self.repository_roots,
            repository_hosts: self.repository_hosts,
            shares_repositories: self.share_repositories,
            secrets_key: outbound.secrets_key,
            webhook_hosts: outbound.webhook_hosts,
            history: self.history.into(),
            shared_index: None,
        }
    }
}
