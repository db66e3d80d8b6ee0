//! Tests authentication, refusals and overload on the HTTP routes.

use inquest_ingest::Config;
use inquest_proto::v1::{BatchSubmitLabelsRequest, SubmitLabelRequest, stream_reports_response::Outcome};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tonic::Code;
use tonic_types::StatusExt;

use crate::{AUTH, GZIP, HttpResponse, Service, TRACE, eventually, gzip, request};

const ID: &str = "9ec79c33ec9942ab8353589fcb2e04dc";

fn envelope(headers: &serde_json::Value) -> String {
    format!("{headers}\n{{\"type\":\"event\"}}\n{{\"message\":\"hello\"}}\n")
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_is_taken_with_every_form_of_key_and_counts_once() {
    let mut service = Service::start(Config::default()).await;
    let plain = envelope(&json!({ "event_id": ID }));
    let tunnelled = envelope(&json!({ "event_id": ID, "dsn": format!("https://{}@host/1", service.key) }));
    let event = json!({ "event_id": ID, "message": "hello" }).to_string();
    for (path, headers, body) in [
        ("/api/1/envelope/", &[AUTH][..], plain.clone().into_bytes()),
        (
            "/api/1/envelope/?sentry_key=KEY&sentry_version=7",
            &["Content-Type: text/plain"],
            plain.clone().into(),
        ),
        ("/api/shop/envelope", &["Authorization: Sentry sentry_key=KEY"], plain.clone().into()),
        ("/api/1/envelope/", &[GZIP], gzip(tunnelled.as_bytes())),
        ("/api/1/store/", &[AUTH], event.into()),
    ] {
        let response = service.post(path, headers, body).await;
        assert_eq!((response.status, response.json()), (200, json!({ "id": ID })), "{path}");
        assert_eq!(response.headers["access-control-allow-origin"], "*");
    }
    assert_eq!(
        service.post("/api/1/envelope/", &[AUTH], "{}\n{\"type\":\"session\"}\n{}").await.json(),
        json!({})
    );
    let reports = service.reports().await;
    assert_eq!((reports.len(), &*reports[0].report_id), (1, ID));
    assert_eq!(reports[0].report.as_ref().unwrap().program, "shop");

    let mut service = service.restart().await;
    assert_eq!(service.post("/api/1/envelope/", &[AUTH], plain).await.status, 200);
    assert_eq!(service.queued().await, []);

    let preflight = HttpResponse::read(service.open("OPTIONS /api/1/envelope/", &[], 0).await).await;
    assert_eq!((preflight.status, &*preflight.headers["access-control-allow-methods"]), (204, "POST"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_has_a_status_and_a_reason() {
    let service = Service::start(Config::default()).await;
    let fine = envelope(&json!({})).into_bytes();
    for (path, headers, body, status, reason) in [
        ("/api/1/envelope/", &[][..], fine.clone(), 401, "UNAUTHENTICATED"),
        ("/api/1/envelope/?sentry_key=guess", &[], fine.clone(), 401, "UNAUTHENTICATED"),
        ("/api/2/envelope/", &[AUTH], fine.clone(), 403, "FORBIDDEN"),
        ("/api/2/envelope/?sentry_key=the-administrator", &[], fine.clone(), 404, "UNKNOWN_PROJECT"),
        ("/api/1/envelope/", &[AUTH, "Content-Encoding: lzma"], fine.clone(), 415, "UNSUPPORTED"),
        ("/api/1/envelope/", &[AUTH, GZIP], fine, 400, "MALFORMED"),
        ("/api/1/store/", &[AUTH, GZIP], gzip(&vec![b' '; 2 << 20]), 413, "TOO_LARGE"),
        ("/api/1/store/", &[AUTH], vec![b' '; 8 << 20], 413, "TOO_LARGE"),
        ("/api/1/minidump/", &[AUTH], b"MDMP".repeat(9), 400, "MALFORMED"),
    ] {
        let response = service.post(path, headers, body).await;
        assert_eq!((response.status, &response.json()["reason"]), (status, &json!(reason)), "{path}");
        assert_eq!(response.headers["x-sentry-error"], response.json()["error"]);
        assert!(!response.headers.contains_key("retry-after"));
    }
    let announced = service.open("POST /api/1/minidump/", &[AUTH], 1 << 40).await;
    assert_eq!(HttpResponse::read(announced).await.status, 413);
}

#[tokio::test(flavor = "multi_thread")]
async fn overload_returns_retry_after_on_every_route_and_then_ends() {
    let (config, reason) = (Config { max_requests: 1, ..Config::default() }, "TOO_MANY_REQUESTS");
    let mut service = Service::start(config).await;
    let is_refused = async || service.post("/api/1/store/", &[AUTH], "[ ]").await.status == 429;
    // If the probe takes the only slot first, the slow request is refused instead, so this is retried.
    let mut slow = None;
    eventually(async || {
        let stream = slow.insert(service.open("POST /api/1/store/", &[AUTH], 1000).await);
        stream.write_all(format!("{{}}{:997}", "").as_bytes()).await.unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        is_refused().await
    })
    .await;

    for path in ["envelope/", "store/", "minidump/", "report", "otlp/v1/logs", "otlp/v1/traces"] {
        let response =
            service.post(&format!("/api/1/{path}"), &[AUTH, "Content-Type: application/json"], "{ }").await;
        assert_eq!((response.status, &*response.headers["retry-after"]), (429, "5"), "{path}");
        let limit = path.ends_with('/').then(|| format!("5::organization:{}", reason.to_lowercase()));
        assert_eq!(response.headers.get("x-sentry-rate-limits"), limit.as_ref());
    }
    let (mut client, parent) = (service.client(), String::from(crate::PARENT));
    for status in [
        client.submit_report(request(TRACE, "")).await.unwrap_err(),
        client
            .submit_label(SubmitLabelRequest { parent: parent.clone(), ..Default::default() })
            .await
            .unwrap_err(),
        client
            .batch_submit_labels(BatchSubmitLabelsRequest { parent, ..Default::default() })
            .await
            .unwrap_err(),
    ] {
        assert_eq!(
            (status.code(), &*status.get_details_error_info().unwrap().reason),
            (Code::ResourceExhausted, reason)
        );
        assert!(status.get_details_retry_info().is_some());
    }
    let mut answers =
        client.stream_reports(futures_util::stream::iter([request(TRACE, "")])).await.unwrap().into_inner();
    let outcome = answers.message().await.unwrap().unwrap().outcome.unwrap();
    assert!(matches!(outcome, Outcome::Refusal(refusal) if refusal.retry_after.is_some()));

    let mut slow = slow.unwrap();
    slow.write_all(b" ").await.unwrap();
    assert_eq!(HttpResponse::read(slow).await.status, 200);
    assert_eq!(service.reports().await.len(), 1);
}
