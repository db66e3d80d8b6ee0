//! The lines that may hold a crash's fault, and the hints that point at them.

use inquest_source::Statement;

use crate::Location;

/// A line that may hold the fault, with what its text says.
pub(super) struct Candidate<'a> {
    pub(super) location: &'a Location,
    pub(super) statement: Statement<'a>,
}

impl Candidate<'_> {
    pub(super) fn is_at(&self, frame: &Location) -> bool {
        self.location.line == frame.line && self.location.file == frame.file
    }
}

/// One kind of context for one line. Its weight is between 0 and 1.
#[derive(Debug, Clone)]
pub(super) struct Hint {
    pub(super) weight: f64,
    pub(super) reason: String,
}

impl Hint {
    /// Keeps the heavier of the line's hint and a new one. Returns whether that is the new one.
    pub(super) fn offer(hint: &mut Option<Hint>, weight: f64, reason: impl FnOnce() -> String) -> bool {
        let is_heavier = hint.as_ref().is_none_or(|hint| hint.weight < weight);
        if is_heavier {
            *hint = Some(Hint { weight, reason: reason() });
        }
        is_heavier
    }
}
