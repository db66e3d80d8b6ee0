//! Runs of tests on any executable, in the sandbox.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use inquest_sandbox::{Command, Exit, Limit, Limits};
use inquest_stacktrace::Trace;
use inquest_symex::{Executable, with_repository_paths};
use inquest_symex_engine::folder::Stored;
use inquest_symex_engine::{self as engine, HANG, trace_of_hang};
use inquest_symex_runner::{Input, Outcome, Program, Runner, RunnerConfig};

const MAX_OUTPUT_BYTES: usize = 64 << 10;
/// How long a run that hangs is run again, to see where.
const LOCATING_TIME: Duration = Duration::from_secs(1);
const LOADER_FAILURE: i32 = 127;

/// An executable, and what its runs need.
pub(crate) struct Subject {
    pub(crate) path: PathBuf,
    pub(crate) readable: Vec<PathBuf>,
    /// What a plain file is run with. A test has all of its arguments.
    pub(crate) fixed_args: Vec<Vec<u8>>,
    /// Keeps a built executable from being removed.
    pub(crate) _built: Option<Executable>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Exited(i32),
    /// Also a hang. The frames are there if the binary can give them.
    Crashed(Trace),
    /// It was ended for another cause, such as its use of memory.
    Stopped(Exit),
}

pub(crate) struct Run {
    pub(crate) ending: Ending,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
}

/// Runs one input after another.
pub(crate) type Runs<'a> = Box<dyn FnMut(&Input) -> Result<Run> + 'a>;

impl Subject {
    /// The name that the program sees as its own: the file's if a shell takes that as it is.
    pub(crate) fn name(&self) -> &str {
        let is_safe = |name: &&str| {
            name.starts_with(|it: char| it.is_ascii_alphanumeric())
                && name.chars().all(|it| it.is_ascii_alphanumeric() || "-_.+".contains(it))
        };
        self.path.file_name().and_then(OsStr::to_str).filter(is_safe).unwrap_or("program")
    }

    pub(crate) fn input_of(&self, stored: &Stored) -> Input {
        stored.whole_input(&self.fixed_args)
    }

    /// Uses the binary's instrumentation for stacks, if it has any.
    pub(crate) fn runs<'a>(&'a self, timeout: Duration, cancel: &'a AtomicBool) -> Result<Runs<'a>> {
        // If it is no executable at all, starting it says so.
        let Ok(program) = Program::load(&self.path) else {
            return Ok(Box::new(move |input| Ok(self.run_plain(input, timeout, cancel)?.0)));
        };
        let config = RunnerConfig { timeout, readable: self.readable.clone(), ..RunnerConfig::default() };
        let mut runner = Runner::start(Arc::new(program), config)?;
        Ok(Box::new(move |input| {
            ensure!(!cancel.load(Ordering::Relaxed), "interrupted");
            let run = runner.replay(input)?;
            let ending = match (engine::Outcome::of(&run.outcome), run.outcome) {
                (_, Outcome::Killed(signal)) => Ending::Stopped(Exit::Signal(signal)),
                (engine::Outcome::Exited(code), _) => Ending::Exited(code),
                (engine::Outcome::Crashed(trace), _) => Ending::Crashed(with_repository_paths(&trace)),
                (engine::Outcome::TimedOut, _) => {
                    runner.set_timeout(timeout.min(LOCATING_TIME));
                    let (_, frames) = runner.run_locating_hang(input)?;
                    runner.set_timeout(timeout);
                    Ending::Crashed(with_repository_paths(&trace_of_hang(&frames)))
                }
            };
            Ok(Run { ending, stdout: run.stdout, stderr: run.stderr })
        }))
    }

    /// Runs the binary as a user would, so that it shows a stack only if a sanitizer prints one. Also says
    /// whether the output is whole.
    pub(crate) fn run_plain(
        &self,
        input: &Input,
        timeout: Duration,
        cancel: &AtomicBool,
    ) -> Result<(Run, bool)> {
        let private = tempfile::tempdir()?;
        let scratch = private.path().join("work");
        std::fs::create_dir(&scratch)?;
        if let Some(contents) = &input.file {
            std::fs::write(scratch.join("A"), contents)?;
        }
        let mut command = Command::new(std::path::absolute(&self.path)?, &scratch);
        command.arg0(self.name()).args(input.args.iter().map(|arg| OsStr::from_bytes(arg)));
        command.env("ASAN_OPTIONS", "detect_leaks=0");
        command.limits(Limits {
            wall_time: Some(timeout),
            output_bytes: MAX_OUTPUT_BYTES,
            ..Limits::default()
        });
        for folder in &self.readable {
            command.read_only(folder);
        }
        let output = command.run_cancellable(&input.stdin, cancel)?;
        inquest_sandbox::empty_folder(&scratch)?;
        let report = inquest_stacktrace::parse(&String::from_utf8_lossy(&output.stderr)).ok();
        let ending = match (output.exit, report.filter(|_| !output.exit.success())) {
            (Exit::Cancelled, _) => bail!("interrupted"),
            (Exit::Exceeded(Limit::WallTime), _) => Ending::of_kind(HANG),
            (Exit::Exceeded(_), _) => Ending::Stopped(output.exit),
            (_, Some(report)) => Ending::Crashed(report),
            (Exit::Code(LOADER_FAILURE), None) if is_loader_error(&output.stderr) => {
                let cause = String::from_utf8_lossy(&output.stderr);
                bail!("{}; name the library's folder with --read-only", cause.trim())
            }
            (Exit::Code(code), None) => Ending::Exited(code),
            (Exit::Signal(signal), None) => {
                crash_signal(signal).map_or(Ending::Stopped(output.exit), Ending::of_kind)
            }
        };
        Ok((Run { ending, stdout: output.stdout, stderr: output.stderr }, !output.truncated))
    }
}

/// A program that never started must not pass for one that no longer crashes.
fn is_loader_error(stderr: &[u8]) -> bool {
    String::from_utf8_lossy(stderr).contains("error while loading shared libraries")
}

impl Ending {
    fn of_kind(kind: &str) -> Self {
        Self::Crashed(Trace { kind: kind.to_owned(), ..Trace::default() })
    }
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
