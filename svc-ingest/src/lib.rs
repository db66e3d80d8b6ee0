//! The ingest service. It checks and scrubs reports, queues them for the bucket service, answers crash keys, and
//! manages projects and tokens. This crate is internal to Inquest.
//!
//! A request arrives through `grpc` or `http`, and needs a ticket from `admission` before its body is read. Heavy work
//! runs on the `workers`. Other systems' formats are converted to reports (`third_party`, `otlp`). Each report is
//! validated and scrubbed (`check`) and then queued (`intake`), with retries while NATS is down (`retry`). Crash keys
//! are answered from what the bucket service has published (`crash_keys`, `answer_cache`). `http` also serves the API
//! of Sentry's release tools.

mod admission;
mod answer_cache;
mod body;
mod check;
mod config;
mod crash_keys;
mod drops;
mod dsn;
mod erasures;
pub mod fuzz;
mod grpc;
mod headers;
mod http;
mod intake;
mod otlp;
mod projects;
mod quotas;
mod refusal;
mod retry;
mod senders;
mod third_party;
mod uploads;
mod wire;
mod workers;

pub use config::Config;
use inquest_platform::{Result, Server};
use inquest_proto::v1::project_service_server::ProjectServiceServer;

pub const NAME: &str = "ingest";
pub const FORMAT_VERSION: u32 = 2;
/// The gRPC methods that this service serves in addition to Inquest's own API.
pub const OTLP_METHODS: [&str; 2] = [
    "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
    "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
];

/// Adds the service to a server, and starts its consumer and timers.
pub fn start(server: &mut Server, config: &Config) -> Result<()> {
    let platform = server.platform().clone();
    let store = server.host_cache(NAME, FORMAT_VERSION)?;
    erasures::start(server, &store);
    let max_crash_keys = config.max_crash_keys;
    platform
        .consume_advice(&store, move |txn, batch| answer_cache::store_answers(txn, batch, max_crash_keys));
    let intake = intake::Intake::new(server, store, config);
    platform.spawn("the measurement of the queue", intake.clone().measure_backlog());
    platform.spawn("the log of dropped reports", intake.drops.clone().log_periodically());

    server.add_service(ProjectServiceServer::new(projects::ProjectApi(platform)));
    grpc::add_services(server, &intake);
    server.add_metered_http_routes(http::routes(intake));
    Ok(())
}
