//! Measures how often verification confirms the culprit, and whether it ever confirms another commit.

mod flaky;
mod real;

use std::path::PathBuf;

use anyhow::Result;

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
    /// Generated histories with a test that fails only in some runs.
    Flaky(flaky::Args),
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
