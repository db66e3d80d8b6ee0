//! The trace of a report's text, for each kind of report.

use inquest_stacktrace::{Format, MAX_FIELD_BYTES, ParseError, ReportKind, Trace};

use crate::scrub::cut;

/// A crash needs a stack. Any other kind may be told in words, whose first line is then its message.
pub fn trace_of(text: &str, kind: ReportKind) -> Result<Trace, ParseError> {
    match inquest_stacktrace::parse(text) {
        Err(ParseError::NoTrace) if kind != ReportKind::Crash => {
            Ok(Trace { format: Format::Other, report_kind: kind, message: message(text), ..Trace::default() })
        }
        Ok(trace) if kind != ReportKind::Crash => Ok(Trace { report_kind: kind, ..trace }),
        parsed => parsed,
    }
}

/// The first line that says anything, without colour codes, and with plain blanks.
fn message(text: &str) -> String {
    let mut lines = text.split(['\n', '\r']).map(console::strip_ansi_codes);
    let line = lines.find(|line| line.contains(char::is_alphanumeric)).unwrap_or_default();
    cut(&line.split_whitespace().take(MAX_FIELD_BYTES).collect::<Vec<_>>().join(" "), MAX_FIELD_BYTES)
}
