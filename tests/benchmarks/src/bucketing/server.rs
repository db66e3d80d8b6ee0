//! Sends reports through gRPC to a fresh `inquest up`.
//!
//! A server does not say which bucket each report went to, so that is taken from `inquest analyze`, and the
//! run fails unless the server has exactly the same buckets with exactly the same counts.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::score::tally;

const PROGRAM: &str = "benchmark";
/// How long the server may take to count the reports that it has accepted.
const PATIENCE: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Deserialize)]
struct Analyzed {
    bucket: String,
}

#[derive(Default, Deserialize)]
struct Ready {
    grpc: String,
    token: String,
}

#[derive(Deserialize)]
struct Listing {
    buckets: Vec<Counted>,
}

#[derive(Deserialize)]
struct Counted {
    id: String,
    count: usize,
}

/// The bucket of each report, checked against a server that has counted them all.
pub(super) fn bucket(inquest: &Path, file: &Path) -> Result<Vec<String>> {
    ensure!(inquest.exists(), "cannot find {}: run `make build`", inquest.display());
    let server = Server::start(inquest)?;
    let with_file =
        |command: &'static str| [command.as_ref(), "--program".as_ref(), PROGRAM.as_ref(), file.as_os_str()];
    let sent = server.call::<serde_json::Value>(&with_file("report"))?.len();
    let started = Instant::now();
    let counted = loop {
        let listings = server.call::<Listing>(&["buckets".as_ref(), "list".as_ref()])?;
        let counted: Vec<Counted> = listings.into_iter().flat_map(|listing| listing.buckets).collect();
        let total: usize = counted.iter().map(|bucket| bucket.count).sum();
        if total >= sent {
            break counted;
        }
        ensure!(started.elapsed() < PATIENCE, "the server counted only {total} of {sent} reports");
        std::thread::sleep(POLL_INTERVAL);
    };
    let buckets: Vec<String> =
        server.call::<Analyzed>(&with_file("analyze"))?.into_iter().map(|it| it.bucket).collect();
    let on_server: HashMap<&String, usize> =
        counted.iter().map(|bucket| (&bucket.id, bucket.count)).collect();
    ensure!(on_server == tally(&buckets), "the server's buckets differ from those of `inquest analyze`");
    Ok(buckets)
}

/// `inquest up` on loopback with an empty data folder. It ends when this is dropped.
struct Server<'i> {
    inquest: &'i Path,
    process: Child,
    ready: Ready,
    _data: tempfile::TempDir,
}

impl<'i> Server<'i> {
    fn start(inquest: &'i Path) -> Result<Server<'i>> {
        let data = tempfile::tempdir()?;
        let mut up = command(inquest);
        up.args(["up", "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0", "--data"]).arg(data.path());
        let process = up
            .env("INQUEST_LOG", "warn")
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start `inquest up`")?;
        let mut server = Server { inquest, process, ready: Ready::default(), _data: data };
        let mut line = String::new();
        BufReader::new(server.process.stdout.as_mut().context("the server has no output")?)
            .read_line(&mut line)?;
        server.ready = serde_json::from_str(&line).context("the server did not get ready")?;
        Ok(server)
    }

    /// The values that a command prints.
    fn call<T: DeserializeOwned>(&self, args: &[&OsStr]) -> Result<Vec<T>> {
        let mut call = command(self.inquest);
        call.args(args).env("INQUEST_SERVER", &self.ready.grpc).env("INQUEST_TOKEN", &self.ready.token);
        let output = call.stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "`inquest {}` failed", args[0].display());
        json_lines(&output.stdout)
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A call that none of the user's own settings reach, such as a NATS server or a project.
fn command(inquest: &Path) -> Command {
    let mut command = Command::new(inquest);
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("INQUEST_")) {
        command.env_remove(name);
    }
    command.arg("--json").stdin(Stdio::null());
    command
}

pub(super) fn json_lines<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<T>> {
    Ok(serde_json::Deserializer::from_slice(bytes).into_iter().collect::<Result<_, _>>()?)
}
