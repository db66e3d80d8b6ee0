//! Tests the real Sentry and OpenTelemetry SDKs, configured with only the server's address.

use std::process::Command;

use inquest_platform::testing::NatsServer;
use inquest_tests::Server;
use serde_json::json;

use super::{assert_scrubbed, await_buckets, dsn, first_sample, in_repository, named, run};

fn python(script: &str) -> Command {
    let mut python = Command::new(in_repository("target/tools/python/bin/python"));
    python.arg(in_repository("tests/clients").join(script));
    python
}

#[test]
fn sentry_for_python() {
    let server = Server::up(&[]);
    let ran = run(python("sentry_client.py").args([dsn(&server).whole, "0pen5esame"]));
    let buckets = await_buckets(&server, "cart", 4);
    assert_eq!((buckets.len(), &named(&buckets, "message in")["count"]), (3, &json!(2)), "{buckets:?}");

    let sample = first_sample(&server, named(&buckets, "unit_price"));
    let (report, attributes) = (&sample["report"], &sample["report"]["attributes"]);
    assert_eq!(
        [&report["version"], &attributes["environment"], &attributes["region"]],
        ["1.4.0", "staging", "north"]
    );
    assert_eq!(attributes["runtime.name"], "CPython");
    let (time, words) = report["breadcrumbs"][0].as_str().unwrap().split_once(' ').unwrap();
    assert_eq!((time.len(), words), ("2026-03-01T12:00:00.000Z".len(), "auth: sent api_key=[secret]"));
    assert_eq!(sample["trace"]["related"][0]["title"], "ValueError");
    let sample = first_sample(&server, named(&buckets, "database"));
    assert_eq!(sample["report"]["attachments"][0]["name"], "db.yml");
    assert_scrubbed(&server, "password: [secret]", &["0pen5esame", "ada@example.com"]);

    // Report the same crash again, as the traceback that Python printed.
    server.client(["report", "-", "--program", "cart"]).stdin(ran.stderr).text();
    assert_eq!(named(&await_buckets(&server, "cart", 5), "unit_price")["count"], 2);
}

#[test]
fn variables_and_bodies_stay_with_their_sample_unless_the_project_drops_them() {
    let server = Server::up(&[]);
    let send = |function: &str| {
        let frame =
            json!({"function": function, "context_line": "pay(cart)", "vars": {"cart": ["'teapot'"]}});
        let event = json!({
            "platform": "python", "release": "cart@1", "request": {"method": "POST", "data": {"coupon": "spring"}},
            "exception": {"values": [{"type": "KeyError", "stacktrace": {"frames": [frame]}}]},
        });
        let dsn = dsn(&server).whole;
        let script = "import json, sentry_sdk, sys; sentry_sdk.init(sys.argv.pop(1)); sentry_sdk.capture_event(json.loads(sys.argv.pop()))";
        let mut python = Command::new(in_repository("target/tools/python/bin/python"));
        run(python.args(["-c", script, dsn, &event.to_string()]));
    };
    send("kept");
    server.client(["projects", "update", "default", "--drop-variables", "--drop-request-bodies"]).text();
    send("dropped");
    let buckets = await_buckets(&server, "cart", 2);
    let context = |function| first_sample(&server, named(&buckets, function))["trace"]["context"].to_string();
    assert!(context("kept").contains("teapot") && context("kept").contains("spring"), "{}", context("kept"));
    assert!(!context("dropped").contains("teapot") && !context("dropped").contains("spring"));
    assert!(context("dropped").contains("pay(cart)") && context("dropped").contains("POST"));
    let bucket = server
        .client(["buckets", "show", named(&buckets, "kept")["id"].as_str().unwrap()])
        .json()
        .to_string();
    assert!(bucket.contains("pay(cart)") && !bucket.contains("teapot"), "{bucket}");
}

#[test]
fn sentry_for_node() {
    let server = Server::up(&[]);
    run(Command::new("node").arg(in_repository("tests/clients/sentry_client.cjs")).arg(dsn(&server).whole));
    let buckets = await_buckets(&server, "@shop/web", 2);
    let sample = first_sample(&server, named(&buckets, "readTitle"));
    assert_eq!(
        [&sample["report"]["version"], &sample["report"]["attributes"]["handled"]],
        ["3.1.0", "false"]
    );
    let sample = first_sample(&server, named(&buckets, "the cache is cold"));
    assert_eq!(sample["report"]["attachments"][0]["blob"]["sizeBytes"], "60000");
}

#[test]
fn sentry_for_rust() {
    let server = Server::up(&[]);
    run(Command::new(in_repository("target/tools/rust/debug/sentry-client")).arg(dsn(&server).whole));
    let sample = first_sample(&server, named(&await_buckets(&server, "meter", 1), "last_reading"));
    assert_eq!([&sample["report"]["version"], &sample["trace"]["message"]], ["0.9.2", "there is a reading"]);
    let executable = &sample["trace"]["modules"][0];
    assert!(executable["path"].as_str().unwrap().ends_with("sentry-client"), "{sample}");
    assert!(sample["report"]["buildId"] == executable["buildId"] && executable["buildId"] != "");
}

#[test]
fn opentelemetry_for_python() {
    let nats = NatsServer::start();
    let server = Server::cluster(&nats.url);
    let key = server.client(["tokens", "create", "--scope", "ingest"]).text();
    // The bucket service forwards gRPC to ingest.
    let (grpc, http) = (server.processes[1].address("grpc"), server.processes[0].address("http"));
    let ran = run(python("otel_client.py").args([grpc, http, key.trim()]));
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    for program in ["over-grpc", "over-http"] {
        let buckets = await_buckets(&server, program, 2);
        assert_eq!(named(&buckets, "find_shelf")["count"], 2);
        assert_eq!(first_sample(&server, &buckets[0])["report"]["version"], "2.0");
    }
}

#[test]
fn a_saved_event_can_be_reported_as_a_file() {
    let server = Server::up(&[]);
    let frames = json!([{"function": "pay", "vars": {"cart": "'teapot'"}}]);
    let event = json!({"platform": "python", "exception": {"values": [{"type": "KeyError", "stacktrace": {"frames": frames}}]}});
    server.client(["report", "-", "--program", "cart"]).stdin(event.to_string()).text();
    let sample = first_sample(&server, named(&await_buckets(&server, "cart", 1), "pay"));
    assert!(sample["trace"]["context"].to_string().contains("teapot"), "{sample}");
}
