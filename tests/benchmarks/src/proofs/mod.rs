//! Measures how often a proof verifies the culprit, and whether it ever verifies another commit.

mod flaky;
mod real;

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::tools;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The binary to measure [default: the one beside this program]
    #[arg(long, global = true, value_name = "FILE")]
    inquest: Option<PathBuf>,
    #[command(subcommand)]
    cases: Cases,
}

#[derive(clap::Subcommand)]
enum Cases {
    /// Real regressions, each with its own reproducer as the test or its own input.
    Real(real::Args),
    /// Seeded histories with a test that fails only in some of its runs.
    Flaky(flaky::Args),
}

/// What one call of `inquest` answered.
struct Answer {
    json: Value,
    stderr: String,
    time: Duration,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let inquest = args
        .inquest
        .map_or_else(|| Ok(std::env::current_exe()?.with_file_name("inquest")), std::path::absolute)?;
    match args.cases {
        Cases::Real(args) => real::run(&args, &inquest),
        Cases::Flaky(args) => flaky::run(&args, &inquest),
    }
}

impl Answer {
    fn of(command: &mut Command) -> Result<Answer> {
        let started = Instant::now();
        let output = tools::start(command.arg("--json"))?;
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        let json = serde_json::from_slice(&output.stdout)
            .with_context(|| format!("there is no answer: {stderr}"))?;
        Ok(Answer { json, stderr, time: started.elapsed() })
    }
}

/// The commit that an answer calls verified.
pub(crate) fn verified(answer: &Value) -> Option<&str> {
    answer["commits"].as_array()?.iter().find(|commit| commit["verified"] == true)?["sha"].as_str()
}

pub(crate) fn median_seconds(times: impl Iterator<Item = Duration>) -> f64 {
    let mut times: Vec<Duration> = times.collect();
    times.sort();
    times.get(times.len() / 2).map_or(0.0, Duration::as_secs_f64)
}
