//! The interface that the reader of each format implements, and the building blocks that readers share.

pub(crate) mod chain;
pub(crate) mod lines;
pub(crate) mod location;
pub(crate) mod native;
pub(crate) mod signals;
pub(crate) mod stack;
pub(crate) mod thread_stacks;
pub(crate) mod values;

use crate::Trace;

/// Parses a trace that starts at `lines[0]`, or returns `None` if that line is not a frame or a heading of its format.
///
/// `lines` runs to the end of the text, or of the trace that it is embedded in, and is never empty. `before` has the
/// earlier lines that no reader has consumed, which usually include the exception's type and message. Log prefixes and
/// blank lines have been removed from both.
///
/// A reader is called for almost every line, so it must:
///
/// - reject `lines[0]` cheaply, before it looks at any other line;
/// - limit every search forwards or backwards, with the constants in [`lines`];
/// - copy text with [`crate::text::field`] and add frames with [`stack::push_frame`], which enforce the size limits;
/// - list frames innermost first, and never panic.
pub(crate) type Reader = fn(before: &[&str], lines: &[&str]) -> Option<Parsed>;

/// The result of a [`Reader`].
pub(crate) struct Parsed {
    pub(crate) trace: Trace,
    /// How many of the offered lines the trace covers. Scanning continues after them.
    pub(crate) lines: usize,
    /// Some runtimes print one failure several times, in different forms and in a fixed order. This is the form's
    /// position in that order, which lets `scan` merge the repeats. It is 0 for other runtimes.
    pub(crate) form_order: u8,
}

impl Parsed {
    pub(crate) fn new(trace: Trace, lines: usize) -> Parsed {
        Parsed { trace, lines, form_order: 0 }
    }
}
