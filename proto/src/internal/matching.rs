//! The messages that a comparison of two failures needs.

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
    /// Only the failure with its innermost frames, and the exceptions around it. That suits a message which
    /// carries a trace beside the report's.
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
    /// The target on which a job's tests run as they did in the job, which may have chosen a sanitizer or a driver.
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
