//! Internal to Inquest: the service that builds programs, runs them and generates tests.
//!
//! `api` and `stage` create jobs, `jobs` stores them, and `worker` takes them from two queues, so that a short
//! run never waits for a long generation. A job is a `build` and then its `work`, both in the sandbox.
//! `feedback` reports the crashes that jobs find.

mod api;
mod build;
mod failure;
mod feedback;
mod inputs;
mod jobs;
mod outset;
mod stage;
mod validate;
mod work;
mod worker;

use std::path::PathBuf;

use inquest_platform::{Result, Server};
use inquest_proto::v1::symex_service_server::SymexServiceServer;

pub use build::{Builder, Executable, check, in_repository};
pub use failure::Failure;
pub use feedback::report_of;
pub use inputs::{as_suite, inputs_in, with_repository_paths, write_suite, write_test};

const SERVICE: &str = "symex";
const FORMAT_VERSION: u32 = 1;

/// The operator's settings.
#[derive(Debug, Clone)]
pub struct Config {
    /// Jobs that generate tests at once. Jobs that run given tests have workers of their own.
    pub workers: usize,
    /// The engine's threads in each of those jobs.
    pub threads: usize,
    /// The path of `inquest-cc`. By default it is looked for beside this program, and then on `PATH`.
    pub wrapper: Option<PathBuf>,
    /// Folders that builds and runs may read besides the system's.
    pub read_only: Vec<PathBuf>,
    /// An existing folder for the executables of recent builds. By default it is in the data folder.
    pub cache: Option<PathBuf>,
}

impl Default for Config {
    fn default() -> Self {
        Self { workers: 1, threads: 1, wrapper: None, read_only: Vec::new(), cache: None }
    }
}

/// Adds the service to a server, and starts its workers.
pub fn start(server: &mut Server, config: Config) -> Result<()> {
    let platform = server.platform().clone();
    let jobs = jobs::Jobs::new(platform.open_store(SERVICE, FORMAT_VERSION)?, platform.blobs().clone());
    let cache = config.cache.clone().map_or_else(|| platform.cache_folder(SERVICE), Ok)?;
    let builder = Builder::new(cache, config.wrapper.clone()).reading(config.read_only.clone());
    worker::start(&platform, &jobs, builder, &config);
    feedback::start(&platform, &jobs);
    stage::start(&platform, &jobs);
    platform.spawn("the sweep of old jobs", jobs.clone().sweep_regularly());
    server.add_service(SymexServiceServer::new(api::Api(jobs)));
    Ok(())
}
