//! Tests OpenTelemetry exports in protobuf and JSON.

use inquest_ingest::Config;
use inquest_proto::v1::Quota;
use opentelemetry_proto::tonic::collector::{
    logs::v1::{ExportLogsServiceRequest, ExportLogsServiceResponse},
    trace::v1::ExportTraceServiceRequest,
};
use prost::Message;
use serde_json::{Value, json};

use crate::{Service, TRACE};

const AS_JSON: [&str; 2] = ["Authorization: Bearer KEY", "Content-Type: application/json; charset=utf-8"];
const AS_PROTOBUF: [&str; 2] = ["Authorization: Bearer KEY", "Content-Type: application/x-protobuf"];
const AS_GZIPPED_PROTOBUF: [&str; 3] = [AS_PROTOBUF[0], AS_PROTOBUF[1], crate::GZIP];

fn attributes(pairs: &[(&str, &str)]) -> Value {
    pairs.iter().map(|(key, value)| json!({"key": key, "value": {"stringValue": value}})).collect()
}

fn resource() -> Value {
    json!({"attributes": attributes(&[("service.name", "cart"), ("service.version", "2"), ("os.type", "linux")])})
}

/// Two equal exceptions, an exception without a stack, an empty exception, and a record without an exception.
fn logs() -> Value {
    let record = |pairs| json!({"timeUnixNano": "1000000000000000000", "attributes": attributes(pairs), "fromTheFuture": 1});
    let records = [
        record(&[("exception.stacktrace", TRACE), ("enduser.id", "ada")]),
        record(&[("exception.stacktrace", TRACE), ("enduser.id", "ada")]),
        record(&[("exception.type", "Timeout"), ("exception.stacktrace", "unreadable")]),
        record(&[("exception.type", "")]),
        json!({"body": {"stringValue": "all is well"}}),
    ];
    json!({"resourceLogs": [{"resource": resource(), "scopeLogs": [{"logRecords": records}]}]})
}

fn logs_in_protobuf() -> Vec<u8> {
    serde_json::from_value::<ExportLogsServiceRequest>(logs()).unwrap().encode_to_vec()
}

#[tokio::test(flavor = "multi_thread")]
async fn logs_get_a_partial_success_and_a_resend_counts_once() {
    let mut service = Service::start(Config::default()).await;
    let answer = service.post("/v1/logs", &AS_JSON, logs().to_string()).await.json();
    assert_eq!(answer["partialSuccess"]["rejectedLogRecords"], "1");
    let reports = service.reports().await;
    let kinds: Vec<_> = reports.iter().map(|report| &report.trace.as_ref().unwrap().kind).collect();
    assert_eq!(kinds, ["ZeroDivisionError", "ZeroDivisionError", "Timeout"]);
    let report = reports[0].report.as_ref().unwrap();
    assert_eq!(
        (&*report.program, &*report.version, report.event_time.unwrap().seconds),
        ("cart", "2", 1_000_000_000)
    );
    assert_eq!((json!(report.attributes), reports[0].user_hash != 0), (json!({"os.type": "linux"}), true));

    let mut service = service.restart().await;
    let response = service.post("/api/1/otlp/v1/logs", &AS_PROTOBUF, logs_in_protobuf()).await;
    let partial = ExportLogsServiceResponse::decode(&response.body[..]).unwrap().partial_success.unwrap();
    assert!(partial.rejected_log_records == 1 && partial.error_message.contains("empty"));
    assert_eq!(service.queued().await, []);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_span_gives_its_exceptions_with_its_own_attributes() {
    let mut service = Service::start(Config::default()).await;
    let event = json!({"name": "exception", "timeUnixNano": 1, "attributes": attributes(&[("exception.stacktrace", TRACE)])});
    let span = json!({
        "name": "checkout",
        "traceId": "5B8EFFF798038103D269B633813FC60C",
        "kind": 2,
        "attributes": [{"key": "http.status", "value": {"intValue": "500"}}],
        "events": [{"name": "retry"}, event],
    });
    let export = json!({"resourceSpans": [{"resource": resource(), "scopeSpans": [{"spans": [span]}]}]});
    assert_eq!(service.post("/v1/traces", &AS_JSON, export.to_string()).await.json(), json!({}));
    let reports: Vec<_> =
        service.reports().await.into_iter().map(|it| it.report.unwrap().attributes).collect();
    let trace_id = "5b8efff798038103d269b633813fc60c";
    assert_eq!(
        json!(reports),
        json!([{"http.status": "500", "os.type": "linux", "span.name": "checkout", "trace.id": trace_id}])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_export_is_taken_or_refused_in_its_own_syntax() {
    let service = Service::start(Config::default()).await;
    assert_eq!(service.post("/v1/logs", &AS_JSON[..1], "{}").await.status, 415);
    assert_eq!(
        service.post("/v1/logs", &AS_GZIPPED_PROTOBUF, crate::gzip(&vec![0; (64 << 20) + 1])).await.status,
        413
    );
    let mut refused = 0;
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (headers, mut body) = if seed % 2 == 0 {
            (AS_JSON, logs().to_string().into())
        } else {
            (AS_PROTOBUF, logs_in_protobuf())
        };
        let at = random.usize(..body.len());
        body[at] = random.u8(..);
        let response = service.post("/v1/logs", &headers, body).await;
        if response.status != 200 {
            let code = if seed % 2 == 0 {
                response.json()["code"].clone()
            } else {
                tonic_types::Status::decode(&response.body[..]).unwrap().code.into()
            };
            assert_eq!((response.status, code), (400, json!(3)));
            refused += 1;
        }
    }
    assert!((1..200).contains(&refused));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_exception_that_leaves_several_spans_counts_once_in_each_trace() {
    let mut service = Service::start(Config::default()).await;
    for (trace, span) in [(1, 1), (1, 2), (1, 3), (2, 1)] {
        let exception = attributes(&[("exception.type", "KeyError"), ("exception.message", "pear")]);
        let events = [json!({"timeUnixNano": span.to_string(), "attributes": exception})];
        let spans =
            [json!({"traceId": format!("{trace:032}"), "spanId": format!("{span:016}"), "events": events})];
        let export = json!({"resourceSpans": [{"resource": resource(), "scopeSpans": [{"spans": spans}]}]});
        assert_eq!(service.post("/v1/traces", &AS_JSON, export.to_string()).await.status, 200);
    }
    assert_eq!(service.reports().await.len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_batch_of_the_collector_is_taken_in_either_syntax() {
    let mut service = Service::start(Config::default()).await;
    let span = |number: usize| {
        let event =
            json!({"timeUnixNano": "1", "attributes": attributes(&[("exception.stacktrace", TRACE)])});
        let numbers = [
            json!({"key": "rows", "value": {"intValue": "-3"}}),
            json!({"key": "load", "value": {"doubleValue": 0.5}}),
        ];
        let statement = attributes(&[("db.statement", &"x".repeat(1100))])[0].clone();
        json!({
            "traceId": format!("{:032x}", number + 1),
            "spanId": format!("{:016x}", number + 1),
            "name": "query",
            "attributes": [statement, numbers[0], numbers[1], {"key": "cached", "value": {"boolValue": true}}],
            "events": Vec::from_iter(number.is_multiple_of(16).then_some(event)),
        })
    };
    let spans = Vec::from_iter((0..8192).map(span));
    let export = json!({"resourceSpans": [{"resource": resource(), "scopeSpans": [{"spans": spans}]}]});
    let protobuf =
        serde_json::from_value::<ExportTraceServiceRequest>(export.clone()).unwrap().encode_to_vec();
    assert!(protobuf.len() > 8 << 20);
    let response = service.post("/v1/traces", &AS_GZIPPED_PROTOBUF, crate::gzip(&protobuf)).await;
    assert_eq!((response.status, response.body), (200, Vec::new()));
    let reports = service.reports().await;
    let first = &reports[0].report.as_ref().unwrap().attributes;
    assert_eq!(
        (reports.len(), [&*first["rows"], &first["load"], &first["cached"]]),
        (512, ["-3", "0.5", "true"])
    );

    assert_eq!(service.post("/v1/traces", &AS_JSON, export.to_string()).await.json(), json!({}));
    assert_eq!(service.queued().await, [], "the same exceptions in JSON are repeats");
}

#[tokio::test(flavor = "multi_thread")]
async fn every_form_that_the_json_mapping_allows_is_read() {
    let mut service = Service::start(Config::default()).await;
    let export = r#"{"resource_spans": [{"resource": null, "scopeSpans": null}, {"scopeSpans": [{"spans": [
        {"traceId": null, "events": null, "name": "exception.none"},
        {
            "trace_id": "W47_95gDgQPSabYzgT_GDA==", "kind": "SPAN_KIND_SERVER", "droppedEventsCount": "3",
            "attributes": [
                {"key": "list", "value": {"arrayValue": {}}},
                {"key": "map", "value": {"kvlistValue": {}}},
                {"key": "bytes", "value": {"bytesValue": "-_8"}},
                {"key": "nan", "value": {"doubleValue": "NaN"}},
                {"key": "huge", "value": {"intValue": 10000000000000000000}},
                {"key": "small", "value": {"stringValue": null, "int_value": 7}},
                {"key": "half", "value": {"stringValue": "\ud83d"}},
                {"key": "unset", "value": null}, {"key": "empty", "value": {}}, {"value": {"boolValue": true}}
            ],
            "events": [{
                "timeUnixNano": 1.5e18,
                "attributes": [{"key": "\u0065xception.type", "value": {"stringValue": "KeyError"}}]
            }]
        }
    ]}]}]}"#;
    assert_eq!(service.post("/v1/traces", &AS_JSON, export).await.json(), json!({}));
    let accepted = service.reports().await.remove(0);
    let report = accepted.report.unwrap();
    assert_eq!(
        (&*accepted.trace.unwrap().kind, report.event_time.unwrap().seconds),
        ("KeyError", 1_500_000_000)
    );
    let trace_id = "5b8efff798038103d269b633813fc60c";
    assert_eq!(
        json!(report.attributes),
        json!({"nan": "NaN", "huge": "10000000000000000000", "small": "7", "half": "\u{fffd}", "trace.id": trace_id})
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn each_resend_of_an_export_past_the_quota_gets_further() {
    let mut service = Service::start(Config::default()).await;
    let record =
        |time: u32| json!({"timeUnixNano": time, "attributes": attributes(&[("exception.type", "E")])});
    let export =
        json!({"resourceLogs": [{"scopeLogs": [{"logRecords": Vec::from_iter((1..=5).map(record))}]}]});
    // Raising the quota simulates its renewal over time. A quota of 7 covers the five records and a Sentry event.
    for (quota, status) in [(2, 429), (2, 429), (4, 429), (7, 200), (7, 200), (7, 200)] {
        service.set_quota(Quota { reports_per_minute: Some(quota), ..Quota::default() }).await;
        assert_eq!(service.post("/v1/logs", &AS_JSON, export.to_string()).await.status, status);
    }
    assert_eq!(service.post("/api/1/store/", &AS_JSON, r#"{"message": "hi"}"#).await.status, 200);
    assert_eq!(service.reports().await.len(), 6);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bare_stack_gets_its_type_and_two_locations_in_one_trace_are_two_reports() {
    let mut service = Service::start(Config::default()).await;
    let raised_in = |function: &str| {
        format!("Traceback (most recent call last):\n  File \"a.py\", line 3, in {function}\nKeyError: 'id'")
    };
    let bare = "goroutine 7 [running]:\nmain.handle(0x1)\n\t/src/a.go:3 +0x1\n".to_owned();
    let stacks = [("KeyError", raised_in("ship")), ("KeyError", raised_in("bill")), ("*fs.PathError", bare)];
    let events = stacks.map(|(kind, stack)| {
        let pairs =
            [("exception.type", kind), ("exception.message", "'id'"), ("exception.stacktrace", &stack)];
        json!({"name": "exception", "attributes": attributes(&pairs)})
    });
    let span = json!({"traceId": "5B8EFFF798038103D269B633813FC60C", "events": events});
    let export = json!({"resourceSpans": [{"resource": resource(), "scopeSpans": [{"spans": [span]}]}]});
    service.post("/v1/traces", &AS_JSON, export.to_string()).await;
    let traces = service.reports().await.into_iter().map(|it| it.trace.unwrap());
    let mut seen: Vec<_> = traces
        .map(|it| format!("{:?} {} {} {}", it.report_kind(), it.kind, it.message, it.frames[0].function))
        .collect();
    seen.sort();
    assert_eq!(
        seen,
        ["Crash *fs.PathError 'id' main.handle", "Crash KeyError 'id' bill", "Crash KeyError 'id' ship"]
    );
}
