//! Tests the NATS permissions of the services, and what happens when NATS runs out of space.

use std::time::Duration;

use async_nats::{ConnectOptions, jetstream};
use inquest_platform::testing::NatsServer;
use inquest_tests::{NATS_PASSWORD, Process, Server, curl, eventually, inquest};

use super::{buckets, send, token};
use crate::chart_nats;

#[tokio::test(flavor = "multi_thread")]
async fn the_symex_user_can_neither_create_a_token_nor_read_queued_reports() {
    let (nats, _server) = chart_nats::with_server();
    let log_in = async |user: &str| {
        let options = ConnectOptions::with_user_and_password(user.into(), NATS_PASSWORD.into());
        let client = options.custom_inbox_prefix(format!("_INBOX.{user}")).connect(&nats.url).await.unwrap();
        jetstream::ContextBuilder::new().timeout(Duration::from_secs(3)).build(client)
    };
    let (ingest, symex) = (log_in("inquest_ingest").await, log_in("inquest_symex").await);
    for subject in [
        "$KV.inquest_registry.tokens.abc",
        "$KV.inquest_registry.projects.abc",
        "$KV.inquest_registry.service-tokens.bucket.0",
        "inquest.events.abc.verification.finished.cart",
        "$JS.API.STREAM.MSG.GET.INQUEST_WORK",
    ] {
        let is_answered = async |user: &jetstream::Context| {
            let request = async_nats::Request::new().timeout(Some(Duration::from_secs(3)));
            user.client().send_request(subject, request).await.is_ok()
        };
        assert_eq!((is_answered(&ingest).await, is_answered(&symex).await), (true, false), "{subject}");
    }
}

#[test]
fn reports_are_accepted_without_attachments_when_blob_storage_is_full() {
    let (nats, directory) = (NatsServer::start(), tempfile::tempdir().unwrap());
    let server = Server::up(&["--nats", &nats.url, "--nats-blob-mib", "2"]);
    let url = format!(
        "http://{}/api/1/envelope/?sentry_key={}",
        server.processes[0].address("http"),
        token(&server, "default", "ingest")
    );
    for number in 0..4 {
        let (file, bytes) = (directory.path().join("envelope"), 800 << 10);
        let event = r#"{"release": "cart@1", "exception": {"values": [{"type": "KeyError", "value": "a"}]}}"#;
        let attachment = format!(r#"{{"type": "attachment", "filename": "log", "length": {bytes}}}"#);
        let content = number.to_string().repeat(bytes);
        std::fs::write(&file, format!("{{}}\n{{\"type\": \"event\"}}\n{event}\n{attachment}\n{content}\n"))
            .unwrap();
        assert_eq!(curl(&url, &["--data-binary", &format!("@{}", file.display())]).status, 200);
    }
    send(&server, "cart", "pay");
    buckets(&server, 5);
    let has_metric = |start: &str, end: &str| {
        server.processes[0].get("/metrics").1.lines().any(|line| line.contains(start) && line.contains(end))
    };
    assert!(has_metric("skipped_attachmentpastquota", "} 2"));
    eventually(|| has_metric("inquest_blob_fullness_ratio", " 0.78"));

    let file = directory.path().join("large");
    std::fs::write(&file, vec![7; 1 << 20]).unwrap();
    let refusal = server.client(["blobs", "upload"]).arg(&file).fails_with(1);
    assert!(refusal.contains("give NATS a larger volume"), "{refusal}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_process_is_not_ready_while_nats_rejects_writes() {
    let nats = NatsServer::start();
    let localize = Process::start(inquest(["serve", "localize"]).env("INQUEST_NATS", &nats.url));
    assert_eq!(localize.get("/readyz").0, 200);
    let context = jetstream::new(async_nats::connect(&nats.url).await.unwrap());
    let original = context.get_stream("KV_inquest_memos").await.unwrap().cached_info().config.clone();
    context
        .update_stream(jetstream::stream::Config { max_message_size: 1, ..original.clone() })
        .await
        .unwrap();
    let (status, reason) = localize.get("/readyz");
    assert!(status == 503 && reason.contains("does not accept writes"), "{reason}");
    context.update_stream(original).await.unwrap();
    assert_eq!(localize.get("/readyz").0, 200);
}

#[test]
fn symex_is_not_ready_without_a_sandbox() {
    let nats = NatsServer::start();
    let symex = Process::start(
        inquest(["serve", "symex"]).env("INQUEST_NATS", &nats.url).env("INQUEST_SANDBOX", "none"),
    );
    let (status, reason) = symex.get("/readyz");
    assert!(status == 503 && reason.contains("INQUEST_SANDBOX"), "{reason}");
}
