//! Reproduces real exceptions and panics from their reports alone, and proves their commits.

mod chain;
mod fuzzers;
mod searches;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use self::chain::Evidence;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The directory with `cases.jsonl` and `events`. Cases in other languages are passed over
    data: PathBuf,
    /// A directory with a clone for each case, named by its id, with its dependencies in `.venv` or `node_modules`
    #[arg(long, value_name = "DIR")]
    clones: PathBuf,
    /// The language of the cases: python, node, go, java or rust
    #[arg(long, default_value = "python")]
    language: String,
    /// The reports to start from
    #[arg(long, value_delimiter = ',', default_value = "event,bare-event,traceback")]
    from: Vec<Evidence>,
    /// Only the cases whose ids start with one of these
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    only: Vec<String>,
    /// The time for each search
    #[arg(long, default_value = "60s", value_parser = humantime::parse_duration)]
    budget: Duration,
    /// Only searches, from the traceback, without each of these parts in turn: nothing, examples, mutation or solving
    #[arg(long, value_name = "PART", value_delimiter = ',', value_parser = ["nothing", "examples", "mutation", "solving"])]
    ablate: Vec<String>,
    /// Only searches, with CrossHair and Pynguin, which `pip install --target` has put into this directory
    #[arg(long, value_name = "DIR")]
    peers: Option<PathBuf>,
    /// Only searches, with Go's fuzzer or Jazzer.js. This directory has a harness `ID_test.go` or `ID.js` for each case that
    /// is tried, seeds in `ID.seeds`, Jazzer.js in `node_modules`, and the `node` that runs it
    #[arg(long, value_name = "DIR")]
    fuzzers: Option<PathBuf>,
    /// Keeps each case's answer, progress and reproducer in this directory
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The binary to measure [default: the one beside this program]
    #[arg(long, value_name = "FILE")]
    inquest: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Case {
    id: String,
    language: String,
    good: Option<String>,
    bad: String,
    /// None for a feature that never worked, so that no commit may be verified.
    culprit: Option<String>,
    trace: String,
    #[serde(default)]
    faulty: Vec<Value>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let list = args.data.join("cases.jsonl");
    let text = fs::read_to_string(&list).with_context(|| format!("cannot read {}", list.display()))?;
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let mut cases = lines.map(serde_json::from_str).collect::<Result<Vec<Case>, _>>()?;
    cases.retain(|it| {
        it.language == args.language
            && (args.only.is_empty() || args.only.iter().any(|id| it.id.starts_with(id)))
    });
    cases.retain(|case| {
        args.fuzzers.as_ref().is_none_or(|directory| fuzzers::harness_of(case, directory).is_file())
    });
    if args.ablate.is_empty() && args.peers.is_none() && args.fuzzers.is_none() {
        chain::run(&cases, args)
    } else {
        searches::run(&cases, args)
    }
}
