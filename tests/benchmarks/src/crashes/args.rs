//! The command line of the `crashes` benchmark.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Files with one case on each line. Cases in other languages are skipped
    #[arg(required = true, value_name = "CASES")]
    pub(super) lists: Vec<PathBuf>,
    /// A directory with a clone for each case, named by its id. Each clone must contain the case's fix
    #[arg(long, value_name = "DIR")]
    pub(super) clones: PathBuf,
    /// Only the cases whose ids start with one of these
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub(super) only: Vec<String>,
    /// The time for each search
    #[arg(long, default_value = "120s", value_parser = humantime::parse_duration)]
    pub(super) budget: Duration,
    /// Also run AFL++ on each case
    #[arg(long, conflicts_with = "ablate")]
    pub(super) peer: bool,
    /// Run only the search: once with the whole engine, and once without each of these parts. Join parts with `+` to
    /// disable them together
    #[arg(long, value_name = "PART", value_delimiter = ',')]
    pub(super) ablate: Vec<String>,
    /// How many cases to run at once, each on its own core
    #[arg(long, default_value_t = 1, value_name = "N")]
    pub(super) jobs: usize,
    /// Save each case's answer, progress and reproducer in this directory
    #[arg(long, value_name = "DIR")]
    pub(super) out: PathBuf,
    /// The binary to measure [default: the one beside this program]
    #[arg(long, value_name = "FILE")]
    pub(super) inquest: Option<PathBuf>,
}

impl Args {
    pub(super) fn inquest(&self) -> Result<PathBuf> {
        let beside = || Ok(env::current_exe()?.with_file_name("inquest"));
        Ok(self.inquest.as_ref().map_or_else(beside, std::path::absolute)?)
    }
}
