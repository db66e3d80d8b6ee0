//! Compares the time of a traced run, in which all of standard input is symbolic, with a plain clang build.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use inquest_symex_runner::{ExecutionTrace, Input, MAX_INPUT_BYTES, Outcome, Program, Runner, RunnerConfig};

use super::stopwatch;
use super::workloads::{Origin, WORKLOADS, Workload};
use crate::coreutils::{Build, Builds};
use crate::statistics::geometric_mean;
use crate::{crash_to_commit, tools};

/// The two builds alternate this many times, so that a short burst of load on the machine does not affect only one of
/// them.
const ROUNDS: u32 = 5;
const NATIVE_RUNS_PER_ROUND: u32 = 60;
const TRACED_RUNS_PER_ROUND: u32 = 6;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The directory that `coreutils prepare` created
    builds: PathBuf,
    /// The directory with the unpacked packages of cjson, expat and libyaml
    sources: PathBuf,
    /// Only these workloads
    #[arg(long, value_delimiter = ',', value_parser = WORKLOADS.map(|workload| workload.name))]
    only: Vec<String>,
    /// The size of each input
    #[arg(long, default_value_t = 8192, value_parser = 256..=MAX_INPUT_BYTES as i64, value_name = "N")]
    input_bytes: i64,
    /// Reuse one process for the traced runs, as the search does; the native runs still fork
    #[arg(long)]
    rewind: bool,
}

/// The times of the fastest runs on one input, in seconds.
struct Times {
    native: f64,
    traced: f64,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let builds = Builds::open(&args.builds)?;
    let level = builds.common_optimisation([Build::Inquest, Build::Plain])?;
    if cfg!(debug_assertions) {
        println!("This is a debug build, which reads traces more slowly than a release build.");
    }
    println!(
        "Microseconds at {level}. \"Start\" is a run on an input with no records, and \"net\" is without it."
    );
    println!("workload   bytes   native  start   traced  start    nodes  records    whole      net");
    let mut ratios = Vec::new();
    for workload in WORKLOADS.iter().filter(|it| args.only.is_empty() || args.only.contains(&it.name.into()))
    {
        let ratio = match workload.origin {
            Origin::Coreutils => {
                let [traced, plain] =
                    [Build::Inquest, Build::Plain].map(|it| builds.binary(it, workload.name));
                measure(workload, &traced?, &plain?, args)
            }
            Origin::Parser => {
                let copy = || crash_to_commit::copy_subject(&args.sources, workload.name);
                let (traced, plain) = (copy()?, copy()?);
                make(traced.directory(), &builds.inquest_cc().to_string_lossy(), &level, &[])?;
                make(plain.directory(), &builds.clang()?, &level, &stopwatch::link_args(plain.directory())?)?;
                measure(workload, &traced.binary(), &plain.binary(), args)
            }
        };
        ratios.push(ratio.with_context(|| format!("cannot time {}", workload.name))?);
    }
    let [whole, net] = [0, 1].map(|column| geometric_mean(ratios.iter().map(|ratio| ratio[column])));
    println!("{:<66}{whole:>8.1}{net:>9.1}", "geometric mean");
    Ok(())
}

fn make(directory: &Path, compiler: &str, level: &str, link_args: &[String]) -> anyhow::Result<()> {
    let settings =
        [format!("CC={compiler}"), format!("CFLAGS={level}"), format!("LDFLAGS={}", link_args.join(" "))];
    tools::output(tools::command("make", directory).args(settings)).map(drop)
}

/// Prints the workload's row, and returns its ratios with and without the start-up time.
fn measure(workload: &Workload, traced: &Path, plain: &Path, args: &Args) -> anyhow::Result<[f64; 2]> {
    let fixed_args = workload.args.iter().map(|arg| arg.as_bytes().to_vec()).collect();
    let config = RunnerConfig { fixed_args, reuses_process: args.rewind, ..RunnerConfig::default() };
    let mut runner = Runner::start(Arc::new(Program::load(traced)?), config)?;
    let [least, input] = [0, args.input_bytes as usize]
        .map(|bytes| Input { stdin: workload.input(bytes), ..Input::default() });
    let start = time(&mut runner, plain, workload.args, &least)?;
    let full = time(&mut runner, plain, workload.args, &input)?;
    ensure!(
        full.native > start.native,
        "its run time is too close to its start-up time: raise --input-bytes"
    );

    let ExecutionTrace { nodes, records, truncated, .. } = runner.trace(&input)?;
    let whole = full.traced / full.native;
    let net = (full.traced - start.traced) / (full.native - start.native);
    let [native, native_start, traced, traced_start] =
        [full.native, start.native, full.traced, start.traced].map(|seconds| seconds * 1e6);
    println!(
        "{:<9}{:>7}{native:>9.0}{native_start:>7.0}{traced:>9.0}{traced_start:>7.0}{:>9}{:>9}{whole:>8.1}{net:>9.1}{}",
        workload.name,
        input.stdin.len(),
        nodes.len(),
        records.len(),
        if truncated { "  truncated: a whole trace would take longer" } else { "" },
    );
    Ok([whole, net])
}

/// Times both builds on one input. A traced run's time includes reading the execution trace.
fn time(runner: &mut Runner, plain: &Path, args: &[&str], input: &Input) -> anyhow::Result<Times> {
    let (mut native, mut traced) = (Duration::MAX, Duration::MAX);
    for _ in 0..ROUNDS {
        native = native.min(stopwatch::fastest(plain, args, &input.stdin, NATIVE_RUNS_PER_ROUND)?);
        for _ in 0..TRACED_RUNS_PER_ROUND {
            let started = Instant::now();
            let trace = runner.trace(input)?;
            traced = traced.min(started.elapsed());
            ensure!(trace.outcome == Outcome::Exited(0), "a traced run ended as {:?}", trace.outcome);
        }
    }
    Ok(Times { native: native.as_secs_f64(), traced: traced.as_secs_f64() })
}
