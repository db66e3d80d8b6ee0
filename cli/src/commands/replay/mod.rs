//! `inquest replay`: runs tests in the sandbox, and shows how they ended.

mod script;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use console::style;
use inquest_commitsearch::{MAX_MANIFEST_BYTES, MAX_SNAPSHOT_BYTES, Repository, manifest_at};
use inquest_proto::v1::{Manifest, Sanitizer};
use inquest_stacktrace::{FaultKind, Frame, HANG, Trace};
use inquest_symex::{Caller, Recipe, in_repository, with_repository_paths};
use inquest_symex_engine::directory::Stored;
use inquest_symex_engine::{self as engine, Replayer};
use inquest_symex_search::{Executor, Outcome, Run};
use serde::Serialize;

use self::script::Script;
use super::explore::{parse_budget, until_interrupted};
use crate::output::{Output, Table, plain, plain_lines};
use crate::progress::{Progress, Ticker};
use crate::read_only::ReadOnly;
use crate::subject::Subject;
use crate::{given, input};

/// How long a run that hangs is run again, to see where.
const LOCATING_TIME: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  inquest replay inquest-out/crashes/4f1c09a2e7b3d580 --binary ./ledger
  inquest replay inquest-out --rev v1.1 --check")]
pub(crate) struct Args {
    #[command(flatten)]
    tests: TestArgs,
    /// Exit with status 1 unless the program exits on every test
    #[arg(long)]
    check: bool,
    /// Also write what the tests cover to this file, as LCOV; the binary must be instrumented
    #[arg(long, value_name = "FILE")]
    lcov: Option<PathBuf>,
}

/// Tests, and what to run them on.
#[derive(clap::Args)]
pub(super) struct TestArgs {
    /// A test, a directory of tests, or a plain file, which is both standard input and the file A
    #[arg(required = true, value_name = "TEST")]
    pub(super) tests: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) program: ProgramArgs,
    #[command(flatten)]
    read_only: ReadOnly,
    /// An argument to run a plain file with (repeatable) [default: the manifest's fixed ones]
    #[arg(long = "fixed-arg", value_name = "ARG", allow_hyphen_values = true)]
    fixed_args: Vec<OsString>,
    /// A run that takes longer is a hang
    #[arg(long, default_value = "10s", value_parser = parse_budget, value_name = "TIME")]
    pub(super) timeout: Duration,
}

/// An executable, or a revision to build one from.
#[derive(clap::Args)]
pub(super) struct ProgramArgs {
    /// Use this executable, and build nothing
    #[arg(long, value_name = "FILE", conflicts_with_all = ["repo", "rev", "manifest", "sanitize"])]
    pub(super) binary: Option<PathBuf>,
    /// The repository to build from; its work tree is neither read nor changed
    #[arg(long, default_value = ".", value_name = "DIR")]
    repo: PathBuf,
    /// The revision to build
    #[arg(long, default_value = "HEAD")]
    rev: String,
    /// A manifest to use in place of the revision's inquest.toml
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// Build with AddressSanitizer
    #[arg(long, value_parser = ["address"], value_name = "SANITIZER")]
    sanitize: Option<String>,
}

impl ProgramArgs {
    /// The revision's files as a `.tar.gz`, and how to build them.
    pub(super) fn source(&self) -> Result<(Vec<u8>, Manifest)> {
        let given =
            self.manifest.as_deref().map(|path| input::read_text(path, MAX_MANIFEST_BYTES)).transpose()?;
        let repository = Repository::open(&self.repo)
            .context("there is no program to run; give --binary FILE or --repo DIR")?;
        let commit = repository.resolve(&self.rev)?;
        let manifest = manifest_at(&repository, commit, given.as_deref())?.unwrap_or_default();
        Ok((repository.snapshot(commit, MAX_SNAPSHOT_BYTES)?.tar_gz, manifest))
    }

    pub(super) fn sanitizer(&self) -> Sanitizer {
        if self.sanitize.is_some() { Sanitizer::Address } else { Sanitizer::Unspecified }
    }
}

impl TestArgs {
    /// Builds the revision, unless a binary is given. Where no manifest names the executable, a test's crash does.
    pub(super) fn subject(
        &self,
        tests: &[Stored],
        cancel: &AtomicBool,
        progress: &Progress,
    ) -> Result<Subject> {
        let mut fixed_args: Vec<_> = self.fixed_args.iter().cloned().map(OsString::into_vec).collect();
        let readable = self.read_only.directories()?;
        if let Some(path) = self.program.binary.clone() {
            return Ok(Subject { path, readable, fixed_args, env: Default::default(), _built: None });
        }
        progress.doing(&format!("building {}", self.program.rev));
        let (snapshot, manifest) = self.program.source()?;
        let crash = tests.iter().find_map(|test| test.crash.as_ref()).map(Into::into);
        let driver = given::driver_of(tests)?;
        let caller = Caller::of(driver.as_ref());
        let recipe = Recipe {
            manifest: &manifest,
            sanitizer: self.program.sanitizer(),
            report: crash.as_ref(),
            caller,
        };
        let built = (self.read_only.builder(&self.program.repo)?)
            .build(&snapshot, recipe, cancel)
            .map_err(|failure| anyhow!("{}", format!("{failure}\n{}", failure.log()).trim_end()))?;
        if fixed_args.is_empty() {
            fixed_args.extend(
                manifest.input.into_iter().flat_map(|shape| shape.fixed_args).map(String::into_bytes),
            );
        }
        Ok(Subject {
            path: built.path().to_owned(),
            readable,
            fixed_args,
            env: manifest.env,
            _built: Some(built),
        })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Replayed {
    test: String,
    outcome: Ending,
    exit_code: Option<i32>,
    /// The kind of crash, or why the program was stopped.
    kind: Option<String>,
    frames: Vec<Frame>,
    /// The kind of crash that the test showed when it was written.
    recorded_kind: Option<String>,
    #[serde(skip)]
    recorded_fault: Option<FaultKind>,
    stdout: String,
    stderr: String,
}

/// The word for an outcome in the JSON.
#[derive(Serialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Ending {
    Exited,
    Crashed,
    Stopped,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let (scripts, inputs): (Vec<_>, Vec<_>) =
        args.tests.tests.iter().cloned().partition(|it| Script::at(it).is_some());
    let (tests, check) = (given::read(&inputs)?, args.check);
    let progress = Progress::start();
    let shown = progress.clone();
    let all = until_interrupted(move |cancel| {
        let mut all = if inputs.is_empty() { Vec::new() } else { replay(&args, &tests, cancel, &shown)? };
        for script in scripts.iter().filter_map(|path| Script::at(path)) {
            ensure!(
                args.lcov.is_none(),
                "--lcov is for C and C++; `inquest spectra collect` covers other tests"
            );
            all.push(script.replay(&args.tests, cancel)?);
        }
        Ok(all)
    })
    .await?;
    progress.clear();
    let all = all?;
    if out.is_json() || all.len() == 1 {
        crate::output::read_or_not(
            all.iter().try_for_each(|replayed| out.show(replayed, || replayed.describe())),
        )?;
    } else {
        crate::output::read_or_not(out.show(&(), || describe_all(&all)))?;
    }
    let failed = all.iter().filter(|replayed| replayed.exit_code.is_none()).count();
    ensure!(!check || failed == 0, "the program did not exit on {failed} of {} tests", all.len());
    Ok(())
}

fn replay(args: &Args, tests: &[Stored], cancel: &AtomicBool, progress: &Progress) -> Result<Vec<Replayed>> {
    let (subject, timeout) = (args.tests.subject(tests, cancel, progress)?, args.tests.timeout);
    let open = |_| Replayer::open_reading(&subject.path, timeout, &subject.readable, &subject.env);
    let mut measurer = args.lcov.as_ref().map(open).transpose()?;
    // Only an instrumented binary can give its stack. If it is no executable at all, starting it says so.
    let mut instrumented =
        match Replayer::open_reading(&subject.path, timeout, &subject.readable, &subject.env) {
            Err(engine::Error::Load(_)) => None,
            opened => Some(opened?),
        };
    let (mut plain, mut ticker) = (subject.plain(timeout, cancel), Ticker::new(progress));
    let mut all = Vec::new();
    for test in tests {
        ensure!(!cancel.load(Ordering::Relaxed), "interrupted");
        ticker.doing(&format!("running test {} of {}", all.len() + 1, tests.len()));
        let input = subject.input_of(test);
        let executor: &mut dyn Executor = match &mut instrumented {
            Some(replayer) => replayer,
            None => &mut plain,
        };
        let mut run = executor.execute(&input).map_err(anyhow::Error::from_boxed)?;
        if let (Outcome::TimedOut, Some(replayer)) = (&run.outcome, &mut instrumented) {
            run.outcome = Outcome::Failed(Box::new(replayer.locate_hang(&input, LOCATING_TIME)?));
        }
        let replayed = Replayed::new(test, run);
        if let Some(measurer) = measurer.as_mut().filter(|_| replayed.kind.as_deref() != Some(HANG)) {
            measurer.measure(&input)?;
        }
        all.push(replayed);
    }
    args.lcov.iter().zip(&measurer).try_for_each(|(path, measurer)| write_lcov(path, measurer))?;
    Ok(all)
}

fn write_lcov(path: &Path, measurer: &Replayer) -> Result<()> {
    let lcov = measurer.lcov(|file| in_repository(file).or(Some(file)));
    std::fs::write(path, lcov).with_context(|| format!("cannot write {}", path.display()))
}

impl Replayed {
    fn new(test: &Stored, run: Run) -> Self {
        let (outcome, exit_code, kind, frames) = match run.outcome {
            Outcome::Exited(code) => (Ending::Exited, Some(code), None, Vec::new()),
            Outcome::Failed(trace) => {
                let Trace { kind, frames, .. } = with_repository_paths(&trace);
                (Ending::Crashed, None, Some(kind), frames)
            }
            Outcome::TimedOut => (Ending::Crashed, None, Some(HANG.to_owned()), Vec::new()),
            stopped => (Ending::Stopped, None, Some(stopped.to_string()), Vec::new()),
        };
        let recorded_fault = test.crash.as_ref().map(Trace::fault);
        let [stdout, stderr] =
            [run.stdout, run.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let (test, recorded_kind) =
            (test.path.to_string_lossy().into_owned(), test.crash.clone().map(|it| it.kind));
        Self { test, outcome, exit_code, kind, frames, recorded_kind, recorded_fault, stdout, stderr }
    }

    fn describe(&self) -> String {
        let mut text = String::new();
        for (title, stream) in [("Standard output", &self.stdout), ("Standard error", &self.stderr)] {
            if !stream.trim().is_empty() {
                text += &format!("{}\n{}\n\n", style(title).dim(), plain_lines(stream.trim_end(), "  "));
            }
        }
        let kind = plain(self.kind.as_deref().unwrap_or_default());
        text += &match self.exit_code {
            Some(code) => format!("The program exited with status {code}; it did not crash.\n"),
            None if self.outcome == Ending::Stopped => format!("The program {kind}.\n"),
            None if kind == HANG => format!("The program {}.\n", style("hangs").red().bold()),
            None => format!("The program crashed: {}\n", style(kind).red().bold()),
        };
        let is_silent = self.recorded_fault.as_ref().is_some_and(FaultKind::needs_sanitizer);
        if let Some(kind) = self.exit_code.and(self.recorded_kind.as_deref()).filter(|_| is_silent) {
            text += &format!(
                "It once showed a {}, which only a build with AddressSanitizer sees.\n",
                plain(kind)
            );
        }
        for (depth, frame) in self.frames.iter().enumerate() {
            text += &format!("  #{depth} {}\n", plain(&frame.to_string()));
        }
        text
    }
}

/// Lists only the tests that crash now or did so before.
fn describe_all(all: &[Replayed]) -> String {
    let mut table = Table::new(["test", "before", "now", "in"]);
    let (mut still, mut new, mut mended) = (0, 0, 0);
    for Replayed { test, kind, recorded_kind, frames, .. } in all {
        match (recorded_kind, kind) {
            (Some(_), Some(_)) => still += 1,
            (None, Some(_)) => new += 1,
            (Some(_), None) => mended += 1,
            (None, None) => continue,
        }
        let place = frames.first().map(ToString::to_string).unwrap_or_default();
        table.row([
            test,
            &recorded_kind.as_deref().unwrap_or("-"),
            &kind.as_deref().unwrap_or("exits"),
            &place,
        ]);
    }
    match still + new + mended {
        0 => format!("The program exits on all {} tests.", all.len()),
        _ => format!(
            "{table}\n{} tests. Still crashing: {still}. Newly crashing: {new}. Mended: {mended}.",
            all.len()
        ),
    }
}
