//! A report as the repository sees it, and how a run compares with it.

mod compare;
mod locate;

use inquest_stacktrace::{Frame, Trace};

/// What the scrubber and Sentry's SDKs leave in the place of what they remove.
const SCRUB_MARKERS: [&str; 7] =
    ["[secret]", "[personal]", "[email]", "[ip]", "[card]", "[Filtered]", "/USER"];

pub struct Aim {
    pub report: Trace,
    /// The exceptions that passed through the repository, from the first of their chain to the last. There is at least one.
    exceptions: Vec<Exception>,
    /// The literals in the report's functions, the innermost function's first.
    pub(crate) constants: Vec<String>,
    /// The attributes that the innermost line names. In a message they are code, and not data.
    pub(crate) attributes: Vec<String>,
}

struct Exception {
    /// 0 for the report's own stack, and from 1 on for its related ones.
    stack: usize,
    trace: Trace,
    /// For each of its frames, the same frame with the repository's path and line, if it is in the product.
    own: Vec<Option<Frame>>,
}

/// A frame of the report.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub reported: &'a Frame,
    /// The same with the repository's path and line, if it is in the product. A line that is not there is missing.
    pub own: Option<&'a Frame>,
    /// Its stack and its depth, as the report's context counts them.
    pub position: (usize, usize),
    /// Whether it belongs to the exception that came out at the end.
    pub is_last: bool,
}

impl Aim {
    /// Every frame of the exceptions that passed through the repository: the last exception's first, and innermost first.
    pub fn frames(&self) -> impl Iterator<Item = Place<'_>> {
        self.exceptions.iter().rev().enumerate().flat_map(|(age, exception)| {
            exception.trace.frames.iter().zip(&exception.own).enumerate().map(
                move |(depth, (reported, own))| Place {
                    reported,
                    own: own.as_ref(),
                    position: (exception.stack, depth),
                    is_last: age == 0,
                },
            )
        })
    }

    /// Those of the [frames](Self::frames) that are in the product.
    pub fn places(&self) -> impl Iterator<Item = (&Frame, Place<'_>)> {
        self.frames().filter_map(|frame| Some((frame.own?, frame)))
    }

    /// The exception that came out of the repository's code.
    pub fn exception(&self) -> &Trace {
        &self.last().trace
    }

    /// The outermost frame in the repository, where the application's call came in.
    pub fn entry(&self) -> &Frame {
        self.last().own.iter().flatten().next_back().expect("an aim's exceptions have frames of the product")
    }

    fn last(&self) -> &Exception {
        self.exceptions.last().expect("an aim has an exception")
    }
}

/// Whether a part of a text from a report was removed before it was stored.
pub fn is_scrubbed(text: &str) -> bool {
    SCRUB_MARKERS.iter().any(|mark| text.contains(mark))
}
