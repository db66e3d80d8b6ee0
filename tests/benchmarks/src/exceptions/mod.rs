//! Reproduces real exceptions and panics from their reports alone, and proves their commits.

mod chain;
mod fixes;
mod fuzzers;
mod lines;
mod searches;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use self::chain::Evidence;
use crate::proofs::activate_environment;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The directory with `cases.jsonl` and `events`. Cases in other languages are passed over
    data: PathBuf,
    /// A directory with a clone for each case, named by its id, with its dependencies in `.venv` or `node_modules`
    #[arg(long, value_name = "DIR")]
    clones: PathBuf,
    /// The languages of the cases: python, node, go, java, rust or c
    #[arg(long, default_value = "python", value_delimiter = ',')]
    language: Vec<String>,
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
    /// Looks for no patches
    #[arg(long)]
    no_fix: bool,
    /// Runs nothing, and fits the weights of lines to what an earlier run has left in --out
    #[arg(long)]
    fit: bool,
    /// Checks each case's real fix against what an earlier run has left in --out, and the patches `ID/*.patch` of this
    /// directory, which only hide the failure
    #[arg(long, value_name = "DIR")]
    check_fixes: Option<PathBuf>,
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
    repo: String,
    fix: String,
    /// A program that shows the failure.
    #[serde(default)]
    reproducer: String,
    good: Option<String>,
    bad: String,
    /// None for a feature that never worked, so that no commit may be verified.
    culprit: Option<String>,
    trace: String,
    #[serde(default)]
    faulty: Vec<Value>,
}

impl Args {
    /// The binary, to be run in a case's clone and environment.
    fn inquest(&self, case: &Case, cache: &Path) -> Result<Command> {
        let clone = std::path::absolute(self.clones.join(&case.id))?;
        let beside = || std::env::current_exe().map(|own| own.with_file_name("inquest"));
        let mut command = Command::new(self.inquest.as_ref().map_or_else(beside, std::path::absolute)?);
        command.current_dir(&clone).env("INQUEST_CACHE", cache);
        activate_environment(&mut command, &clone)?;
        Ok(command)
    }

    fn directory(&self, case: &Case, evidence: Evidence) -> Result<PathBuf> {
        Ok(std::path::absolute(self.out.join(format!("{}-{evidence:?}", case.id)))?)
    }
}

impl Case {
    fn is_faulty(&self, file: &str, line: u64) -> bool {
        self.faulty.iter().any(|it| it["file"] == file && it["line"] == line)
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let list = args.data.join("cases.jsonl");
    let text = fs::read_to_string(&list).with_context(|| format!("cannot read {}", list.display()))?;
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let mut cases = lines.map(serde_json::from_str).collect::<Result<Vec<Case>, _>>()?;
    cases.retain(|it| {
        args.language.contains(&it.language)
            && (args.only.is_empty() || args.only.iter().any(|id| it.id.starts_with(id)))
    });
    cases.retain(|case| {
        args.fuzzers.as_ref().is_none_or(|directory| fuzzers::harness_of(case, directory).is_file())
    });
    if args.fit {
        lines::fit_weights(&cases, args)
    } else if let Some(hiding) = &args.check_fixes {
        fixes::run(&cases, hiding, args)
    } else if args.ablate.is_empty() && args.peers.is_none() && args.fuzzers.is_none() {
        chain::run(&cases, args)
    } else {
        searches::run(&cases, args)
    }
}
