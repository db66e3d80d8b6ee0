//! Measures the coverage that generated tests reach in GNU coreutils, on an independent gcov build.

mod builds;
mod gcov;
mod prepare;
mod programs;
mod run;
mod table;

pub(crate) use builds::{Build, Builds};
pub(crate) use programs::Set;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    phase: Phase,
}

#[derive(clap::Subcommand)]
enum Phase {
    /// Build the programs for each tool, and for gcov
    Prepare(prepare::Args),
    /// Generate tests for each program, and measure their coverage
    Run(run::Args),
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    match args.phase {
        Phase::Prepare(args) => prepare::prepare(&args),
        Phase::Run(args) => run::run(&args),
    }
}
