//! The service's settings.

use std::path::PathBuf;

use inquest_runtimes::Host;

use crate::Cluster;

/// The operator's settings.
#[derive(Clone)]
pub struct Config {
    /// Jobs that generate tests at once. Jobs that run given tests have workers of their own.
    pub workers: usize,
    /// The engine's threads in each of those jobs.
    pub threads: usize,
    /// The path of `inquest-cc`. By default it is looked for beside this program, and then on `PATH`.
    pub wrapper: Option<PathBuf>,
    /// Where builds and runs find toolchains and dependencies.
    pub host: Host,
    /// An existing directory for the executables of recent builds. By default it is in the data directory.
    pub cache: Option<PathBuf>,
    /// Where to carry out jobs, in place of this process's own sandbox.
    pub cluster: Option<Cluster>,
}

impl Default for Config {
    fn default() -> Self {
        Self { workers: 1, threads: 1, wrapper: None, host: Host::default(), cache: None, cluster: None }
    }
}

impl Config {
    /// At least two, so that one slow build does not hold up every other investigation.
    pub(crate) fn run_workers(&self) -> usize {
        self.workers.max(2)
    }
}
