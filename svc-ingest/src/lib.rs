//! The ingest service: it checks and scrubs reports and queues them for bucketing, answers labels,
//! and keeps projects and tokens. This crate is internal to Inquest.
//!
//! A request comes by `grpc` or `http`, which read its bytes under a ticket of `admission`. Large work
//! runs in the `workers`. Other systems' formats become reports (`third_party`, `otlp`). Each report is checked and
//! scrubbed (`check`) and then queued (`intake`), with retries while NATS is down (`retry`). Labels are answered
//! from what bucketing has said (`labels`, `answer_cache`). `http` also serves the calls of Sentry's release tools.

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
/// The gRPC methods that it serves beside Inquest's own API.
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
    platform.spawn("the measuring of the queue", intake.clone().measure_backlog());
    platform.spawn("the log of outcomes", intake.drops.clone().log_periodically());

    server.add_service(ProjectServiceServer::new(projects::ProjectApi(platform)));
    grpc::add_services(server, &intake);
    server.add_metered_http_routes(http::routes(intake));
    Ok(())
}
