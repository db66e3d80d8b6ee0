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
pub(crate) struct Answer {
    pub json: Value,
    pub stderr: String,
    pub time: Duration,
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
    pub(crate) fn of(command: &mut Command) -> Result<Answer> {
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

/// Runs a command as a developer would who has activated the clone's virtual environment, if it has one.
pub(crate) fn activate_environment(command: &mut Command, clone: &std::path::Path) -> Result<()> {
    let environment = clone.join(".venv");
    if environment.is_dir() {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path =
            std::env::join_paths([environment.join("bin")].into_iter().chain(std::env::split_paths(&path)))?;
        command.env("VIRTUAL_ENV", environment).env("PATH", path);
    }
    Ok(())
}
