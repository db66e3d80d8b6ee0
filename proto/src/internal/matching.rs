//! Conversions and helpers for the messages that are used to compare two failures.

use inquest_stacktrace as parsed;

use crate::v1::{CheckResult, GenerateResult, Match, Target, Trace, related_stack};

impl From<parsed::Match> for Match {
    fn from(level: parsed::Match) -> Self {
        match level {
            parsed::Match::Same => Self::Same,
            parsed::Match::Similar => Self::Similar,
            parsed::Match::Unrelated => Self::Unrelated,
        }
    }
}

impl Trace {
    /// Keeps only the failure, its innermost frames and the related exceptions. This makes the trace small enough for a
    /// message that also carries the report's trace.
    pub fn abridged(self) -> Self {
        const MAX_FRAMES: usize = 64;
        let Self { format, report_kind, kind, message, mut frames, mut related, .. } = self;
        frames.truncate(MAX_FRAMES);
        let has_handled = format == parsed::Format::Python.name();
        related.retain(|stack| has_handled || stack.role() == related_stack::Role::Wrapper);
        Self { format, report_kind, kind, message, frames, related, ..Self::default() }
    }
}

impl Target {
    /// Adds the sanitizer and the driver that a generation job chose, so that its tests run as they did in that job.
    #[must_use]
    pub fn for_tests(self, tests: Option<&GenerateResult>) -> Self {
        let sanitizer = tests.map_or(0, |tests| tests.sanitizer).max(self.sanitizer);
        Self { sanitizer, driver: tests.and_then(|tests| tests.driver.clone()).or(self.driver), ..self }
    }
}

impl CheckResult {
    /// The most stack traces that one round carries.
    pub const MAX_TRACES: usize = 8;
}
