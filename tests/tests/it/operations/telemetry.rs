//! Tests OpenTelemetry traces, metrics and logs.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    sync::{Arc, Mutex},
};

use inquest_platform::testing::NatsServer;
use inquest_tests::{Process, Server, eventually, in_repository, inquest, tool};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
    trace_service_server::{TraceService, TraceServiceServer},
};
use serde_json::Value;
use tonic::{
    Request, Response, Status,
    transport::{Identity, ServerTlsConfig, server::TcpIncoming},
};

use crate::{
    chain::{assert_solved, register, report},
    subject::Subject,
};

/// An OTLP collector that records, for each trace id, the services that have a span in the trace.
#[derive(Clone, Default)]
struct Collector(Arc<Mutex<BTreeMap<String, BTreeSet<String>>>>);

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        for of_service in request.into_inner().resource_spans {
            let name =
                of_service.resource.unwrap().attributes.into_iter().find(|it| it.key == "service.name");
            let name =
                serde_json::to_value(name).unwrap()["value"]["stringValue"].as_str().unwrap().to_owned();
            for span in of_service.scope_spans.into_iter().flat_map(|scope| scope.spans) {
                let id = span.trace_id.iter().map(|byte| format!("{byte:02x}")).collect();
                self.0.lock().unwrap().entry(id).or_default().insert(name.clone());
            }
        }
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_exported_trace_crosses_all_services_and_every_monitored_metric_is_exported() {
    let (collector, incoming) =
        (Collector::default(), TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap());
    let endpoint = format!("http://{}", incoming.local_addr().unwrap());
    tokio::spawn(
        tonic::transport::Server::builder()
            .serve_with_incoming(TraceServiceServer::new(collector.clone()), incoming),
    );
    let (nats, subject) = (NatsServer::start(), Subject::new());
    let server = Server::cluster_with(1, |call| {
        call.env("INQUEST_NATS", &nats.url)
            .env("INQUEST_NATS_BLOB_MIB", "1024")
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)
    });
    register(&server, &subject);
    server.client(["events", "watch", "--from-oldest", "--limit", "2"]).text();
    report(&server, &subject);
    let events = assert_solved(&server, &subject);
    let id = events[0]["traceparent"].as_str().unwrap().split('-').nth(1).unwrap();
    eventually(|| collector.0.lock().unwrap().get(id).is_some_and(|services| services.len() == 5));

    server
        .client(["report", "-", "--program", "tally"])
        .env("INQUEST_PROJECT", "absent")
        .stdin(crate::reports::TRACE)
        .fails_with(1);
    let pages: Vec<String> = server.processes.iter().map(|process| process.get("/metrics").1).collect();
    for page in &pages {
        tool("promtool", ["check", "metrics"]).stdin(page.as_str()).text();
    }
    let metrics = pages.concat();
    for line in [
        "inquest_accepted_total{kind=\"report\"} 1",
        "inquest_events_total{type=\"investigation.finished\"} 1",
    ] {
        assert!(metrics.contains(line), "{line}");
    }
    assert!(!metrics.contains("tally") && !metrics.contains("default"));
    let read = |file| fs::read_to_string(in_repository("deploy/helm/inquest/files").join(file)).unwrap();
    let watched = read("alerts.yaml") + &read("dashboard.json");
    for name in watched.split(|c: char| !c.is_ascii_lowercase() && c != '_') {
        let is_metric = name.starts_with("inquest_") || name.starts_with("process_");
        assert!(!is_metric || metrics.contains(&format!("\n{name}")), "{name} is not exported");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn traces_are_exported_over_https_with_the_system_ca_or_a_configured_ca() {
    let directory = super::tls::certificates();
    let read = |file| fs::read(directory.path().join(file)).unwrap();
    for variable in ["SSL_CERT_FILE", "OTEL_EXPORTER_OTLP_CERTIFICATE"] {
        let (collector, incoming) =
            (Collector::default(), TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap());
        let endpoint = format!("https://{}", incoming.local_addr().unwrap());
        let tls = ServerTlsConfig::new().identity(Identity::from_pem(read("tls.crt"), read("tls.key")));
        let secured = tonic::transport::Server::builder().tls_config(tls).unwrap();
        tokio::spawn(secured.serve_with_incoming(TraceServiceServer::new(collector.clone()), incoming));
        let call = inquest(["up"]).env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint);
        let mut process = Process::start(call.env(variable, directory.path().join("ca.crt")));
        inquest(["projects", "list"]).env("INQUEST_DATA", process.data()).text();
        assert_eq!(process.terminate(), Some(0));
        assert!(!collector.0.lock().unwrap().is_empty(), "{variable}");
    }
}

#[test]
fn logs_can_be_json() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut call = inquest(["up", "--log-format", "json"]);
    call.command.stderr(File::create(log.path()).unwrap());
    let process = Process::start(call);
    inquest(["services", "pause", "symex"]).env("INQUEST_DATA", process.data()).text();
    let text = fs::read_to_string(log.path()).unwrap();
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        lines
            .iter()
            .any(|line| line["level"] == "WARN" && line["message"].to_string().contains("symex is paused")),
        "{text}"
    );
}
