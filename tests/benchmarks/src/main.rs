//! Benchmarks of Inquest, one subcommand each. `tests/benchmarks/README.md` describes their methods.

mod alerts;
mod answer;
mod bucketing;
mod candidates;
mod commits;
mod coreutils;
mod crash_to_commit;
mod crashes;
mod durability;
mod exceptions;
mod faults;
mod gates;
mod generators;
mod line_weights;
mod load;
mod localization;
mod proofs;
mod scrubbing;
mod server;
mod speed;
mod statistics;
mod tools;

use clap::Parser;

/// Measures Inquest.
#[derive(Parser)]
#[command(name = "inquest-benchmarks")]
enum Benchmark {
    /// Counts false and missed alerts on simulated fleets.
    Alerts(alerts::Args),
    /// Buckets labelled crash reports, and scores the buckets against the labels, with cross-validation.
    Bucketing(bucketing::Args),
    /// Measures how many candidates per second a search runs on a small function in Go, Java and Rust.
    Candidates(candidates::Args),
    /// Ranks the culprits of real regressions, and compares the speed of the search with git.
    Commits(commits::Args),
    /// Generates tests for GNU coreutils, and counts their coverage with gcov.
    Coreutils(coreutils::Args),
    /// Investigates crashes of faults seeded in real C libraries, from the report alone.
    CrashToCommit(crash_to_commit::Args),
    /// Investigates real crashes of C and C++ projects from the trace alone, compared with AFL++ and `git blame`.
    Crashes(crashes::Args),
    /// Cuts a server's power or flips bits in its files, and checks that no data is silently lost or counted twice.
    Durability(durability::Args),
    /// Investigates real exceptions and panics from an SDK's event or a traceback alone.
    Exceptions(exceptions::Args),
    /// Sends numbered reports while processes are killed, connections cut and a disk filled, and checks every count.
    Faults(faults::Args),
    /// Compares Inquest with AFL++ on branches behind a library call, a checksum or floating point.
    Gates(gates::Args),
    /// Loads a server with reports or crash keys, and measures its throughput, memory and listing times.
    Load(load::Args),
    /// Measures the ranking of lines on spectra with known faults, and its speed.
    Localization(localization::Args),
    /// Counts how often verification confirms the culprit, and how often an innocent commit.
    Proofs(proofs::Args),
    /// Counts the secrets that scrubbing misses and the harmless texts that it changes, and times it.
    Scrubbing(scrubbing::Args),
    /// Compares the speed of coverage runs with AFL++, and of traced runs with native runs.
    Speed(speed::Args),
}

fn main() -> anyhow::Result<()> {
    match Benchmark::parse() {
        Benchmark::Alerts(args) => alerts::run(&args),
        Benchmark::Bucketing(args) => bucketing::run(&args),
        Benchmark::Candidates(args) => candidates::run(&args),
        Benchmark::Commits(args) => commits::run(&args),
        Benchmark::Coreutils(args) => coreutils::run(args),
        Benchmark::CrashToCommit(args) => crash_to_commit::run(args),
        Benchmark::Crashes(args) => crashes::run(&args),
        Benchmark::Durability(args) => durability::run(&args),
        Benchmark::Exceptions(args) => exceptions::run(&args),
        Benchmark::Faults(args) => faults::run(&args),
        Benchmark::Gates(args) => gates::run(&args),
        Benchmark::Load(args) => load::run(args),
        Benchmark::Localization(args) => localization::run(&args),
        Benchmark::Proofs(args) => proofs::run(args),
        Benchmark::Scrubbing(args) => scrubbing::run(&args),
        Benchmark::Speed(args) => speed::run(&args),
    }
}
