//! The operator's settings for the service.

use std::path::PathBuf;

use inquest_platform::outbound::Host;

/// In a listed directory, or in the path of a listed host, this text is replaced with the id of the calling project.
pub const PROJECT_PLACEHOLDER: &str = "{project}";

/// The default number of commits that the risk model is trained on.
pub const DEFAULT_HISTORY: usize = 2_000;

/// The operator's settings.
#[derive(Clone, Default)]
pub struct Config {
    /// The directories that local repositories must be in, including their `.git` directories.
    pub repository_roots: Vec<PathBuf>,
    /// The hosts that remote repositories may be fetched from.
    pub repository_hosts: Vec<Host>,
    /// Whether a project may read a repository that only other projects have registered.
    pub shares_repositories: bool,
    /// The key that encrypts credentials. By default, the installation generates its own key.
    pub secrets_key: Option<String>,
    /// The hosts that the suspects for alerts may be posted to.
    pub webhook_hosts: Vec<Host>,
    /// How many commits before each new build are indexed and used to train the risk model.
    pub history: usize,
    /// One index directory for all projects. By default, each project has its own in the data directory.
    pub shared_index: Option<PathBuf>,
}
