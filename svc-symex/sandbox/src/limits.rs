//! What a sandbox may use, and how its program ended.

use std::fmt;
use std::time::Duration;

const MIB: u64 = 1 << 20;

/// The limits for all processes in one sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The time from start to end. It is `None` for a fork server.
    pub wall_time: Option<Duration>,
    /// Processor time of each process, rounded up to whole seconds.
    pub cpu_time: Option<Duration>,
    /// Resident memory of all processes. Reserved address space, such as a sanitizer's, does not count.
    pub memory_bytes: u64,
    /// Processes and threads alive at once.
    pub processes: u32,
    /// The size of any one file.
    pub file_bytes: u64,
    /// The size of the scratch directory.
    pub disk_bytes: u64,
    /// How much of the end of each output stream is kept.
    pub output_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            wall_time: Some(Duration::from_secs(60)),
            cpu_time: None,
            memory_bytes: 2048 * MIB,
            processes: 128,
            file_bytes: 256 * MIB,
            disk_bytes: 1024 * MIB,
            output_bytes: MIB as usize,
        }
    }
}

/// One of the [`Limits`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    WallTime,
    CpuTime,
    Memory,
    Processes,
    /// The size of one file or of the scratch directory.
    Disk,
    /// The program printed far more than is kept.
    Output,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::WallTime => "time",
            Self::CpuTime => "processor time",
            Self::Memory => "memory",
            Self::Processes => "processes",
            Self::Disk => "disk space",
            Self::Output => "output",
        })
    }
}

/// How a sandboxed program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    Exceeded(Limit),
    Cancelled,
}

impl Exit {
    pub fn success(self) -> bool {
        self == Self::Code(0)
    }

    pub(crate) fn from_wait_status(status: i32) -> Self {
        if libc::WIFEXITED(status) {
            return Self::Code(libc::WEXITSTATUS(status));
        }
        match libc::WTERMSIG(status) {
            libc::SIGXCPU => Self::Exceeded(Limit::CpuTime),
            libc::SIGXFSZ => Self::Exceeded(Limit::Disk),
            signal => Self::Signal(signal),
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(signal) => write!(f, "was ended by signal {signal}"),
            Self::Exceeded(limit) => write!(f, "exceeded its limit on {limit}"),
            Self::Cancelled => f.write_str("was cancelled"),
        }
    }
}
