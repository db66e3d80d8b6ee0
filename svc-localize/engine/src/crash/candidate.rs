//! The lines that may hold a crash's fault, and the hints that point at them.

use inquest_source::Statement;

use crate::Location;

/// A line that may contain the fault, with its parsed statement.
pub(super) struct Candidate<'a> {
    pub(super) location: &'a Location,
    pub(super) statement: Statement<'a>,
}

impl Candidate<'_> {
    pub(super) fn is_at(&self, frame: &Location) -> bool {
        self.location.line == frame.line && self.location.file == frame.file
    }
}

/// One piece of evidence on one line. Its weight is between 0 and 1.
#[derive(Debug, Clone)]
pub(super) struct Hint {
    pub(super) weight: f64,
    pub(super) reason: String,
}

impl Hint {
    /// Replaces a line's hint if the new hint weighs more, and returns whether it did.
    pub(super) fn offer(hint: &mut Option<Hint>, weight: f64, reason: impl FnOnce() -> String) -> bool {
        let is_heavier = hint.as_ref().is_none_or(|hint| hint.weight < weight);
        if is_heavier {
            *hint = Some(Hint { weight, reason: reason() });
        }
        is_heavier
    }
}
