//! Internal to Inquest: the service that builds programs, runs them and generates tests.
//!
//! `api` and `stage` create jobs, and `jobs` stores them. `dispatch` takes jobs from two queues, so that a short run
//! never waits for a long search, and sends each job to the `workers`: the `pool` of any replica, or a pod that
//! `kubernetes` starts. There an `attempt` runs the job's `build` and then its `work`, both in the sandbox. `feedback`
//! reports the crashes that jobs find.
//!
//! Support for each language is in the crate `inquest-runtimes`.

mod api;
mod attempt;
mod build;
mod config;
mod dispatch;
mod erasure;
mod examples;
mod execute;
mod failure;
mod feedback;
mod initial_state;
mod inputs;
mod jobs;
mod kubernetes;
mod pool;
mod shell_test;
mod stage;
mod validate;
mod work;
mod workers;

use std::sync::Arc;

use inquest_platform::{Result, Routing, Server, metrics};
use inquest_proto::internal::v1::capacity_service_server::{self, CapacityServiceServer};
use inquest_proto::v1::symex_service_server::{SERVICE_NAME, SymexServiceServer};

pub use build::{Builder, Caller, Executable, Recipe, find_compiler, find_compiler_for};
pub use config::Config;
pub use examples::examples_in;
pub use execute::PlainExecutor;
pub use failure::Failure;
pub use feedback::report_of;
pub use inputs::{
    as_suite, inputs_in, read_driver, with_repository_paths, write_driver, write_suite, write_test,
};
pub use inquest_runtimes::{Host, TEST_LANGUAGES, TestLanguage, in_repository};
pub use kubernetes::{Cluster, KubernetesConfig, run_in_pod};
pub use shell_test::{Expected, SHELL_TEST_MARK, ShellTest};
pub use work::{ScriptTests, check};

pub const NAME: &str = "symex";
pub const FORMAT_VERSION: u32 = 2;

/// Adds the service to a server, and starts its workers.
pub fn start(server: &mut Server, config: Config) -> Result<()> {
    let platform = server.platform().clone();
    let Some(store) = server.host(NAME, FORMAT_VERSION)? else { return Ok(()) };
    let jobs = jobs::Jobs::new(store, platform.blobs().clone());
    let cache = config.cache.clone().map_or_else(|| platform.cache_directory(NAME), Ok)?;
    let builder = Builder::new(cache, config.wrapper.clone()).on(config.host.clone());
    platform.add_eraser(NAME, erasure::SymexEraser { jobs: jobs.clone(), builder: builder.clone() });
    // Export the counters at zero, because an alert can detect an increase only in an existing metric.
    for outcome in ["started", "failed"] {
        metrics::KUBERNETES_JOBS.with_label_values(&[outcome]).inc_by(0);
    }
    let workers: Arc<dyn workers::Workers> = match &config.cluster {
        Some(cluster) => kubernetes::Pods::start(server, cluster.clone(), &config)?,
        None => {
            // A process that also runs the other services is still useful without a sandbox.
            if let Some(Err(error)) = (server.config().name == NAME).then(inquest_sandbox::Backend::detect) {
                server.mark_unready(error.to_string());
            }
            let pool = pool::Pool::new(platform.clone(), builder, &config);
            server.add_service(pool.clone().into_server());
            Arc::new(pool)
        }
    };
    server.add_service(CapacityServiceServer::new(workers::Capacity(workers.clone())));
    server.route(capacity_service_server::SERVICE_NAME, Routing::default());
    dispatch::start(&platform, &jobs, &workers);
    feedback::start(&platform, &jobs);
    stage::start(&platform, &jobs, &workers);
    platform.spawn("the sweep of old jobs", jobs.clone().sweep_regularly());
    server.add_service(SymexServiceServer::new(api::Api(jobs)));
    server.route(SERVICE_NAME, Routing::default().listed::<api::ListJobs>());
    Ok(())
}
