//! Scores buckets against the bugs that people assigned the same reports to.
//!
//! Every report goes through gRPC to a fresh `inquest up`. A server does not say which bucket each report
//! went to, so that is taken from `inquest analyze`, and the run fails unless the server has exactly the
//! same buckets with exactly the same counts.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::hash::Hash;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use serde::de::DeserializeOwned;

const PROGRAM: &str = "benchmark";
/// How long the server may take to count the reports that it has accepted.
const PATIENCE: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(super) struct Args {
    /// Files of gzipped JSON lines, each {"id", "bug", "text"}, oldest first
    #[arg(required = true, value_name = "FILE.jsonl.gz")]
    files: Vec<PathBuf>,
    /// The binary to measure
    #[arg(long, default_value = "target/release/inquest")]
    inquest: PathBuf,
}

#[derive(Deserialize)]
struct Labelled {
    bug: serde_json::Value,
}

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

pub(super) fn run(args: &Args) -> Result<()> {
    ensure!(
        args.inquest.exists(),
        "cannot find {}: run `make build`, or give --inquest",
        args.inquest.display()
    );
    println!(
        "{:<24}{:>8}{:>8}{:>7}{:>7}{:>7}{:>7}{:>7}",
        "file", "reports", "buckets", "P", "R", "F1", "split", "mixed"
    );
    for file in &args.files {
        let bugs = read_bugs(file).with_context(|| format!("cannot read {}", file.display()))?;
        let buckets = bucket(&args.inquest, file)?;
        ensure!(bugs.len() == buckets.len(), "{} reports gave {} answers", bugs.len(), buckets.len());
        let Score { precision, recall, f1, split, mixed } = Score::of(&buckets, &bugs);
        println!(
            "{:<24}{:>8}{:>8}{precision:>7.3}{recall:>7.3}{f1:>7.3}{:>6.1}%{:>6.1}%",
            file.file_name().unwrap_or_default().to_string_lossy(),
            bugs.len(),
            tally(&buckets).len(),
            100.0 * split,
            100.0 * mixed,
        );
    }
    Ok(())
}

fn read_bugs(file: &Path) -> Result<Vec<String>> {
    let text = std::io::read_to_string(MultiGzDecoder::new(File::open(file)?))?;
    Ok(json_lines::<Labelled>(text.as_bytes())?.iter().map(|report| report.bug.to_string()).collect())
}

/// The bucket of each report, checked against a server that has counted them all.
fn bucket(inquest: &Path, file: &Path) -> Result<Vec<String>> {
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

fn json_lines<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<T>> {
    Ok(serde_json::Deserializer::from_slice(bytes).into_iter().collect::<Result<_, _>>()?)
}

/// BCubed's averages over reports, and the two shares that Windows Error Reporting is judged by.
struct Score {
    precision: f64,
    recall: f64,
    f1: f64,
    /// The share of reports outside their bug's largest bucket.
    split: f64,
    /// The share of reports whose bucket's most common bug is another one.
    mixed: f64,
}

impl Score {
    fn of(buckets: &[String], bugs: &[String]) -> Score {
        let (precision, mixed) = purity(buckets, bugs);
        let (recall, split) = purity(bugs, buckets);
        Score { precision, recall, f1: 2.0 * precision * recall / (precision + recall), split, mixed }
    }
}

/// The mean share of a report's group that has its label, and the share of reports outside their group's
/// most common label.
fn purity(groups: &[String], labels: &[String]) -> (f64, f64) {
    let sizes = tally(groups);
    let mut agreement = 0.0;
    let mut largest: HashMap<&String, usize> = HashMap::new();
    for ((group, _), count) in tally(groups.iter().zip(labels)) {
        agreement += (count * count) as f64 / sizes[group] as f64;
        largest.entry(group).and_modify(|most| *most = count.max(*most)).or_insert(count);
    }
    let reports = groups.len() as f64;
    (agreement / reports, 1.0 - largest.values().sum::<usize>() as f64 / reports)
}

fn tally<T: Eq + Hash>(items: impl IntoIterator<Item = T>) -> HashMap<T, usize> {
    let mut counts = HashMap::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_case_gives_the_scores_of_the_definitions() {
        let names = |letters: &str| letters.chars().map(String::from).collect::<Vec<_>>();
        let score = Score::of(&names("aaab"), &names("xxyy"));
        let found = [score.precision, score.recall, score.f1, score.split, score.mixed];
        let expected = [2.0 / 3.0, 0.75, 12.0 / 17.0, 0.25, 0.25];
        assert!(
            found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-9),
            "{found:?}"
        );
    }
}
