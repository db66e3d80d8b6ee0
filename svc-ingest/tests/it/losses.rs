//! Tests that reports from Sentry's SDKs and Crashpad are stored where possible, since those clients never resend them.

use std::{
    io::Read,
    time::{Duration, SystemTime},
};

use futures_util::future::join_all;
use inquest_ingest::Config;
use inquest_platform::{NatsConfig, metrics, testing::NatsServer};
use inquest_proto::{
    internal::v1::AcceptedReport,
    v1::{Quota, attachment::Data},
};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::{AUTH, HttpResponse, Service, gzip};

const PATH: &str = "/api/1/envelope/";
const MINIDUMP: &str = "event.minidump";
const FILE: &str = "event.attachment";

fn envelope(headers: &Value, event: &Value, attachments: &[(&str, &[u8])]) -> Vec<u8> {
    let mut body = format!("{headers}\n{{\"type\":\"event\"}}\n{event}\n").into_bytes();
    for (kind, content) in attachments {
        let item = json!({"type": "attachment", "attachment_type": kind, "filename": "a.log", "length": content.len()});
        body.extend([format!("{item}\n").as_bytes(), content, b"\n"].concat());
    }
    body
}

fn error(attachments: &[(&str, &[u8])]) -> Vec<u8> {
    let exception = json!({"type": "Abort", "stacktrace": {"frames": [{"function": "pay"}]}});
    envelope(&json!({}), &json!({"exception": [exception]}), attachments)
}

/// The exception's type, the number of attachments, and the name of the one that was dropped.
fn summary(accepted: &AcceptedReport) -> (&str, usize, Option<&str>) {
    let report = accepted.report.as_ref().unwrap();
    let dropped = report.attributes.get("inquest.dropped_attachment").map(String::as_str);
    (accepted.trace.as_ref().map_or("", |trace| &trace.kind), report.attachments.len(), dropped)
}

fn crash_dump() -> Vec<u8> {
    // A header, and a directory with the streams of the system and the exception, which are all zeros.
    let words = [0x504d_444d_u32, 0xa793, 2, 32, 0, 0, 0, 0, 7, 56, 56, 6, 168, 112].map(u32::to_le_bytes);
    [words.as_flattened(), &[0; 2000]].concat()
}

#[tokio::test(flavor = "multi_thread")]
async fn past_the_quota_on_uploads_only_the_attachment_or_the_dump_is_dropped() {
    let mut service = Service::start(Config { blob_bytes_per_day: 1000, ..Config::default() }).await;
    let (log, dump, limited) = ([b'.'; 600], crash_dump(), Some("5:attachment:organization:quota"));
    let without_stack = envelope(&json!({}), &json!({}), &[(MINIDUMP, &dump)]);
    for (body, status, limit) in [
        (error(&[(FILE, &log)]), 200, None),
        (error(&[(FILE, &log), (FILE, b"small")]), 200, limited),
        (error(&[(MINIDUMP, &dump)]), 200, limited),
        (without_stack, 429, limited),
        (error(&[]), 200, None),
    ] {
        let response = service.post(PATH, &[AUTH], body).await;
        let given = response.headers.get("x-sentry-rate-limits").map(String::as_str);
        assert_eq!((response.status, given), (status, limit), "{}", response.json());
    }
    assert_eq!(
        Vec::from_iter(service.reports().await.iter().map(summary)),
        [("Abort", 1, None), ("Abort", 1, Some("a.log")), ("Abort", 0, Some("minidump")), ("Abort", 0, None)]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repeat_costs_no_quota_and_passes_when_the_quota_is_used_up() {
    let mut service = Service::start(Config { blob_bytes_per_day: 1300, ..Config::default() }).await;
    service.set_quota(Quota { reports_per_minute: Some(2), ..Quota::default() }).await;
    let mut statuses = Vec::new();
    for id in ["1", "1", "1", "2", "1", "2", "3"] {
        let body = envelope(&json!({"event_id": id}), &json!({"message": "hi"}), &[(FILE, &[b'.'; 600])]);
        statuses.push(service.post(PATH, &[AUTH], body).await.status);
    }
    assert_eq!(statuses, [200, 200, 200, 200, 200, 200, 429]);
    service.set_quota(Quota::default()).await;
    assert_eq!(Vec::from_iter(service.reports().await.iter().map(summary)), [("message", 1, None); 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_or_oversized_part_does_not_lose_the_event() {
    let mut service = Service::start(Config { max_bytes: 8 << 20, ..Config::default() }).await;
    let (dump, large) = (crash_dump(), vec![b'.'; 5 << 20]);
    let (compressed_dump, with_large) = (gzip(&dump), error(&[(FILE, &large)]));
    for body in [
        error(&[(MINIDUMP, &dump[..12])]),
        error(&[(MINIDUMP, &compressed_dump[..compressed_dump.len() - 9])]),
        gzip(&with_large),
        with_large,
        error(&[(MINIDUMP, &compressed_dump)]),
    ] {
        let headers: &[&str] = if inquest_text::is_gzip(&body) { &[AUTH, crate::GZIP] } else { &[AUTH] };
        let response = service.post(PATH, headers, body).await;
        assert_eq!(response.status, 200, "{}", response.json());
    }
    let (whole, cut) = (("Abort", 0, None), ("Abort", 0, Some("a.log")));
    assert_eq!(
        Vec::from_iter(service.reports().await.iter().map(summary)),
        [whole, whole, cut, cut, ("", 0, None)]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_packed_log_that_unpacks_past_its_limit_is_cut_after_a_line_and_scrubbed() {
    let mut service = Service::start(Config::default()).await;
    let line = format!("{}\n", " ".repeat(99_999));
    let log = gzip(format!("password=hunter2\n{}", line.repeat(700)).as_bytes());
    assert_eq!(service.post(PATH, &[AUTH], error(&[(FILE, &log)])).await.status, 200);
    let report = service.reports().await.remove(0).report.unwrap();
    let Some(Data::Blob(blob)) = &report.attachments[0].data else { panic!("{report:?}") };
    let (kept, mut text) =
        (service.running.platform.blobs().get(&crate::shop(), blob).await.unwrap(), String::new());
    flate2::read::GzDecoder::new(&kept[..]).read_to_string(&mut text).unwrap();
    assert!(text.starts_with("password=[secret]\n") && text.ends_with(&line));
    assert_eq!(text.len() / line.len(), (64 << 20) / line.len());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_clock_is_corrected_by_the_time_of_sending() {
    let mut service = Service::start(Config::default()).await;
    let (now, day) = (SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64, 86_400);
    let cases = [
        (json!("1971-01-03T00:00:00Z"), 365 * day, 2 * day),
        (json!(now + 30 * day), now + 29 * day, day),
        (json!(now - 1800), now - 3 * day, 3 * day),
        (Value::Null, now - 3 * day, 3 * day),
        (Value::Null, 365 * day, 0),
    ];
    for (sent_at, timestamp, _) in &cases {
        let body =
            envelope(&json!({"sent_at": sent_at}), &json!({"message": "hi", "timestamp": timestamp}), &[]);
        assert_eq!(service.post(PATH, &[AUTH], body).await.status, 200);
    }
    let reports = service.reports().await;
    assert_eq!(reports.len(), cases.len());
    for (accepted, case) in reports.into_iter().zip(cases) {
        let age =
            accepted.receive_time.unwrap().seconds - accepted.report.unwrap().event_time.unwrap().seconds;
        assert!((case.2..case.2 + 600).contains(&age), "{age} for {case:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_errors_that_an_sdk_says_it_has_discarded_are_counted() {
    let service = Service::start(Config::default()).await;
    let report =
        json!({"discarded_events": [{"reason": "queue_overflow", "category": "error", "quantity": 23}]});
    for _ in 0..2 {
        let body = format!("{{}}\n{{\"type\":\"client_report\"}}\n{report}");
        assert_eq!(service.post(PATH, &[AUTH], body).await.status, 200);
    }
    assert_eq!(metrics::DROPS.with_label_values(&["sentry", "sdk_queue_overflow"]).get(), 46);
}

#[tokio::test(flavor = "multi_thread")]
async fn events_that_come_while_nats_restarts_are_stored_once_even_if_their_client_stops_waiting() {
    let mut nats = NatsServer::start();
    let mut service =
        Service::start_on(Some(nats.url.clone()), tempfile::tempdir().unwrap(), Config::default()).await;
    let (body, runtime) = (error(&[(FILE, b"a log")]), tokio::runtime::Handle::current());
    let send = async || {
        let mut stream = service.open(&format!("POST {PATH}"), &[AUTH], body.len()).await;
        stream.write_all(&body).await.unwrap();
        stream
    };
    let mut waiting = Vec::new();
    tokio::task::block_in_place(|| {
        nats.restart_after(|_| {
            waiting = runtime.block_on(join_all((0..10).map(|_| send())));
            waiting.truncate(9);
            std::thread::sleep(Duration::from_secs(1));
        });
    });
    for stream in waiting {
        assert_eq!(HttpResponse::read(stream).await.status, 200);
    }
    let mut stored = 0;
    crate::eventually(async || {
        stored += service.reports().await.len();
        stored >= 10
    })
    .await;
    assert_eq!(stored, 10);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_event_is_refused_or_doubled_when_the_leader_of_nats_is_killed() {
    let mut cluster = Vec::from(NatsServer::cluster());
    let urls = Vec::from_iter(cluster.iter().map(|server| server.url.as_str())).join(",");
    let nats = Some(NatsConfig { copies: 3, ..urls.into() });
    let mut service = Service::start_with(|server| server.nats = nats, Config::default()).await;
    let mut leader = None;
    for (position, server) in cluster.iter().enumerate() {
        let client = async_nats::connect(&server.url).await.unwrap();
        let stream = async_nats::jetstream::new(client.clone()).get_stream("INQUEST_WORK").await.unwrap();
        let name = stream.cached_info().cluster.clone().and_then(|cluster| cluster.leader);
        leader = leader.or((name == Some(client.server_info().server_name)).then_some(position));
    }
    let events = join_all((0..40).map(async |number| {
        tokio::time::sleep(Duration::from_millis(25 * number)).await;
        service.post(PATH, &[AUTH], error(&[])).await.status
    }));
    let kill = async {
        tokio::time::sleep(Duration::from_millis(250)).await;
        cluster.remove(leader.unwrap());
    };
    assert_eq!(tokio::join!(events, kill).0, [200; 40]);
    assert_eq!(service.reports().await.len(), 40);
}
