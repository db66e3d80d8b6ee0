//! Benchmarks of Inquest, one subcommand each. `docs/benchmarks.md` gives their methods and figures.

mod bucketing;
mod crash_to_commit;
mod localization;

use clap::Parser;

/// Measures Inquest.
#[derive(Parser)]
#[command(name = "inquest-benchmarks")]
enum Benchmark {
    /// Sends labelled crash reports to a server, and scores its buckets against the labels.
    Bucketing(bucketing::Args),
    /// Investigates crashes of faults seeded in real C libraries, from the report alone.
    CrashToCommit(crash_to_commit::Args),
    /// Replays TALK on spectra with known faults, and compares it with their reference.
    Localization(localization::Args),
}

fn main() -> anyhow::Result<()> {
    match Benchmark::parse() {
        Benchmark::Bucketing(args) => bucketing::run(&args),
        Benchmark::CrashToCommit(args) => crash_to_commit::run(args),
        Benchmark::Localization(args) => localization::run(&args),
    }
}
