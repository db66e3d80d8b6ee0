//! The command line of the `exceptions` benchmark.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::case::Case;
use crate::tools::activate_environment;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The directory with `cases.jsonl` and `events`. Cases in other languages are skipped
    pub(super) data: PathBuf,
    /// A directory with a clone for each case, named by its id, with its dependencies in `.venv` or `node_modules`
    #[arg(long, value_name = "DIR")]
    pub(super) clones: PathBuf,
    /// The languages of the cases: python, node, go, java, rust or c
    #[arg(long, default_value = "python", value_delimiter = ',')]
    pub(super) language: Vec<String>,
    /// The reports to start from
    #[arg(long, value_delimiter = ',', default_value = "event,bare-event,traceback")]
    pub(super) from: Vec<Evidence>,
    /// Only the cases whose ids start with one of these
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub(super) only: Vec<String>,
    /// The time for each search
    #[arg(long, default_value = "60s", value_parser = humantime::parse_duration)]
    pub(super) budget: Duration,
    /// Run only the search, from the traceback, without each of these parts in turn: nothing, examples, mutation or
    /// solving
    #[arg(long, value_name = "PART", value_delimiter = ',', value_parser = ["nothing", "examples", "mutation", "solving"])]
    pub(super) ablate: Vec<String>,
    /// Run only the search, with CrossHair and Pynguin, which `pip install --target` has installed in this directory
    #[arg(long, value_name = "DIR")]
    pub(super) peers: Option<PathBuf>,
    /// Run only the search, with Go's fuzzer or Jazzer.js. This directory has a harness `ID_test.go` or `ID.js` for
    /// each case to try, seeds in `ID.seeds`, Jazzer.js in `node_modules`, and the `node` that runs it
    #[arg(long, value_name = "DIR")]
    pub(super) fuzzers: Option<PathBuf>,
    /// Do not search for patches
    #[arg(long)]
    pub(super) no_fix: bool,
    /// Run nothing, and fit the weights for ranking lines to the results of an earlier run in --out
    #[arg(long)]
    pub(super) fit: bool,
    /// Using the results of an earlier run in --out, check each case's real fix, and the patches `ID/*.patch` in this
    /// directory, which only hide the failure
    #[arg(long, value_name = "DIR")]
    pub(super) check_fixes: Option<PathBuf>,
    /// Save each case's answer, progress and reproducer in this directory
    #[arg(long, value_name = "DIR")]
    pub(super) out: PathBuf,
    /// The binary to measure [default: the one beside this program]
    #[arg(long, value_name = "FILE")]
    pub(super) inquest: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub(super) enum Evidence {
    /// The event that Sentry's SDK sends
    Event,
    /// The event without the application's frames, which often contain the whole input
    BareEvent,
    Traceback,
    /// The traceback, with the case's own program as the test. Only for Python
    Test,
}

impl Args {
    /// Creates an `inquest` command that runs in a case's clone and virtual environment.
    pub(super) fn inquest(&self, case: &Case, cache: &Path) -> Result<Command> {
        let clone = std::path::absolute(self.clones.join(&case.id))?;
        let beside = || std::env::current_exe().map(|own| own.with_file_name("inquest"));
        let mut command = Command::new(self.inquest.as_ref().map_or_else(beside, std::path::absolute)?);
        command.current_dir(&clone).env("INQUEST_CACHE", cache);
        activate_environment(&mut command, &clone)?;
        Ok(command)
    }

    pub(super) fn directory(&self, case: &Case, evidence: Evidence) -> Result<PathBuf> {
        Ok(std::path::absolute(self.out.join(format!("{}-{evidence:?}", case.id)))?)
    }
}
