//! The interface for running a program on an input, and the outcome of such a run.

use std::fmt;

use inquest_sandbox::{Exit, Limit};
use inquest_stacktrace::Trace;

use crate::Input;

/// Why an executor could not run the program. A program that fails or hangs is an [`Outcome`], not an error.
pub type ExecutorError = Box<dyn std::error::Error + Send + Sync>;

/// Runs one program on any number of inputs, always in the sandbox.
pub trait Executor {
    fn execute(&mut self, input: &Input) -> Result<Run, ExecutorError>;
}

/// One run of a program.
#[derive(Clone, Debug)]
pub struct Run {
    pub outcome: Outcome,
    /// The end of standard output.
    pub stdout: Vec<u8>,
    /// The end of standard error, unless that is merged into `stdout`.
    pub stderr: Vec<u8>,
    /// Whether the start of the output may be missing.
    pub is_truncated: bool,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The program exited with this status and printed no stack trace.
    Exited(i32),
    /// The program crashed, or ended with an uncaught exception. The trace has frames if they are available.
    Failed(Box<Trace>),
    TimedOut,
    /// The sandbox stopped the program for exceeding a limit other than the time limit.
    OverLimit(Limit),
    /// The program was killed by a signal that does not indicate a bug in its code, such as SIGTERM.
    Killed(i32),
}

impl Outcome {
    /// The trace of a run that failed.
    pub fn failure(&self) -> Option<&Trace> {
        match self {
            Self::Failed(trace) => Some(trace),
            _ => None,
        }
    }

    /// Returns the outcome of a run that exceeded this limit.
    pub fn of_limit(limit: Limit) -> Self {
        match limit {
            Limit::WallTime | Limit::CpuTime => Self::TimedOut,
            _ => Self::OverLimit(limit),
        }
    }
}

impl fmt::Display for Outcome {
    /// Writes a phrase to follow "the program".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => Exit::Code(*code).fmt(f),
            Self::Failed(trace) if trace.kind.is_empty() => f.write_str("failed"),
            Self::Failed(trace) => write!(f, "failed with {}", trace.kind),
            Self::TimedOut => Exit::Exceeded(Limit::WallTime).fmt(f),
            Self::OverLimit(limit) => Exit::Exceeded(*limit).fmt(f),
            Self::Killed(signal) => Exit::Signal(*signal).fmt(f),
        }
    }
}
