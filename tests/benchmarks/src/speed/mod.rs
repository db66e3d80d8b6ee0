//! How fast instrumented programs run: for coverage beside AFL++, and traced beside a plain build.

mod coverage_runs;
pub(crate) mod stopwatch;
mod traced_runs;
mod workloads;

use crate::generators;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    measure: Measure,
}

#[derive(clap::Subcommand)]
enum Measure {
    /// Coverage runs a second, beside AFL++'s fork server
    Coverage(coverage_runs::Args),
    /// The time of a traced run over a native one
    Traced(traced_runs::Args),
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    generators::pin_to_current_core()?;
    match &args.measure {
        Measure::Coverage(args) => coverage_runs::run(args),
        Measure::Traced(args) => traced_runs::run(args),
    }
}
