//! Constructors for the outcome of a stage.

use crate::v1::{StageOutcome, stage_outcome::Status};

impl StageOutcome {
    /// The stage did all of its work.
    pub fn succeeded(summary: impl Into<String>) -> Self {
        Self::new(Status::Succeeded, summary.into())
    }

    /// The stage produced only a part of its result.
    pub fn partial(summary: impl Into<String>) -> Self {
        Self::new(Status::Partial, summary.into())
    }

    /// The stage does not apply.
    pub fn skipped(summary: impl Into<String>) -> Self {
        Self::new(Status::Skipped, summary.into())
    }

    /// The stage applies, but has no result.
    pub fn failed(summary: impl Into<String>) -> Self {
        Self::new(Status::Failed, summary.into())
    }

    fn new(status: Status, summary: String) -> Self {
        Self { status: status.into(), summary, detail: String::new() }
    }
}
