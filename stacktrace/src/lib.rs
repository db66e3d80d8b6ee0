//! Stack traces as text, turned into frames. This crate is internal to Inquest.
//!
//! A text is first made plain (`text`), then freed of log prefixes (`prefix`). Each line is then offered to
//! the readers in `formats`, and `scan` chooses among their readings. Every look ahead is bounded, so the time
//! is linear in the text's size.

mod compare;
mod context;
mod corruption;
mod escapes;
mod exceptions;
mod fault;
mod format;
mod formats;
mod joined;
mod limits;
mod names;
mod packages;
mod paths;
mod prefix;
mod print;
mod scan;
mod text;
mod threads;
mod trace;
mod variables;
mod wrappers;

pub use compare::{Call, Comparison, Failure, Match, compare, message_pattern};
pub use context::{Context, FrameContext, MAX_CONTEXT_BYTES, Request};
pub use corruption::Corruption;
pub use escapes::unescape;
pub use fault::{FaultKind, HANG};
pub use format::Format;
pub use formats::native::function_name;
pub use names::short_name;
pub use packages::{Ecosystem, Package, PackagePath, is_same_package, jvm_project, name_and_version};
pub use paths::{PathIndex, Resolution, file_name, is_system_header};
pub use print::report_text;
pub use threads::{Thread, ThreadState, WaitChain};
pub use trace::{Cause, Evidence, Frame, Module, RelatedStack, ReportKind, Role, Trace, Unwound, Value};
pub use variables::fill_variables;

/// The longest text that is read.
pub const MAX_TEXT_BYTES: usize = 16 << 20;
/// The most traces that one text may hold.
pub const MAX_TRACES: usize = 10_000;
/// A deeper stack keeps this many of its innermost frames, since an overflowed stack is a valid report.
pub const MAX_FRAMES: usize = 1024;
/// The most related stacks that a trace keeps.
pub const MAX_RELATED: usize = 32;
/// The most other threads that a trace keeps.
pub const MAX_THREADS: usize = 4096;
/// The most modules that a trace keeps.
pub const MAX_MODULES: usize = 1024;
/// The most values that a trace keeps.
pub const MAX_VALUES: usize = 32;
/// A longer line keeps its two ends, where the function and the file are.
pub const MAX_LINE_BYTES: usize = 16 << 10;
/// A longer name, path or message is cut.
pub const MAX_FIELD_BYTES: usize = 1024;

/// Why a text gave no trace.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("the report is empty")]
    Empty,
    #[error("the report has {bytes} bytes; the limit is 16 MiB")]
    TooLarge { bytes: usize },
    #[error("the report holds more than {MAX_TRACES} traces; split it")]
    TooManyTraces,
    #[error(
        "no stack trace found; paste the error with the frames below or above it. Inquest reads the traces of C, C++, \
         Rust, Go, Python, the JVM, JavaScript, .NET, Ruby, PHP, Erlang and Elixir, and those of debuggers, \
         sanitizers, Apple's and Android's crash reports and the Linux kernel"
    )]
    NoTrace,
}

/// Reads the first trace of a text. A warning, or a failure without a stack, yields to a later failure with one.
pub fn parse(text: &str) -> Result<Trace, ParseError> {
    let mut traces = parse_all(text)?;
    let first = traces.iter().position(|trace| !trace.frames.is_empty() && !scan::is_warning(trace));
    Ok(traces.swap_remove(first.unwrap_or(0)))
}

/// Reads every trace of a text, in order. There is at least one. Each has a frame, unless its runtime printed
/// none, as when Rust's stack overflows.
pub fn parse_all(text: &str) -> Result<Vec<Trace>, ParseError> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(ParseError::TooLarge { bytes: text.len() });
    }
    let plain = text::make_plain(text);
    let mut lines: Vec<&str> = plain.lines().collect();
    prefix::strip(&mut lines);
    let translated = formats::ips::translate(&plain, &lines);
    if let Some(text) = &translated {
        lines = text.lines().collect();
    }
    lines.retain(|line| !line.is_empty());
    if lines.is_empty() {
        return Err(ParseError::Empty);
    }
    scan::traces(&lines)
}
