//! The trace of a report's text, for each kind of report.

use inquest_stacktrace::{Format, MAX_FIELD_BYTES, ParseError, ReportKind, Trace};

use crate::failure::cut;

/// A crash needs a stack. Any other kind may be told in words, whose first line is then its message.
pub fn trace_of(text: &str, kind: ReportKind) -> Result<Trace, ParseError> {
    match inquest_stacktrace::parse(text) {
        Err(ParseError::NoTrace) if kind != ReportKind::Crash => {
            let first_line = text.trim_start().split(['\n', '\r']).next().unwrap_or_default();
            let message = cut(first_line.trim_end(), MAX_FIELD_BYTES);
            Ok(Trace { format: Format::Other, report_kind: kind, message, ..Trace::default() })
        }
        Ok(trace) if kind != ReportKind::Crash => Ok(Trace { report_kind: kind, ..trace }),
        parsed => parsed,
    }
}
