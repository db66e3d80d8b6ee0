//! Builds a trace from a chain of exceptions in which each one wraps the next.

use super::stack::{push_exception, push_frame};
use crate::text::{field, indentation};
use crate::{Format, Frame, Role, Trace};

/// One exception of a chain.
#[derive(Default)]
pub(crate) struct ChainLink<'t> {
    pub(crate) kind: &'t str,
    pub(crate) message: &'t str,
    pub(crate) frames: Vec<Frame>,
    /// The indentation of the exception's first frame.
    pub(crate) margin: &'t str,
}

impl<'t> ChainLink<'t> {
    /// Adds a frame. A runtime indents all frames alike, so if the indentation changes after a line of text, the
    /// earlier frames were part of the message and are dropped.
    pub(crate) fn add(&mut self, frame: Frame, line: &'t str, after_text: bool) {
        if self.frames.is_empty() || (after_text && indentation(line) != self.margin) {
            self.frames.clear();
            self.margin = indentation(line);
        }
        push_frame(&mut self.frames, frame);
    }
}

/// Builds the trace of a chain's root cause, with the other exceptions as its wrappers. `chain` is outermost first.
pub(crate) fn trace_of_chain(format: Format, mut chain: Vec<ChainLink>) -> Trace {
    chain.retain(|raised| !raised.frames.is_empty());
    let ChainLink { kind, message, frames, .. } = chain.pop().unwrap_or_default();
    let mut trace = Trace { format, kind: field(kind), message: field(message), frames, ..Trace::default() };
    for wrapper in chain.into_iter().rev() {
        push_exception(&mut trace.related, Role::Wrapper, wrapper.kind, wrapper.message, wrapper.frames);
    }
    trace
}
