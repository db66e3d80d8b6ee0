//! Tests that slow, large and numerous requests are bounded, and leave capacity for other senders.

use std::time::Duration;

use inquest_ingest::Config;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::{AUTH, HttpResponse, Service, eventually};

const MIB: usize = 1 << 20;
const EVENT: &str = "{}\n{\"type\":\"event\"}\n{\"message\":\"hello\"}\n";

/// Starts a body of `bytes`, and leaves out its last byte.
async fn stall(service: &Service, path: &str, headers: &[&str], bytes: usize) -> TcpStream {
    let mut stream = service.open(&format!("POST {path}"), headers, bytes).await;
    stream.write_all(&vec![b' '; bytes - 1]).await.unwrap();
    stream
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stalled_upload_blocks_nobody_and_gives_way_to_another_project() {
    let service = Service::start(Config { max_bytes: 32 * MIB, ..Config::default() }).await;
    let other = format!("Authorization: Bearer {}", service.other_project("bank").await);
    let stalled = stall(&service, "/api/1/envelope/", &[AUTH], 13 * MIB).await;
    assert_eq!(service.post("/api/1/envelope/", &[AUTH], EVENT).await.status, 200);
    assert_eq!(service.post("/api/bank/envelope/", &[&other], EVENT).await.status, 200);

    let large = format!("{EVENT}{}", " ".repeat(6 * MIB));
    eventually(async || service.post("/api/bank/envelope/", &[&other], &large).await.status == 200).await;
    assert_eq!(HttpResponse::read(stalled).await.json()["reason"], "TOO_MANY_BYTES");
}

#[tokio::test(flavor = "multi_thread")]
async fn one_sender_or_senders_with_no_key_cannot_take_every_request() {
    let service = Service::start(Config { max_requests: 40, ..Config::default() }).await;
    let second_key = format!("Authorization: Bearer {}", service.token("").await.secret);
    for (flooding, other) in [(&[AUTH][..], second_key.as_str()), (&[], AUTH)] {
        let mut stalled = Vec::new();
        for _ in 0..60 {
            stalled.push(stall(&service, "/api/1/envelope/", flooding, 100).await);
        }
        let first_answer = futures_util::future::select_all(stalled.iter().map(|it| Box::pin(it.readable())));
        let position = first_answer.await.1;
        assert_eq!(HttpResponse::read(stalled.swap_remove(position)).await.status, 429);
        eventually(async || service.post("/api/1/envelope/", &[other], EVENT).await.status == 200).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_that_pauses_or_trickles_times_out_with_a_status_that_its_client_retries() {
    let set_up =
        |server: &mut inquest_platform::ServerConfig| server.limits.body_timeout = Duration::from_secs(1);
    let service = Service::start_with(set_up, Config::default()).await;
    let paused = stall(&service, "/v1/logs", &[AUTH, "Content-Type: application/json"], 100).await;
    let mut trickling = service.open("POST /api/1/store/", &[AUTH], 100_000).await;
    while tokio::time::timeout(Duration::from_millis(100), trickling.readable()).await.is_err() {
        trickling.write_all(b" ").await.unwrap();
    }
    assert_eq!(HttpResponse::read(trickling).await.json()["reason"], "TIMEOUT");
    let response = HttpResponse::read(paused).await;
    assert_eq!((response.status, &*response.headers["retry-after"]), (503, "5"));
}
