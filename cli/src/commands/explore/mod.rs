//! `inquest explore`: generates tests for an instrumented binary, with no server.

mod feedback;
mod summary;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use inquest_platform::{blocking, lock};
use inquest_stacktrace::HANG;
use inquest_symex_engine::directory::Directory;
use inquest_symex_engine::{
    self as engine, Control, Crash, Exploration, Finding, Limits, Options, Replayer, Techniques,
};
use tokio::signal::unix::{SignalKind, signal};

use self::feedback::FeedbackArgs;
use self::summary::Found;
use crate::WrongCall;
use crate::given::GivenArgs;
use crate::output::{Output, note, plain};
use crate::progress::{Progress, Ticker};
use crate::read_only::ReadOnly;

const NO_SANITIZER: &str = "This binary has no AddressSanitizer, so most memory errors go unseen. \
                            To find them, build it with -fsanitize=address.";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  CC=inquest-cc make && inquest explore ./ledger --budget 5m --jobs 4
  inquest explore ./ledger --args 0 --input crash-da39a3ee --input corpus/")]
pub(crate) struct Args {
    #[command(flatten)]
    search: Search,
    #[command(flatten)]
    feedback: FeedbackArgs,
}

#[derive(clap::Args)]
struct Search {
    /// An executable that inquest-cc has built
    binary: PathBuf,
    #[command(flatten)]
    shape: Shape,
    /// The time to spend; Ctrl-C stops earlier, and even a kill keeps what was found
    #[arg(long, default_value = "60s", value_parser = parse_budget)]
    budget: Duration,
    /// The number of cores to use
    #[arg(long, default_value_t = 1, value_name = "N")]
    jobs: usize,
    /// The directory for the tests; the search goes on from those that it holds
    #[arg(long, default_value = "inquest-out", value_name = "DIR")]
    out: PathBuf,
    /// An argument that every run gets before the generated ones (repeatable)
    #[arg(long = "fixed-arg", value_name = "ARG", allow_hyphen_values = true)]
    fixed_args: Vec<OsString>,
    #[command(flatten)]
    given: GivenArgs,
    #[command(flatten)]
    read_only: ReadOnly,
    #[command(flatten)]
    tuning: Tuning,
    /// The seed of the random choices. With one job, the same seed makes the same choices again
    #[arg(long, visible_alias = "seed", value_name = "N")]
    random_seed: Option<u64>,
}

#[derive(clap::Args)]
pub(super) struct Tuning {
    /// A run that takes longer is a hang
    #[arg(long, default_value = "1s", value_parser = parse_budget, value_name = "TIME")]
    pub(super) timeout: Duration,
    /// Switch off parts of the engine, to see what they are worth
    #[arg(long, value_name = "PART", value_delimiter = ',', value_parser = PossibleValuesParser::new(Techniques::NAMES))]
    pub(super) disable: Vec<String>,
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
    /// Above 0, a file named A in the working directory, of at most this many bytes
    #[arg(long, default_value_t = Limits::default().file_bytes as u32, value_name = "N")]
    pub(super) file_bytes: u32,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let Args { search, feedback } = args;
    let (options, feedback) = (search.options()?, feedback.prepare()?);
    let progress = Progress::start();
    let shown = progress.clone();
    let found = until_interrupted(move |cancel| search.run(options, cancel, &shown)).await?;
    progress.clear();
    let found = found?;
    found.summary.notes.iter().for_each(note);
    let shown = out.show(&found.as_json(), || found.describe());
    if let Some(feedback) = feedback {
        feedback.send(&found.crashes).await?;
    }
    shown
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

impl Search {
    fn options(&self) -> Result<Options> {
        let mut options = Options {
            limits: Limits {
                args: self.shape.args as usize,
                arg_bytes: self.shape.arg_bytes as usize,
                stdin_bytes: self.shape.stdin_bytes as usize,
                file_bytes: self.shape.file_bytes as usize,
                are_open: false,
            },
            fixed_args: self.fixed_args.iter().cloned().map(OsString::into_vec).collect(),
            jobs: self.jobs,
            run_timeout: self.tuning.timeout,
            readable: self.read_only.directories()?,
            env: Default::default(),
            random_seed: self.random_seed.unwrap_or(Options::default().random_seed),
            is_repeatable: self.random_seed.is_some() && self.jobs == 1,
            wants_neighbours: true,
            ..Options::default()
        };
        let switched = self.tuning.disable.iter().try_for_each(|name| options.techniques.disable(name));
        switched.and_then(|()| options.check()).map_err(|error| WrongCall(error.to_string()))?;
        options.add_given(self.given.read()?.into_iter().map(|stored| stored.input));
        Ok(options)
    }

    fn run(self, mut options: Options, cancel: &AtomicBool, progress: &Progress) -> Result<Found> {
        // This comes first, since a mistyped binary must not leave a directory behind.
        let mut replayer = self.replayer(&options)?;
        let mut directory = Directory::open(&self.out)?;
        let resumed = directory.resume(&mut replayer)?;
        let notes = (!replayer.has_address_sanitizer()).then(|| NO_SANITIZER.to_owned());
        drop(replayer);
        if !resumed.inputs.is_empty() {
            let (count, place) = (resumed.inputs.len(), self.out.to_string_lossy());
            progress.done(&format!("Going on from the {count} inputs in {}.", plain(&place)));
        }
        // The same choices would only repeat the last call's runs.
        options.random_seed = options.random_seed.wrapping_add(resumed.inputs.len() as u64);
        options.seeds.extend(resumed.inputs);

        let Exploration { crashes, mut summary, .. } =
            self.explore(&options, &mut directory, cancel, progress)?;
        summary.notes.extend(notes);

        progress.doing("measuring coverage");
        let (stored, mut replayer) = (directory.stored()?, self.replayer(&options)?);
        for test in stored.iter().filter(|test| test.crash.as_ref().is_none_or(|trace| trace.kind != HANG)) {
            replayer.measure(&test.input)?;
        }
        let as_kept = |crash: Crash| {
            let kept = stored.iter().find(|test| Some(&*test.path) == directory.path_of(&crash))?;
            Some((kept.path.clone(), Crash { input: kept.input.clone(), trace: crash.trace }))
        };
        Ok(Found {
            tests: stored.iter().filter(|test| test.crash.is_none()).count(),
            crashes: crashes.into_iter().filter_map(as_kept).collect(),
            mended: resumed.mended,
            lcov: directory.write_coverage(replayer.lcov(|path| Some(path)).as_bytes())?,
            binary: self.binary,
            out: self.out,
            summary,
        })
    }

    fn replayer(&self, options: &Options) -> Result<Replayer, engine::Error> {
        Replayer::open_reading(&self.binary, options.run_timeout, &options.readable, &options.env)
    }

    /// Writes each finding at once. A directory that takes no more ends the search.
    fn explore(
        &self,
        options: &Options,
        directory: &mut Directory,
        cancel: &AtomicBool,
        progress: &Progress,
    ) -> Result<Exploration, engine::Error> {
        let (directory, failure, ticker) =
            (Mutex::new(directory), OnceLock::new(), Mutex::new(Ticker::new(progress)));
        let found = |finding: Finding| {
            if let Err(error) = lock(&directory).keep(&finding) {
                let _ = failure.set(error);
                cancel.store(true, Ordering::Relaxed);
            } else if let Finding::Crash(Crash { trace, .. }) = finding {
                let place = trace.frames.first().map(|frame| format!(" in {frame}")).unwrap_or_default();
                progress.done(&plain(&format!("Found {}{place}", trace.kind)));
            }
        };
        let show = |now: &engine::Progress| {
            let engine::Progress { covered_lines, total_lines, runs, tests, crashes, elapsed, .. } = now;
            let rate = *runs as f64 / elapsed.as_secs_f64().max(0.001);
            lock(&ticker).doing(&format!(
                "lines {covered_lines}/{total_lines}  tests {tests}  crashes {crashes}  runs {runs} ({rate:.0}/s)"
            ));
        };
        let control = Control { budget: self.budget, cancel, progress: &show, found: &found };
        let exploration = engine::explore(&self.binary, options, &control)?;
        failure.into_inner().map_or(Ok(exploration), Err)
    }
}
