//! Sends reports over gRPC to a new `inquest up` server.
//!
//! The server does not return the bucket of each report, so the buckets come from `inquest analyze`. The run fails
//! unless the server has exactly the same buckets and counts.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::score::tally;
use crate::server::Server;

const PROGRAM: &str = "benchmark";
/// How long the server may take to count the reports that it has accepted.
const COUNT_TIMEOUT: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Deserialize)]
struct Analyzed {
    bucket: String,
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

/// Returns the bucket of each report, after checking the buckets against a server.
pub(super) fn bucket(inquest: &Path, file: &Path) -> Result<Vec<String>> {
    let server = Server::start(inquest, None)?;
    let with_file =
        |command: &'static str| [command.as_ref(), "--program".as_ref(), PROGRAM.as_ref(), file.as_os_str()];
    let sent = call::<serde_json::Value>(&server, &with_file("report"))?.len();
    let started = Instant::now();
    let counted = loop {
        let listings = call::<Listing>(&server, &["buckets".as_ref(), "list".as_ref()])?;
        let counted: Vec<Counted> = listings.into_iter().flat_map(|listing| listing.buckets).collect();
        let total: usize = counted.iter().map(|bucket| bucket.count).sum();
        if total >= sent {
            break counted;
        }
        ensure!(started.elapsed() < COUNT_TIMEOUT, "the server counted only {total} of {sent} reports");
        std::thread::sleep(POLL_INTERVAL);
    };
    let buckets: Vec<String> =
        call::<Analyzed>(&server, &with_file("analyze"))?.into_iter().map(|it| it.bucket).collect();
    let on_server: HashMap<&String, usize> =
        counted.iter().map(|bucket| (&bucket.id, bucket.count)).collect();
    ensure!(on_server == tally(&buckets), "the server's buckets differ from those of `inquest analyze`");
    Ok(buckets)
}

/// Runs a client command, and returns the JSON values that it prints.
fn call<T: DeserializeOwned>(server: &Server, args: &[&OsStr]) -> Result<Vec<T>> {
    let output = server.client().args(args).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "`inquest {}` failed", args[0].display());
    json_lines(&output.stdout)
}

pub(super) fn json_lines<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<T>> {
    Ok(serde_json::Deserializer::from_slice(bytes).into_iter().collect::<Result<_, _>>()?)
}
