//! Runs a program transparently, as if its caller had started it directly, and captures its failures.
//!
//! The program and its descendants are traced with ptrace (`tracer`), so a crashing process is dumped before it exits.
//! Standard error passes through a relay (`stderr`), which buffers its tail so that a trace printed by a runtime can be
//! parsed. Signals sent to this process are forwarded to the program (`signals`).

mod config;
mod failure;
mod hang;
mod process;
mod signals;
mod state;
mod stderr;
mod system;
mod tracer;

use std::{
    io,
    os::{fd::AsFd, unix::process::ExitStatusExt},
    process::ExitStatus,
    time::{Duration, Instant},
};

pub use config::Config;
use failure::without_stack;
pub use failure::{Capture, Failure};
use inquest_native::Reason;
use inquest_stacktrace::{Format, Trace, parse_all};
pub use signals::exit_as;
use state::Supervisor;
use stderr::Relay;
use system::{Launch, Pid};
use tracer::{Event, Tracer};

/// The exit status after a timeout. The `timeout` command uses the same status.
const TIMED_OUT: i32 = 124;
/// The exit status of a shell or a runtime after Ctrl-C.
const INTERRUPTED: i32 = 130;
/// A trace that was printed longer than this before a crash belongs to an earlier error, which the program survived.
const MAX_TRACE_AGE: Duration = Duration::from_secs(5);

/// Runs the program until it exits, and passes each failure to `report`. An error means that the program did not
/// start. The calling thread becomes the tracer. It must exit afterwards, which detaches any processes that the
/// program has left running.
pub fn supervise(config: &Config, report: &mut dyn FnMut(Failure)) -> io::Result<ExitStatus> {
    let relay = config.relays_stderr.then(Relay::open).transpose()?;
    let (relay, program_stderr) = relay.unzip();
    let own_stderr = io::stderr();
    let stderr = program_stderr.as_ref().map(AsFd::as_fd);
    let stdout = if config.redirects_stdout {
        stderr.or(Some(own_stderr.as_fd()))
    } else {
        stderr.filter(|_| stderr::shares_file_with_stdout())
    };
    let environment = config.timeout.map(|_| hang::environment()).unwrap_or_default();
    let launch = Launch { command: &config.command, environment, stdout, stderr };
    let tracer = Tracer::start(&launch, config.uses_ptrace)?;
    drop(program_stderr);

    let mut supervisor = Supervisor { config, tracer, relay, report };
    let status = supervisor.watch();
    signals::stop_forwarding();
    supervisor.relay.into_iter().for_each(Relay::close);
    status
}

impl Supervisor<'_> {
    fn watch(&mut self) -> io::Result<ExitStatus> {
        let deadline = self.config.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut has_crashed = false;
        loop {
            match self.tracer.next(deadline)? {
                Some(Event::Crashed { process, reason }) => {
                    has_crashed |= process == self.tracer.main();
                    self.handle_crash(process, reason);
                }
                Some(Event::Ended { process, status }) if process == self.tracer.main() => {
                    if !has_crashed {
                        self.handle_exit(status);
                    }
                    return Ok(status);
                }
                Some(Event::Ended { .. }) => {}
                None => {
                    self.handle_hang();
                    return Ok(ExitStatus::from_raw(TIMED_OUT << 8));
                }
            }
        }
    }

    fn handle_crash(&mut self, process: Pid, reason: Reason) {
        let Reason::Signal { number, code, .. } = reason else { return };
        let stopped = self.tracer.stop(process, reason);
        let mut failure =
            self.capture_failure(process, stopped, signals::crash_name(number).unwrap_or_default());
        // A runtime that raises a fatal signal itself has printed a trace in the program's own language first.
        let was_raised = code <= 0;
        let is_informative = |trace: &Trace| trace.frames.len() > 1 || trace.format == Format::Node;
        let output = self.take_stderr(MAX_TRACE_AGE);
        if let Some(trace) = last_trace(&output).filter(|trace| was_raised && is_informative(trace)) {
            failure.capture = Capture::Trace(Box::new(trace));
        } else if number == libc::SIGABRT {
            failure.message = abort_message(&output).unwrap_or_default();
        }
        (self.report)(failure);
    }

    fn handle_exit(&mut self, status: ExitStatus) {
        let signal = status.signal().and_then(signals::crash_name);
        let has_failed =
            signal.is_some() || status.code().is_some_and(|code| code != 0 && code != INTERRUPTED);
        // A sanitizer may print a report and still let the program exit successfully.
        let printed = last_trace(&self.take_stderr(Duration::MAX))
            .filter(|trace| has_failed || trace.format == Format::Sanitizer);
        let trace = printed.or_else(|| Some(without_stack(signal?, &self.tracer.why_untraced())));
        if let Some(trace) = trace {
            let capture = Capture::Trace(Box::new(trace));
            (self.report)(Failure {
                capture,
                is_hang: false,
                message: String::new(),
                executable: None,
                full_dump: None,
            });
        }
    }
}

/// Returns the last trace in a program's output.
fn last_trace(text: &str) -> Option<Trace> {
    // Prefer a trace with an error. A stack without one is only extra information, such as where a thread started.
    parse_all(text).ok()?.into_iter().max_by_key(|trace| !trace.kind.is_empty() || !trace.message.is_empty())
}

/// Returns the message of the last failed assertion or uncaught C++ exception in a program's output.
fn abort_message(text: &str) -> Option<String> {
    let starts = ["Assertion `", "Assertion failed", "terminate called ", "terminating due to uncaught"];
    let message = &text[starts.iter().filter_map(|start| text.rfind(start)).max()?..];
    let mut lines = message.lines().map(str::trim);
    let first = lines.next()?;
    Some(match lines.next().and_then(|line| line.strip_prefix("what():")) {
        Some(what) => format!("{first}: {}", what.trim()),
        None => first.to_owned(),
    })
}
