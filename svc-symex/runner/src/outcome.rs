//! What goes into a run and what comes out of it.

use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Input {
    /// The arguments after the program's name and the fixed ones. Each ends at its first NUL.
    pub args: Vec<Vec<u8>>,
    pub stdin: Vec<u8>,
    /// The contents of the file `A` in the working folder.
    pub file: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    Exited(i32),
    Crashed(Crash),
    TimedOut,
    /// Ended by a signal that is no fault of the code, such as one for a limit on memory or output.
    Killed(i32),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Crash {
    pub kind: CrashKind,
    /// The frames of instrumented code, innermost first, with inlined ones.
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum CrashKind {
    Segv,
    Fpe,
    /// A call of `abort`, which is also how a failed assertion ends.
    Abort,
    Bus,
    /// An illegal instruction or a trap.
    Ill,
    StackOverflow,
    /// AddressSanitizer's name for the error, such as `heap-buffer-overflow`.
    Sanitizer(String),
}

impl fmt::Display for CrashKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Segv => "SIGSEGV",
            Self::Fpe => "SIGFPE",
            Self::Abort => "SIGABRT",
            Self::Bus => "SIGBUS",
            Self::Ill => "SIGILL",
            Self::StackOverflow => "stack-overflow",
            Self::Sanitizer(name) => name,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: String,
    pub file: String,
    /// Zero where optimisation left the instruction without a line.
    pub line: u32,
}

/// A run with the last bytes of its output.
#[derive(Clone, Debug)]
pub struct Replay {
    pub outcome: Outcome,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}
