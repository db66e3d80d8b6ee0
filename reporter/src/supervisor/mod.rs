//! Runs a program as if nothing stood between it and its caller, and captures its failures.
//!
//! The program and its descendants are traced (`tracer`), so a crash is dumped before it ends the process.
//! Standard error passes through a relay (`stderr`), which keeps the end of it for a trace that a runtime
//! prints. Signals that are sent to this process go on to the program (`signals`).

mod hang;
mod process;
mod signals;
mod stderr;
mod system;
mod tracer;

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Write},
    os::{fd::AsFd, unix::process::ExitStatusExt},
    path::PathBuf,
    process::ExitStatus,
    time::{Duration, Instant},
};

use inquest_native::{Reason, Stopped};
use inquest_stacktrace::{Format, Trace, parse_all};
pub use signals::exit_as;
use stderr::Relay;
use system::{Launch, Pid};
use tracer::{Event, Tracer};

/// The status of a program that ran out of time, as `timeout` has it.
const TIMED_OUT: i32 = 124;
/// The status with which a shell or a runtime ends after Ctrl-C.
const INTERRUPTED: i32 = 130;
/// A trace that was printed longer before an abort is of an error that the program survived.
const LAST_WORDS: Duration = Duration::from_secs(5);

/// A program to run, and how to watch it.
pub struct Supervised {
    pub command: Vec<OsString>,
    pub timeout: Option<Duration>,
    pub traces: bool,
    pub reads_stderr: bool,
    /// Whether the program's standard output goes to standard error.
    pub diverts_stdout: bool,
    /// The size of a full dump, if one may be asked for.
    pub full_dump_bytes: Option<u32>,
}

/// A crash or a hang of the program or of one of its descendants.
pub struct Failure {
    pub account: Account,
    pub is_hang: bool,
    /// What a program said as it aborted, which its dump does not tell.
    pub message: String,
    /// The executable of the process that failed, where that is known.
    pub executable: Option<PathBuf>,
    /// A temporary file.
    pub full_dump: Option<File>,
}

/// What was captured of a failure.
pub enum Account {
    Minidump(Vec<u8>),
    /// What the program printed or, without a stack, what is known of its end.
    Trace(Box<Trace>),
}

struct Supervisor<'a> {
    settings: &'a Supervised,
    tracer: Tracer,
    relay: Option<Relay>,
    report: &'a mut dyn FnMut(Failure),
}

impl Supervised {
    /// Runs the program to its end. An error means that it did not start. The calling thread becomes the tracer,
    /// and must end afterwards, which frees the processes that the program has left running.
    pub fn run(&self, report: &mut dyn FnMut(Failure)) -> io::Result<ExitStatus> {
        let relay = self.reads_stderr.then(Relay::open).transpose()?;
        let (relay, program_stderr) = relay.unzip();
        let own_stderr = io::stderr();
        let stderr = program_stderr.as_ref().map(AsFd::as_fd);
        let stdout = match () {
            () if self.diverts_stdout => stderr.or(Some(own_stderr.as_fd())),
            () => stderr.filter(|_| stderr::shares_file_with_stdout()),
        };
        let environment = self.timeout.map(|_| hang::environment()).unwrap_or_default();
        let launch = Launch { command: &self.command, environment, stdout, stderr };
        let tracer = Tracer::start(&launch, self.traces)?;
        drop(program_stderr);

        let mut supervisor = Supervisor { settings: self, tracer, relay, report };
        let ended = supervisor.watch();
        signals::stop_forwarding();
        supervisor.relay.into_iter().for_each(Relay::close);
        ended
    }
}

impl Supervisor<'_> {
    fn watch(&mut self) -> io::Result<ExitStatus> {
        let deadline = self.settings.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut has_crashed = false;
        loop {
            match self.tracer.next(deadline)? {
                Some(Event::Crashed { process, reason }) => {
                    has_crashed |= process == self.tracer.main();
                    self.crashed(process, reason);
                }
                Some(Event::Ended { process, status }) if process == self.tracer.main() => {
                    if !has_crashed {
                        self.ended(status);
                    }
                    return Ok(status);
                }
                Some(Event::Ended { .. }) => {}
                None => {
                    self.hung();
                    return Ok(ExitStatus::from_raw(TIMED_OUT << 8));
                }
            }
        }
    }

    fn crashed(&mut self, process: Pid, reason: Reason) {
        let Reason::Signal { number, code, .. } = reason else { return };
        let stopped = self.tracer.stop(process, reason);
        let mut failure = self.failure(process, stopped, signals::name(number).unwrap_or_default());
        // A runtime that ends itself has said why, in terms of the program's own language.
        let was_raised = code <= 0;
        let tells_more = |trace: &Trace| trace.frames.len() > 1 || trace.format == Format::Node;
        let said = self.said(LAST_WORDS);
        if let Some(trace) = last_trace(&said).filter(|trace| was_raised && tells_more(trace)) {
            failure.account = Account::Trace(Box::new(trace));
        } else if number == libc::SIGABRT {
            failure.message = abort_message(&said).unwrap_or_default();
        }
        (self.report)(failure);
    }

    fn ended(&mut self, status: ExitStatus) {
        let signal = status.signal().and_then(signals::name);
        let has_failed =
            signal.is_some() || status.code().is_some_and(|code| code != 0 && code != INTERRUPTED);
        // A sanitizer may let the program go on, and succeed.
        let printed = last_trace(&self.said(Duration::MAX))
            .filter(|trace| has_failed || trace.format == Format::Sanitizer);
        let trace = printed.or_else(|| Some(without_stack(signal?, &self.tracer.why_untraced())));
        if let Some(trace) = trace {
            let account = Account::Trace(Box::new(trace));
            (self.report)(Failure {
                account,
                is_hang: false,
                message: String::new(),
                executable: None,
                full_dump: None,
            });
        }
    }

    /// Standard error since this was last asked, from no longer ago than `age`.
    fn said(&self, age: Duration) -> String {
        self.relay.as_ref().map(|relay| relay.take_text(age)).unwrap_or_default()
    }

    fn failure(&self, process: Pid, stopped: io::Result<Stopped>, kind: &str) -> Failure {
        let full_dump = |(stopped, bytes): (&Stopped, u32)| {
            let mut file = tempfile::tempfile().ok()?;
            file.write_all(&stopped.full_minidump(bytes)).ok().map(|()| file)
        };
        Failure {
            full_dump: stopped.as_ref().ok().zip(self.settings.full_dump_bytes).and_then(full_dump),
            account: match stopped {
                Ok(stopped) => Account::Minidump(stopped.minidump()),
                Err(error) => {
                    Account::Trace(Box::new(without_stack(kind, &format!("ptrace failed: {error}"))))
                }
            },
            is_hang: false,
            message: String::new(),
            executable: process::executable(process),
        }
    }
}

fn last_trace(text: &str) -> Option<Trace> {
    // A stack without an error is only a remark, such as where a thread was started.
    parse_all(text).ok()?.into_iter().max_by_key(|trace| !trace.kind.is_empty() || !trace.message.is_empty())
}

/// The last failed assertion or uncaught C++ exception.
fn abort_message(text: &str) -> Option<String> {
    let starts = ["Assertion `", "Assertion failed", "terminate called ", "terminating due to uncaught"];
    let words = &text[starts.iter().filter_map(|start| text.rfind(start)).max()?..];
    let mut lines = words.lines().map(str::trim);
    let first = lines.next()?;
    Some(match lines.next().and_then(|line| line.strip_prefix("what():")) {
        Some(what) => format!("{first}: {}", what.trim()),
        None => first.to_owned(),
    })
}

fn without_stack(kind: &str, why: &str) -> Trace {
    Trace {
        format: Format::Other,
        kind: kind.into(),
        message: format!("no stack, since {why}"),
        ..Trace::default()
    }
}
