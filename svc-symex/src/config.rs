//! The service's settings.

use std::path::PathBuf;

use inquest_runtimes::Host;

use crate::Cluster;

/// The operator's settings.
#[derive(Clone)]
pub struct Config {
    /// The number of jobs that generate tests concurrently. Jobs that run given tests have separate workers.
    pub workers: usize,
    /// The number of engine threads in each generating job.
    pub threads: usize,
    /// The path of `inquest-cc`. By default it is searched for next to this program, and then on `PATH`.
    pub wrapper: Option<PathBuf>,
    /// Where builds and runs find toolchains and dependencies.
    pub host: Host,
    /// An existing directory for the executables of recent builds. By default it is in the data directory.
    pub cache: Option<PathBuf>,
    /// The Kubernetes cluster that runs jobs. Without one, jobs run in this process's own sandbox.
    pub cluster: Option<Cluster>,
}

impl Default for Config {
    fn default() -> Self {
        Self { workers: 1, threads: 1, wrapper: None, host: Host::default(), cache: None, cluster: None }
    }
}

impl Config {
    /// The number of workers for given tests. It is at least two, so that one slow build does not block all other
    /// investigations.
    pub(crate) fn run_workers(&self) -> usize {
        self.workers.max(2)
    }
}
