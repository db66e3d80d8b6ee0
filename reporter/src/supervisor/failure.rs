//! A captured crash or hang.

use std::{fs::File, path::PathBuf};

use inquest_stacktrace::{Format, Trace};

/// A crash or a hang of the program or of one of its descendants.
pub struct Failure {
    pub capture: Capture,
    pub is_hang: bool,
    /// The message that the program printed when it aborted. A dump does not contain it.
    pub message: String,
    /// The executable of the process that failed, if it is known.
    pub executable: Option<PathBuf>,
    /// A temporary file with a full dump.
    pub full_dump: Option<File>,
}

/// The data that was captured for a failure.
pub enum Capture {
    Minidump(Vec<u8>),
    /// The trace that the program printed, or a trace without frames that describes how the program ended.
    Trace(Box<Trace>),
}

/// Returns a trace that has no frames, and whose message explains why.
pub(super) fn without_stack(kind: &str, why: &str) -> Trace {
    Trace {
        format: Format::Other,
        kind: kind.into(),
        message: format!("no stack, since {why}"),
        ..Trace::default()
    }
}
