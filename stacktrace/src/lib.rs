//! Stack traces as text, turned into frames. This crate is internal to Inquest.
//!
//! A text is first made plain (`text`), then freed of log prefixes (`prefix`). Each line is then offered to
//! the readers in `formats`. Every look ahead is bounded, so the time is linear in the text's size.

mod compare;
mod context;
mod corruption;
mod escapes;
mod fault;
mod format;
mod formats;
mod limits;
mod names;
mod packages;
mod paths;
mod prefix;
mod text;
mod threads;
mod trace;
mod wrappers;

pub use compare::{Call, Comparison, Failure, Match, compare, message_pattern};
pub use context::{Context, FrameContext, MAX_CONTEXT_BYTES, Request};
pub use corruption::Corruption;
pub use escapes::unescape;
pub use fault::{FaultKind, HANG};
pub use format::Format;
pub use formats::native::function_name;
pub use names::short_name;
pub use packages::{Ecosystem, Package, PackagePath, is_same_package, name_and_version};
pub use paths::{PathIndex, Resolution, file_name, is_system_header};
pub use text::decode;
pub use threads::{Thread, ThreadState, WaitChain};
pub use trace::{Cause, Evidence, Frame, Module, RelatedStack, ReportKind, Role, Trace, Unwound, Value};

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
        "no stack trace found; Inquest reads those of sanitizers, gdb, Valgrind, Rust, Go, Python, Java, Node, \
         .NET, Ruby and the Linux kernel, and module+offset frames"
    )]
    NoTrace,
}

/// Reads the first trace of a text. A warning that gives only a place yields to a later trace with a stack.
pub fn parse(text: &str) -> Result<Trace, ParseError> {
    let mut traces = parse_all(text)?;
    let first = traces.iter().position(|trace| !is_place_only(trace)).unwrap_or(0);
    Ok(traces.swap_remove(first))
}

/// Reads every trace of a text, in order. There is at least one. Each has a frame, unless it is the only one
/// and its runtime printed none, as when Rust's stack overflows.
pub fn parse_all(text: &str) -> Result<Vec<Trace>, ParseError> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(ParseError::TooLarge { bytes: text.len() });
    }
    let plain = text::make_plain(text);
    let mut lines: Vec<&str> = plain.lines().collect();
    prefix::strip(&mut lines);
    lines.retain(|line| !line.is_empty());
    if lines.is_empty() {
        return Err(ParseError::Empty);
    }

    let mut traces: Vec<Trace> = Vec::new();
    let (mut unread, mut next) = (0, 0);
    while next < lines.len() {
        let Some(mut found) = formats::read(&lines[unread..next], &lines[next..]) else {
            next += 1;
            continue;
        };
        next += found.lines.max(1);
        unread = next;
        if found.trace.frames.is_empty() {
            continue;
        }
        traces
            .pop_if(|last| announces(last, &found.trace) || formats::valgrind::announces(last, &found.trace));
        if traces.len() == MAX_TRACES {
            return Err(ParseError::TooManyTraces);
        }
        found.trace.complete_from_wrappers();
        traces.push(found.trace);
    }
    if traces.is_empty() {
        traces.push(formats::last_words::read(&lines).ok_or(ParseError::NoTrace)?);
    }
    Ok(traces)
}

fn is_place_only(trace: &Trace) -> bool {
    trace.format == Format::Sanitizer
        && matches!(&trace.frames[..], [frame] if frame.function.is_empty() && frame.address.is_none())
}

/// Whether `warning` is UBSan's note about the very line on which `crash` then happens.
fn announces(warning: &Trace, crash: &Trace) -> bool {
    let place = &warning.frames[0];
    let is_there =
        |frame: &Frame| frame.line == place.line && file_name(&frame.file) == file_name(&place.file);
    is_place_only(warning) && !is_place_only(crash) && crash.frames.iter().any(is_there)
}
