//! The failure that the search tries to reproduce: a report whose frames are matched to the repository's files.

mod compare;
mod locate;

use inquest_stacktrace::{Frame, Trace};

/// The markers with which the scrubber and Sentry's SDKs replace the text that they remove.
const SCRUB_MARKERS: [&str; 7] =
    ["[secret]", "[personal]", "[email]", "[ip]", "[card]", "[Filtered]", "/USER"];

/// A report, with its frames matched to the repository's files at one commit.
pub struct TargetFailure {
    pub report: Trace,
    /// The exceptions that passed through the repository's code, from the first in the chain to the last. Never empty.
    exceptions: Vec<Exception>,
    /// The literals in the report's functions, the innermost function's first.
    pub(crate) constants: Vec<String>,
    /// The attributes that the innermost line names. In a message, such a name identifies code and is not data.
    pub(crate) attributes: Vec<String>,
}

struct Exception {
    /// The stack's index: 0 for the report's main stack, and 1 or more for its related stacks.
    stack: usize,
    trace: Trace,
    /// For each frame of `trace`, that frame with the repository's path and line, if it is in production code.
    own: Vec<Option<Frame>>,
}

/// A frame of the report.
#[derive(Clone, Copy)]
pub struct ReportFrame<'a> {
    pub reported: &'a Frame,
    /// The frame with the repository's path and line, if it is in production code. The line is `None` if it was not
    /// found in the file.
    pub own: Option<&'a Frame>,
    /// The frame's stack index and depth, which identify it in the report's context.
    pub position: (usize, usize),
    /// Whether the frame belongs to the last exception of the chain.
    pub is_last: bool,
}

impl TargetFailure {
    /// Every frame of the exceptions that passed through the repository's code: last exception first, and innermost
    /// frame first.
    pub fn frames(&self) -> impl Iterator<Item = ReportFrame<'_>> {
        self.exceptions.iter().rev().enumerate().flat_map(|(age, exception)| {
            exception.trace.frames.iter().zip(&exception.own).enumerate().map(
                move |(depth, (reported, own))| ReportFrame {
                    reported,
                    own: own.as_ref(),
                    position: (exception.stack, depth),
                    is_last: age == 0,
                },
            )
        })
    }

    /// The [frames](Self::frames) that are in production code, which is the repository's code apart from its tests.
    pub fn production_frames(&self) -> impl Iterator<Item = (&Frame, ReportFrame<'_>)> {
        self.frames().filter_map(|frame| Some((frame.own?, frame)))
    }

    /// The last exception that passed through the repository's code.
    pub fn exception(&self) -> &Trace {
        &self.last().trace
    }

    /// The outermost frame in the repository, which is the function that the application called.
    pub fn entry(&self) -> &Frame {
        self.last().own.iter().flatten().next_back().expect("every stored exception has a production frame")
    }

    fn last(&self) -> &Exception {
        self.exceptions.last().expect("there is at least one exception")
    }
}

/// Whether part of a report's text was removed before the report was stored.
pub fn is_scrubbed(text: &str) -> bool {
    SCRUB_MARKERS.iter().any(|mark| text.contains(mark))
}
