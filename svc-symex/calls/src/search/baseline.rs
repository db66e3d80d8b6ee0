//! The outcome of a test at the baseline: a revision that does not have the bug.

/// What a test does at a revision that lacks the bug. Wrong arguments raise an exception at every revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    FailsAlike,
    FailsOtherwise,
    /// It passes, or there is no such revision to try.
    Passes,
}
