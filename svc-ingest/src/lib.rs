//! The ingest service: it checks and scrubs reports and queues them for bucketing, answers labels,
//! and keeps projects and tokens. This crate is internal to Inquest.
//!
//! A request comes by `grpc` or `http`, which read its bytes under a ticket of `admission`. Large work
//! runs in the `workspace`. Other systems' formats become reports (`foreign`, `otlp`). Each report is checked and
//! scrubbed (`check`) and then queued (`intake`), with retries while NATS is down (`outage`). Labels are answered
//! from what bucketing has said (`labels`, `advice`). `http` also serves the calls of Sentry's release tools.

mod admission;
mod advice;
mod body;
mod check;
mod dsn;
mod erasures;
mod foreign;
pub mod fuzz;
mod grpc;
mod http;
mod intake;
mod labels;
mod otlp;
mod outage;
mod outcomes;
mod projects;
mod quotas;
mod refusal;
mod senders;
mod wire;
mod workspace;

use inquest_platform::{Result, Server};
use inquest_proto::v1::project_service_server::ProjectServiceServer;

pub const NAME: &str = "ingest";
pub const FORMAT_VERSION: u32 = 2;
/// The gRPC methods that it serves beside Inquest's own API.
pub const OTLP_METHODS: [&str; 2] = [
    "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
    "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
];

#[derive(Debug, Clone)]
pub struct Config {
    /// How many requests, and reports of streams, may be under way. More are told to retry.
    pub max_requests: usize,
    /// How much memory they may take. Half is for holding them and three eighths for working on them. The rest is
    /// left for what the allocator has not yet given back.
    pub max_bytes: usize,
    /// How many bytes of blobs a project may send in a day.
    pub blob_bytes_a_day: usize,
    /// For how many labels of a program the answer is kept. The oldest make room.
    pub max_labels: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self { max_requests: 16_384, max_bytes: 640 << 20, blob_bytes_a_day: 16 << 30, max_labels: 250_000 }
    }
}

/// Adds the service to a server, and starts its consumer and timers.
pub fn start(server: &mut Server, config: &Config) -> Result<()> {
    let platform = server.platform().clone();
    let store = server.host_cache(NAME, FORMAT_VERSION)?;
    erasures::start(server, &store);
    let max_labels = config.max_labels;
    platform.consume_advice(&store, move |txn, batch| advice::learn(txn, batch, max_labels));
    let intake = intake::Intake::new(server, store, config);
    platform.spawn("the measuring of the queue", intake.clone().measure_backlog());
    platform.spawn("the log of outcomes", intake.outcomes.clone().log_regularly());

    server.add_service(ProjectServiceServer::new(projects::ProjectApi(platform)));
    grpc::add_services(server, &intake);
    server.add_metered_http_routes(http::routes(intake));
    Ok(())
}
