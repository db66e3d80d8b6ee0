//! `inquest replay`: runs one test in the sandbox, and shows how it ended.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use console::style;
use inquest_commitsearch::{MAX_MANIFEST_BYTES, MAX_SNAPSHOT_BYTES, Repository, manifest_at};
use inquest_proto::v1::{Manifest, Sanitizer};
use inquest_sandbox::{Command, Exit, Limits};
use inquest_stacktrace::Frame;
use inquest_symex::{Builder, in_repository};
use inquest_symex_engine::folder;
use inquest_symex_runner::{Input, Outcome, Program, Runner, RunnerConfig};
use serde::Serialize;

use super::explore::{parse_budget, until_interrupted};
use crate::input;
use crate::output::{Output, plain, plain_lines};
use crate::progress::Progress;

const MAX_OUTPUT_BYTES: usize = 16 << 10;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder with args, stdin and files/
    #[arg(value_name = "TESTDIR")]
    test: PathBuf,
    #[command(flatten)]
    program: ProgramArgs,
    /// A run that takes longer is ended
    #[arg(long, default_value = "10s", value_parser = parse_budget, value_name = "TIME")]
    timeout: Duration,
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
        let repository = Repository::open(&self.repo)?;
        let commit = repository.resolve(&self.rev)?;
        let manifest = manifest_at(&repository, commit, given.as_deref())?.filter(|it| !it.build.is_empty());
        let manifest = manifest.with_context(|| {
            format!(
                "{} has no inquest.toml with a build command; give --manifest FILE or --binary FILE",
                self.rev
            )
        })?;
        Ok((repository.snapshot(commit, MAX_SNAPSHOT_BYTES)?.tar_gz, manifest))
    }

    pub(super) fn sanitizer(&self) -> Sanitizer {
        if self.sanitize.is_some() { Sanitizer::Address } else { Sanitizer::Unspecified }
    }
}

#[derive(Default, Serialize)]
struct Replayed {
    /// `exited`, `crashed` or `stopped`.
    outcome: &'static str,
    exit_code: Option<i32>,
    /// The kind of crash, or why the program was stopped.
    kind: Option<String>,
    frames: Vec<Frame>,
    stdout: String,
    stderr: String,
}

impl Replayed {
    fn exited(code: i32) -> Self {
        Self { outcome: "exited", exit_code: Some(code), ..Self::default() }
    }

    fn crashed(kind: String, frames: Vec<Frame>) -> Self {
        Self { outcome: "crashed", kind: Some(kind), frames, ..Self::default() }
    }

    fn stopped(reason: Exit) -> Self {
        Self { outcome: "stopped", kind: Some(reason.to_string()), ..Self::default() }
    }

    fn printing(self, stdout: &[u8], stderr: &[u8]) -> Self {
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        Self { stdout, stderr, ..self }
    }
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let progress = Progress::start();
    let shown = progress.clone();
    let replayed = until_interrupted(move |cancel| replay(&args, cancel, &shown)).await?;
    progress.clear();
    let replayed = replayed?;
    out.show(&replayed, || describe(&replayed))
}

fn replay(args: &Args, cancel: &AtomicBool, progress: &Progress) -> Result<Replayed> {
    let input = folder::read_test(&args.test)?;
    let built;
    let binary = match &args.program.binary {
        Some(binary) => binary,
        None => {
            progress.doing(&format!("building {}", args.program.rev));
            let (snapshot, manifest) = args.program.source()?;
            let cache = tempfile::tempdir()?;
            built = Builder::new(cache.path(), None)
                .build(&snapshot, &manifest, args.program.sanitizer(), cancel)
                .map_err(|failure| anyhow!("{}", format!("{failure}\n{}", failure.log()).trim_end()))?;
            built.path()
        }
    };
    progress.doing("running the test");
    match Program::load(binary) {
        Ok(program) => run_instrumented(program, &input, args.timeout),
        // If it is no executable at all, starting it says so.
        Err(_) => run_plain(binary, &input, args.timeout, cancel),
    }
}

fn run_instrumented(program: Program, input: &Input, timeout: Duration) -> Result<Replayed> {
    let mut runner = Runner::start(Arc::new(program), RunnerConfig { timeout, ..RunnerConfig::default() })?;
    let run = runner.replay(input)?;
    let frame = |frame: inquest_symex_runner::Frame| Frame {
        file: in_repository(&frame.file).unwrap_or(&frame.file).to_owned(),
        line: (frame.line > 0).then_some(frame.line),
        function: frame.function,
        ..Frame::default()
    };
    let replayed = match run.outcome {
        Outcome::Exited(code) => Replayed::exited(code),
        Outcome::Crashed(crash) => {
            Replayed::crashed(crash.kind.to_string(), crash.frames.into_iter().map(frame).collect())
        }
        Outcome::TimedOut => Replayed::stopped(Exit::Exceeded(inquest_sandbox::Limit::WallTime)),
        Outcome::Killed(signal) => Replayed::stopped(Exit::Signal(signal)),
    };
    Ok(replayed.printing(&run.stdout, &run.stderr))
}

/// A binary that inquest-cc did not build shows its stack only if a sanitizer prints it.
fn run_plain(binary: &Path, input: &Input, timeout: Duration, cancel: &AtomicBool) -> Result<Replayed> {
    let private = tempfile::tempdir()?;
    let scratch = private.path().join("work");
    std::fs::create_dir(&scratch)?;
    if let Some(contents) = &input.file {
        std::fs::write(scratch.join("A"), contents)?;
    }
    let mut command = Command::new(std::path::absolute(binary)?, &scratch);
    command.args(input.args.iter().map(|arg| OsStr::from_bytes(arg))).env("ASAN_OPTIONS", "detect_leaks=0");
    command.limits(Limits { wall_time: Some(timeout), output_bytes: MAX_OUTPUT_BYTES, ..Limits::default() });
    let output = command.run_cancellable(&input.stdin, cancel)?;
    inquest_sandbox::empty_folder(&scratch)?;
    let report = inquest_stacktrace::parse(&String::from_utf8_lossy(&output.stderr)).ok();
    let replayed = match (output.exit, report.filter(|_| !output.exit.success())) {
        (Exit::Cancelled, _) => bail!("interrupted"),
        (Exit::Exceeded(_), _) => Replayed::stopped(output.exit),
        (_, Some(report)) => Replayed::crashed(report.kind, report.frames),
        (Exit::Code(code), None) => Replayed::exited(code),
        (Exit::Signal(signal), None) => match crash_signal(signal) {
            Some(name) => Replayed::crashed(name.to_owned(), Vec::new()),
            None => Replayed::stopped(output.exit),
        },
    };
    Ok(replayed.printing(&output.stdout, &output.stderr))
}

fn crash_signal(signal: i32) -> Option<&'static str> {
    Some(match signal {
        libc::SIGILL | libc::SIGTRAP => "SIGILL",
        libc::SIGABRT => "SIGABRT",
        libc::SIGBUS => "SIGBUS",
        libc::SIGFPE => "SIGFPE",
        libc::SIGSEGV => "SIGSEGV",
        _ => return None,
    })
}

fn describe(replayed: &Replayed) -> String {
    let mut text = String::new();
    for (title, stream) in [("Standard output", &replayed.stdout), ("Standard error", &replayed.stderr)] {
        if !stream.trim().is_empty() {
            text += &format!("{}\n{}\n\n", style(title).dim(), plain_lines(stream.trim_end(), "  "));
        }
    }
    let kind = plain(replayed.kind.as_deref().unwrap_or_default());
    text += &match replayed.exit_code {
        Some(code) => format!("The program exited with status {code}; it did not crash.\n"),
        None if replayed.outcome == "stopped" => format!("The program {kind}.\n"),
        None => format!("The program crashed: {}\n", style(kind).red().bold()),
    };
    for (depth, frame) in replayed.frames.iter().enumerate() {
        text += &format!("  #{depth} {}\n", plain(&frame.to_string()));
    }
    text
}
