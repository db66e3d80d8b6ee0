//! The operator's settings for the service.

use std::path::PathBuf;

use inquest_platform::outbound::Host;

/// In a listed directory, or in the path of a listed host, this stands for the id of the project that asks.
pub const PROJECT_PLACEHOLDER: &str = "{project}";

/// How many commits the risk model learns from, unless it is told otherwise.
pub const DEFAULT_HISTORY: usize = 2_000;

/// The operator's settings.
#[derive(Clone, Default)]
pub struct Config {
    /// A program's repository, with its `.git` directory, must lie below one of these directories.
    pub repository_roots: Vec<PathBuf>,
    /// Or be fetched from one of these.
    pub repository_hosts: Vec<Host>,
    /// Whether a project may read a repository that only other projects have registered.
    pub shares_repositories: bool,
    /// Encrypts credentials, in place of the key that the installation makes for itself.
    pub secrets_key: Option<String>,
    /// Where alerts' suspects may be posted.
    pub webhook_hosts: Vec<Host>,
    /// How many commits before each new build are indexed and learnt from.
    pub history: usize,
    /// One index for all projects, in place of one each in the data directory.
    pub shared_index: Option<PathBuf>,
}
