//! Compares a test's failure with the reported failure.

use inquest_stacktrace::{Call, Comparison, Failure, Format, Frame, Match, Trace, compare};

use super::{Exception, TargetFailure};
use crate::{Dialect, message};

impl TargetFailure {
    /// Compares a test's failure with the report. Also returns the message to compare with the reported message.
    pub fn compare(
        &self,
        found: &Trace,
        dialect: &dyn Dialect,
        is_type: &dyn Fn(&str) -> bool,
    ) -> (Comparison, String) {
        let is_own = |frame: &Frame| !dialect.is_test(&frame.file);
        let mut chain: Vec<Trace> = found.exceptions().map(|(_, trace)| trace).collect();
        chain.retain(|trace| trace.frames.iter().any(is_own));
        let failure = |trace: &Trace| Failure::new(trace, |_, frame| is_own(frame).then(|| Call::at(frame)));
        let Some((last, earlier)) = chain.split_last() else {
            return (Comparison::unrelated(describe(found)), String::new());
        };
        let (expected, failed) = (self.last().failure(), failure(last));
        let mut comparison = compare(&expected, &failed);
        if comparison.level == Match::Same {
            let entry = Call::at(self.entry());
            let is_entry = |call: &Call| (&call.function, &call.file) == (&entry.function, &entry.file);
            // A test need not raise an exception that the application caught itself. Only Python shows this, because
            // its stacks end where the exception was caught.
            let cause = self.exceptions[..self.exceptions.len() - 1]
                .iter()
                .find(|it| it.trace.format != Format::Python || it.own.last().is_some_and(Option::is_some));
            let lacks =
                |cause: &Failure| !earlier.iter().any(|it| compare(cause, &failure(it)).level == Match::Same);
            comparison = if !failed.calls.iter().any(is_entry) {
                // Almost anything can be raised by calling an inner function with a wrong value.
                Comparison::similar(format!("{failed}, without a call of {}", self.entry().function))
            } else if expected.has_fixed_location()
                && !message::are_compatible(&self.exception().message, &last.message, is_type)
            {
                Comparison::similar(format!("{}, with another message", describe(last)))
            } else if let Some(cause) = cause.map(Exception::failure).filter(lacks) {
                Comparison::similar(format!("{failed}, but not after {cause}"))
            } else {
                Comparison::SAME
            };
        }
        // The message of a stack overflow depends on where the stack ran out, so it is treated as matching.
        let message = if expected.has_fixed_location() { &last.message } else { &self.exception().message };
        (comparison, message.clone())
    }
}

impl Exception {
    fn failure(&self) -> Failure {
        Failure::new(&self.trace, |depth, _| self.own[depth].as_ref().map(Call::at))
    }
}

/// Describes an exception by its type, innermost frame and message.
fn describe(trace: &Trace) -> String {
    let place = trace.frames.first().map(|frame| format!(" in {frame}")).unwrap_or_default();
    let message = trace.message.lines().next().map(|line| format!(": {line}")).unwrap_or_default();
    format!("{}{place}{message}", trace.kind)
}
