//! `inquest explore`: generates tests for an instrumented binary, with no server.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use inquest_platform::blocking;
use inquest_symex_engine::{self as engine, Control, Exploration, Limits, Options, Techniques, folder};
use serde_json::{Map, Value, json};
use tokio::signal::unix::{SignalKind, signal};

use crate::WrongCall;
use crate::output::{Output, Table, note, plain};
use crate::progress::Progress;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An executable that inquest-cc has built
    binary: PathBuf,
    #[command(flatten)]
    shape: Shape,
    /// The time to spend; Ctrl-C stops earlier and keeps what was found
    #[arg(long, default_value = "60s", value_parser = parse_budget)]
    budget: Duration,
    /// The number of cores to use
    #[arg(long, default_value_t = 1, value_name = "N")]
    jobs: usize,
    /// The folder for the tests; the search goes on from those that it holds
    #[arg(long, default_value = "inquest-out", value_name = "DIR")]
    out: PathBuf,
    /// An argument that every run gets before the generated ones (repeatable)
    #[arg(long = "fixed-arg", value_name = "ARG", allow_hyphen_values = true)]
    fixed_args: Vec<OsString>,
    /// A test folder to try first (repeatable)
    #[arg(long = "input", value_name = "TESTDIR")]
    inputs: Vec<PathBuf>,
    /// A run that takes longer is a hang
    #[arg(long, default_value = "1s", value_parser = parse_budget, value_name = "TIME")]
    timeout: Duration,
    /// Switch off parts of the engine, to see what they are worth
    #[arg(long, value_name = "PART", value_delimiter = ',', value_parser = PossibleValuesParser::new(Techniques::NAMES))]
    disable: Vec<String>,
    /// The seed of the random choices
    #[arg(long, default_value_t = Options::default().random_seed, value_name = "N")]
    random_seed: u64,
}

/// The bounds of a generated input.
#[derive(clap::Args)]
#[group(id = "shape")]
pub(super) struct Shape {
    /// At most this many arguments
    #[arg(long, default_value_t = Limits::default().args as u32, value_name = "N")]
    pub(super) args: u32,
    /// At most this many bytes in each argument
    #[arg(long, default_value_t = Limits::default().arg_bytes as u32, value_name = "N")]
    pub(super) arg_bytes: u32,
    /// At most this many bytes of standard input
    #[arg(long, default_value_t = Limits::default().stdin_bytes as u32, value_name = "N")]
    pub(super) stdin_bytes: u32,
    /// Above 0, a file named A in the working folder, of at most this many bytes
    #[arg(long, default_value_t = Limits::default().file_bytes as u32, value_name = "N")]
    pub(super) file_bytes: u32,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let progress = Progress::start();
    let (shown, folder) = (progress.clone(), args.out.clone());
    let found = until_interrupted(move |cancel| explore(args, cancel, &shown)).await?;
    progress.clear();
    let found = found.map_err(|error| match error {
        engine::Error::Options(problem) => WrongCall(problem).into(),
        other => anyhow::Error::from(other),
    })?;
    found.summary.notes.iter().for_each(note);
    out.show(&as_json(&found, &folder), || describe(&found, &folder))
}

/// Reads a time such as `90s` or `1h 30m`. A bare number is seconds.
pub(super) fn parse_budget(text: &str) -> Result<Duration, String> {
    const MAX: Duration = Duration::from_secs(365 * 24 * 3600);
    let time = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    let time = time.map_err(|error| error.to_string())?;
    if time.is_zero() || time > MAX {
        Err("it must be above zero and at most a year".into())
    } else {
        Ok(time)
    }
}

/// Runs blocking work and sets its flag on SIGINT or SIGTERM, so that it can keep its results and clean up.
pub(super) async fn until_interrupted<T: Send + 'static>(
    work: impl FnOnce(&AtomicBool) -> T + Send + 'static,
) -> Result<T> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let cancel = Arc::new(AtomicBool::new(false));
    let flag = cancel.clone();
    let mut working = std::pin::pin!(blocking(move || work(&flag)));
    loop {
        tokio::select! {
            result = &mut working => return Ok(result),
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        anyhow::ensure!(!cancel.swap(true, Ordering::Relaxed), "interrupted");
    }
}

fn explore(args: Args, cancel: &AtomicBool, progress: &Progress) -> Result<Exploration, engine::Error> {
    let mut techniques = Techniques::default();
    args.disable.iter().try_for_each(|name| techniques.disable(name))?;
    let mut seeds = args.inputs.iter().map(|test| folder::read_test(test)).collect::<Result<Vec<_>, _>>()?;
    // A mistyped binary must not leave a folder behind.
    inquest_symex_runner::Program::load(&args.binary)?;
    seeds.extend(folder::prepare(&args.out)?);
    let options = Options {
        limits: Limits {
            args: args.shape.args as usize,
            arg_bytes: args.shape.arg_bytes as usize,
            stdin_bytes: args.shape.stdin_bytes as usize,
            file_bytes: args.shape.file_bytes as usize,
        },
        fixed_args: args.fixed_args.into_iter().map(OsString::into_vec).collect(),
        seeds,
        jobs: args.jobs,
        run_timeout: args.timeout,
        readable: Vec::new(),
        random_seed: args.random_seed,
        techniques,
    };
    let show = |now: &engine::Progress| {
        let engine::Progress { covered_lines, total_lines, runs, tests, crashes, .. } = now;
        progress.doing(&format!(
            "lines {covered_lines}/{total_lines}  runs {runs}  tests {tests}  crashes {crashes}"
        ));
    };
    let found = engine::explore(
        &args.binary,
        &options,
        &Control { budget: args.budget, cancel, progress: &show, found: &|_| {} },
    )?;
    folder::write(&args.out, &found)?;
    Ok(found)
}

fn as_json(found: &Exploration, out: &Path) -> Value {
    let summary = &found.summary;
    let crashes = found.crashes.iter().map(|crash| {
        let path = folder::crash_path(out, crash);
        json!({"path": path.to_string_lossy(), "kind": crash.trace.kind, "frames": crash.trace.frames})
    });
    json!({
        "out": out.to_string_lossy(),
        "tests": found.tests.len(),
        "crashes": crashes.collect::<Vec<_>>(),
        "covered_lines": summary.covered_lines,
        "total_lines": summary.total_lines,
        "runs": summary.runs,
        "traced_runs": summary.traced_runs,
        "timeouts": summary.timeouts,
        "queries": summary.queries,
        "solved": summary.solved.iter().map(|&(solver, count)| (solver.into(), count.into())).collect::<Map<_, _>>(),
        "seconds": summary.elapsed.as_secs_f64(),
        "interrupted": summary.cancelled,
    })
}

fn describe(found: &Exploration, out: &Path) -> String {
    let summary = &found.summary;
    let mut text = format!(
        "Lines    {} of {} ({:.1}%)\nRuns     {} in {:.1} s\nTests    {} in {}\nCrashes  {}\n",
        summary.covered_lines,
        summary.total_lines,
        100.0 * summary.covered_lines as f64 / summary.total_lines.max(1) as f64,
        summary.runs,
        summary.elapsed.as_secs_f64(),
        found.tests.len(),
        plain(&out.join("tests").to_string_lossy()),
        found.crashes.len(),
    );
    if !found.crashes.is_empty() {
        let mut table = Table::new(["test", "crash", "in"]);
        for crash in &found.crashes {
            let place = crash.trace.frames.first().map(ToString::to_string).unwrap_or_default();
            table.row([&folder::crash_path(out, crash).display(), &crash.trace.kind, &place]);
        }
        text += &format!("\n{table}");
    }
    text
}
