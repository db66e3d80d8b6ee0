//! Measures the speed of instrumented programs: coverage runs compared with AFL++, and traced runs compared with a
//! plain build.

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
    /// Coverage runs per second, compared with AFL++'s fork server
    Coverage(coverage_runs::Args),
    /// The time of a traced run divided by the time of a native run
    Traced(traced_runs::Args),
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    generators::pin_to_current_core()?;
    match &args.measure {
        Measure::Coverage(args) => coverage_runs::run(args),
        Measure::Traced(args) => traced_runs::run(args),
    }
}
