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

pub(crate) type Reader = fn(before: &[&str], lines: &[&str]) -> Option<Parsed>;

/// A trace, and how many of the offered lines it covers.
pub(crate) struct Parsed {
    pub(crate) trace: Trace,
    pub(crate) lines: usize,
    /// Some runtimes tell of one failure several times, in different forms and in a fixed order. This is the
    /// form's place in that order.
    pub(crate) form_order: u8,
}

impl Parsed {
    pub(crate) fn new(trace: Trace, lines: usize) -> Parsed {
        Parsed { trace, lines, form_order: 0 }
    }
}
