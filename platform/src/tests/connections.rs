//! Tests the connection limits of both ports.

use std::{net::SocketAddr, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tonic::{Code, Status};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::ServiceExt;

use crate::{ConnectionLimits, Running, Server, ServerConfig, connection, testing::TEST_TIMEOUT};

const REQUEST: &[u8] = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n";
/// The HTTP/2 connection preface, and an empty settings frame.
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
const SHORT: Duration = Duration::from_secs(1);

async fn start(limits: ConnectionLimits) -> (Running, TempDir) {
    let data = tempfile::tempdir().unwrap();
    let server = Server::bind(ServerConfig { limits, ..ServerConfig::embedded(data.path()) }).await.unwrap();
    (server.serve().await.unwrap(), data)
}

async fn open(address: SocketAddr, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(bytes).await.unwrap();
    stream
}

/// All that the server sends until it closes the connection.
async fn until_closed(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    let _ = tokio::time::timeout(TEST_TIMEOUT, stream.read_to_end(&mut bytes)).await.expect("it is closed");
    String::from_utf8_lossy(&bytes).into_owned()
}

fn health(running: &Running) -> HealthClient<tonic::transport::Channel> {
    HealthClient::new(connection::channel(&running.grpc.to_string(), &Default::default()).unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn connections_without_a_request_are_closed_and_an_open_stream_is_not() {
    let (running, _data) = start(ConnectionLimits { idle_timeout: SHORT, ..Default::default() }).await;
    let mut watch = health(&running).watch(HealthCheckRequest::default()).await.unwrap().into_inner();
    let mut idle_client = health(&running);
    idle_client.check(HealthCheckRequest::default()).await.unwrap();
    let mut streams = Vec::new();
    for (address, sent) in [
        (running.http, &b""[..]),
        (running.http, &REQUEST[..20]),
        (running.http, REQUEST),
        (running.grpc, b""),
        (running.grpc, &PREFACE[..10]),
        (running.grpc, PREFACE),
    ] {
        streams.push(open(address, sent).await);
    }
    for stream in streams {
        until_closed(stream).await;
    }
    idle_client.check(HealthCheckRequest::default()).await.unwrap();
    while let Ok(message) = tokio::time::timeout(SHORT / 4, watch.message()).await {
        assert!(message.unwrap().is_some());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn at_the_limit_a_new_connection_replaces_an_idle_one() {
    let limits =
        ConnectionLimits { max_connections: 4, idle_timeout: 2 * TEST_TIMEOUT, ..Default::default() };
    let (running, _data) = start(limits).await;
    let mut idle = Vec::new();
    for _ in 0..8 {
        idle.extend([open(running.http, b"").await, open(running.grpc, PREFACE).await]);
    }
    let request = b"GET /healthz HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n";
    assert!(until_closed(open(running.http, request).await).await.starts_with("HTTP/1.1 200"));
    health(&running).check(HealthCheckRequest::default()).await.unwrap();
    for stream in idle.drain(..8) {
        until_closed(stream).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn headers_past_the_limit_are_refused_on_both_ports() {
    let (running, _data) = start(ConnectionLimits::default()).await;
    for (bytes, status, is_served) in [(20 << 10, "200", true), (33 << 10, "431", false)] {
        let cookie = "a".repeat(bytes);
        let request = format!("GET /healthz HTTP/1.1\r\nConnection: close\r\nCookie: {cookie}\r\n\r\n");
        assert_eq!(&until_closed(open(running.http, request.as_bytes()).await).await[9..12], status);
        let mut request = tonic::Request::new(HealthCheckRequest::default());
        request.metadata_mut().insert("cookie", cookie.parse().unwrap());
        assert_eq!(health(&running).check(request).await.is_ok(), is_served);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_stalls_within_a_message_is_told_to_retry() {
    let (running, _data) = start(ConnectionLimits { body_timeout: SHORT, ..Default::default() }).await;
    let half = Ok::<_, Status>(http_body::Frame::data(Bytes::from_static(b"\0\0\0\0\x09\x0a")));
    let body = tonic::body::Body::new(StreamBody::new(stream::iter([half]).chain(stream::pending())));
    let request = http::Request::post("/grpc.health.v1.Health/Check").body(body).unwrap();
    let channel = connection::channel(&running.grpc.to_string(), &Default::default()).unwrap();
    let (head, body) = channel.oneshot(request).await.unwrap().into_parts();
    let trailers = body.collect().await.ok().and_then(|body| body.trailers().cloned());
    let status = Status::from_header_map(&trailers.unwrap_or(head.headers)).unwrap();
    assert!(status.code() == Code::Unavailable && status.message().contains("paused"), "{status}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_route_reads_four_large_bodies_at_once_and_any_number_of_small_ones() {
    let (data, (started, mut starts)) =
        (tempfile::tempdir().unwrap(), tokio::sync::mpsc::unbounded_channel());
    let mut server = Server::bind(ServerConfig::embedded(data.path())).await.unwrap();
    let read = async move |body: axum::body::Body| {
        started.send(()).unwrap();
        drop(body.collect().await);
    };
    server.add_http_routes(axum::Router::new().route("/form", axum::routing::post(read)));
    let running = server.serve().await.unwrap();
    let post = async |bytes: usize| {
        open(running.http, format!("POST /form HTTP/1.1\r\nContent-Length: {bytes}\r\n\r\n").as_bytes()).await
    };
    let mut held = Vec::new();
    for bytes in [1 << 20, 1 << 20, 1 << 20, 1 << 20, 100] {
        held.push(post(bytes).await);
        starts.recv().await.unwrap();
    }
    let _fifth = post(1 << 20).await;
    assert!(tokio::time::timeout(SHORT / 2, starts.recv()).await.is_err());
    held.remove(0);
    starts.recv().await.unwrap();
}
