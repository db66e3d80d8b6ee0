//! Posts Sentry envelopes over HTTP/1.1. The client is minimal, since it shares the machine with the server.

use std::{cell::Cell, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::Instant,
};

use super::fleet::Failure;

/// Each connection has one envelope in flight, like an SDK.
const CONNECTIONS: usize = 256;
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// How long one envelope is retried.
const RETRY_TIMEOUT: Duration = Duration::from_secs(300);

/// The parts of `http://KEY@ADDRESS/PROJECT`.
#[derive(Clone)]
pub(super) struct Dsn {
    pub(super) key: String,
    pub(super) address: String,
    pub(super) project: String,
}

/// A persistent connection that reconnects when the server closes it.
pub(super) struct Client {
    dsn: Dsn,
    stream: Option<BufReader<TcpStream>>,
}

impl Dsn {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let parts = text.strip_prefix("http://").and_then(|rest| rest.split_once('@'));
        let (key, (address, project)) = parts
            .and_then(|(key, rest)| Some((key, rest.split_once('/')?)))
            .context("the DSN is not http://KEY@ADDRESS/PROJECT")?;
        Ok(Self { key: key.into(), address: address.into(), project: project.into() })
    }

    /// Returns the request line and the headers.
    pub(super) fn head(&self, body_bytes: usize) -> String {
        let Self { key, address, project } = self;
        format!(
            "POST /api/{project}/envelope/ HTTP/1.1\r\nHost: {address}\r\nContent-Type: application/x-sentry-envelope\r\n\
             X-Sentry-Auth: Sentry sentry_version=7, sentry_key={key}\r\nContent-Length: {body_bytes}\r\n\r\n"
        )
    }
}

impl Client {
    pub(super) fn new(dsn: &Dsn) -> Self {
        Self { dsn: dsn.clone(), stream: None }
    }

    /// Posts `start` followed by `rest`, and returns the response's status.
    pub(super) async fn post(&mut self, start: &[u8], rest: &[u8]) -> Result<u16> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => {
                let stream = TcpStream::connect(&self.dsn.address).await?;
                stream.set_nodelay(true)?;
                BufReader::with_capacity(1024, stream)
            }
        };
        let encoding = if start.starts_with(b"\x1f\x8b") { "\r\nContent-Encoding: gzip\r\n" } else { "\r\n" };
        let request = self.dsn.head(start.len() + rest.len()).replacen("\r\n", encoding, 1);
        stream.write_all(&[request.as_bytes(), start].concat()).await?;
        stream.write_all(rest).await?;
        let mut head = String::with_capacity(512);
        while !head.ends_with("\r\n\r\n") {
            ensure!(stream.read_line(&mut head).await? > 0, "the server closed the connection");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        stream.read_exact(&mut vec![0; length.unwrap_or(0)]).await?;
        self.stream = (!head.contains("connection: close")).then_some(stream);
        head.get(9..12).and_then(|status| status.parse().ok()).context("the answer has no status")
    }
}

/// Sends the failures until each is acknowledged, and returns the number of retries.
pub(super) async fn envelopes(dsn: &Dsn, failures: &[Failure]) -> Result<usize> {
    let (next, retries) = (Cell::new(0), Cell::new(0));
    let send = async |_| {
        let mut client = Client::new(dsn);
        while let Some(failure) = failures.get(next.replace(next.get() + 1)) {
            let (envelope, started) = (failure.envelope(), Instant::now());
            loop {
                match client.post(envelope.as_bytes(), &[]).await? {
                    200 => break,
                    429 | 503 if started.elapsed() < RETRY_TIMEOUT => retries.set(retries.get() + 1),
                    status => bail!("an envelope was answered with {status}"),
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
        Ok(())
    };
    try_join_all((0..CONNECTIONS).map(send)).await.map(|_| retries.get())
}
