//! One project floods the HTTP port with several kinds of request at once, while another project sends a few events.
//!
//! The flooding project has an upload quota of zero. Its dumps are read, decompressed and scrubbed, but its events are
//! then counted without them. This limits disk use, and excludes the bucket service's work on dumps from the results.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    io::Write,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use flate2::{Compression, write::GzEncoder};
use futures_util::future::try_join_all;
use inquest_proto::v1::{
    CreateProjectRequest, CreateTokenRequest, Token, project_service_client::ProjectServiceClient,
    token::Scope,
};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use super::{
    fleet::{Failure, Fleet},
    http::{Client, Dsn},
    send,
    subject::Subject,
    usage,
};
use crate::server::Server;

const FLEET: Fleet = Fleet { reports: 1_000_000, bugs: 100 };
/// The number of connections of each kind. Together they need fewer than 1,024 open files.
const EVENT_SENDERS: usize = 600;
const DUMP_SENDERS: usize = 12;
const GZIP_DUMP_SENDERS: usize = 12;
const TRICKLES: usize = 4;
const UNFINISHED_HEADERS: usize = 300;
/// The size of a dump or a slow request body is the memory budget divided by this number.
const DUMPS_PER_BUDGET: usize = 8;
const RETRY_PAUSE: Duration = Duration::from_millis(50);
const QUIET_INTERVAL: Duration = Duration::from_millis(50);
const QUIET_TIME: Duration = Duration::from_secs(2);
/// How long after the flood a sender may still be refused.
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(300);

struct Flood {
    dsn: Dsn,
    end: Instant,
    sent: RefCell<Vec<Failure>>,
    /// The number of responses for each kind of request and HTTP status. Status 0 means that the connection was closed.
    answers: RefCell<BTreeMap<(&'static str, u16), usize>>,
}

pub(super) async fn run(inquest: &Path, time: Duration, budget_mib: usize) -> Result<()> {
    let server = Server::start_with(inquest, &["--max-request-mib", &budget_mib.to_string()])?;
    let (subject, dump_bytes) = (Subject::of(server, None)?, (budget_mib << 20) / DUMPS_PER_BUDGET);
    let limited = subject
        .server
        .client()
        .args(["projects", "update", "default", "--upload-mib-per-day", "0"])
        .output()?;
    ensure!(limited.status.success(), "{}", String::from_utf8_lossy(&limited.stderr));
    let (dsn, process) = (Dsn::parse(subject.server.dsn())?, subject.server.process_id());
    let quiet = quiet_project(&subject, &dsn).await?;
    let dump = dump_item(dump_bytes);
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&dump)?;
    let gzip_dump = encoder.finish()?;

    println!("The quiet project before: {}", send_quietly(quiet.clone(), 0, QUIET_TIME).await??);
    let idle = usage::memory(process, "VmRSS")?;
    let flood =
        Flood { dsn, end: Instant::now() + time, sent: RefCell::default(), answers: RefCell::default() };
    let during = send_quietly(quiet.clone(), 1, time);
    tokio::try_join!(
        try_join_all((0..EVENT_SENDERS).map(|_| flood.send("events", &[]))),
        try_join_all((0..DUMP_SENDERS).map(|_| flood.send("dumps", &dump))),
        try_join_all((0..GZIP_DUMP_SENDERS).map(|_| flood.send("gzipped dumps", &gzip_dump))),
        try_join_all((0..TRICKLES).map(|_| flood.trickle(flood.dsn.head(2 * dump_bytes), &dump))),
        try_join_all(
            (0..UNFINISHED_HEADERS)
                .map(|_| flood.trickle("POST / HTTP/1.1\r\nCookie: ".into(), &[b'a'; 30_000]))
        ),
    )?;
    let sent = flood.sent.into_inner();
    send::wait_until_counted(&subject.connection, sent.len()).await?;
    let (recovery, peak) = (flood.end.elapsed(), usage::memory(process, "VmHWM")?);
    send::check_counts(&subject.connection, sent.iter()).await?;

    println!("A flood of {time:?}, with dumps of {} MiB:", dump_bytes >> 20);
    for ((kind, status), count) in flood.answers.into_inner() {
        let answer = if status == 0 { "no answer".into() } else { format!("status {status}") };
        println!("  {kind}, {answer}: {count}");
    }
    println!(
        "  peak memory {peak} MiB: {} above idle, of a budget of {budget_mib}",
        peak.saturating_sub(idle)
    );
    println!("The quiet project during it: {}", during.await??);
    println!("{recovery:.1?} after it, all {} reports were accepted and counted exactly", sent.len());
    println!("The quiet project after: {}", send_quietly(quiet, 2, QUIET_TIME).await??);
    println!("Memory after: {} MiB", usage::memory(process, "VmRSS")?);
    Ok(())
}

impl Flood {
    /// Sends events, each followed by `item`, and retries each event until it is accepted.
    async fn send(&self, kind: &'static str, item: &[u8]) -> Result<()> {
        let mut client = Client::new(&self.dsn);
        while Instant::now() < self.end {
            let failure = FLEET.failure_among(self.sent.borrow().len() as u64, FLEET.bugs);
            self.sent.borrow_mut().push(failure);
            let mut start = failure.envelope().into_bytes();
            // Concatenated gzip members form a valid gzip stream.
            if item.starts_with(b"\x1f\x8b") {
                let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
                encoder.write_all(&start)?;
                start = encoder.finish()?;
            }
            loop {
                let status = client.post(&start, item).await.unwrap_or(0);
                *self.answers.borrow_mut().entry((kind, status)).or_default() += 1;
                if status == 200 {
                    break;
                }
                ensure!(matches!(status, 0 | 408 | 429 | 503), "{kind} were answered with {status}");
                ensure!(Instant::now() < self.end + RECOVERY_TIMEOUT, "the server does not recover");
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
        Ok(())
    }

    /// Sends the start of a request, and then one byte per second. Reconnects if the server closes the connection.
    async fn trickle(&self, head: String, start: &[u8]) -> Result<()> {
        let forever = async {
            loop {
                let mut stream = TcpStream::connect(&self.dsn.address).await?;
                let mut written = stream.write_all(head.as_bytes()).await.and(stream.write_all(start).await);
                while written.is_ok() {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    written = stream.write_all(b"a").await;
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        };
        tokio::time::timeout_at(self.end.into(), forever).await.unwrap_or(Ok(()))
    }
}

/// Returns an envelope item with a minidump that has a header, a directory of two streams, and then only zeros.
fn dump_item(bytes: usize) -> Vec<u8> {
    let header = format!(r#"{{"type":"attachment","attachment_type":"event.minidump","length":{bytes}}}"#);
    let words = [0x504d_444d_u32, 0xa793, 2, 32, 0, 0, 0, 0, 7, 56, 56, 6, 168, 112].map(u32::to_le_bytes);
    let mut item = [header.as_bytes(), b"\n", words.as_flattened()].concat();
    item.resize(header.len() + 1 + bytes, 0);
    item
}

async fn quiet_project(subject: &Subject, flooding: &Dsn) -> Result<Dsn> {
    let mut projects = ProjectServiceClient::new(subject.connection.clone());
    let project = CreateProjectRequest { project_id: "quiet".into(), ..Default::default() };
    let parent = projects.create_project(project).await?.into_inner().name;
    let token = Some(Token { scopes: vec![Scope::Ingest.into()], ..Token::default() });
    let key = projects
        .create_token(CreateTokenRequest { parent, token, ..Default::default() })
        .await?
        .into_inner()
        .secret;
    Ok(Dsn { key, project: "quiet".into(), address: flooding.address.clone() })
}

/// Sends events one at a time, each on a new connection, and returns a summary of their latency. It runs on its own
/// thread, so that generating the flood does not delay it.
fn send_quietly(dsn: Dsn, round: u64, time: Duration) -> tokio::task::JoinHandle<Result<String>> {
    let send = async move {
        let (end, mut times, mut refused) = (Instant::now() + time, Vec::new(), 0);
        while times.is_empty() || Instant::now() < end {
            let envelope = FLEET.failure_among((round << 32) + times.len() as u64, FLEET.bugs).envelope();
            let started = Instant::now();
            refused +=
                usize::from(!matches!(Client::new(&dsn).post(envelope.as_bytes(), &[]).await, Ok(200)));
            times.push(started.elapsed());
            tokio::time::sleep(QUIET_INTERVAL).await;
        }
        times.sort();
        let [median, high, slowest] = [50, 99, 100].map(|percent| times[(times.len() - 1) * percent / 100]);
        let count = times.len();
        format!(
            "{refused} of {count} refused; median {median:.1?}, 99th percentile {high:.1?}, slowest {slowest:.1?}"
        )
    };
    tokio::task::spawn_blocking(|| {
        Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(send))
    })
}
