//! The outcome of a test at the baseline: a revision that does not have the bug.

/// How a test ends at the baseline, from worst to best. A test that passes invalid arguments fails at every revision,
/// so it does not show the bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BaselineOutcome {
    FailsSameWay,
    FailsDifferently,
    /// The test passes, or there is no baseline to run it at.
    Passes,
}
