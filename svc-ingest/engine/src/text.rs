//! The traces of a report's text, for each kind of report.

use inquest_stacktrace::{Format, MAX_FIELD_BYTES, ParseError, ReportKind, Trace, parse, parse_all};

use crate::scrub::truncate;

/// The failures of a text, of which there is at least one. They are in order, but that a warning which gives only a
/// place yields to a trace with a stack.
///
/// A crash needs a stack. Any other kind may be told in words, whose first line is then its message.
pub fn traces_of(text: &str, kind: ReportKind) -> Result<Vec<Trace>, ParseError> {
    let mut traces = match parse_all(text) {
        Err(ParseError::NoTrace) if kind != ReportKind::Crash => {
            vec![Trace { format: Format::Other, message: message(text), ..Trace::default() }]
        }
        traces => traces?,
    };
    if traces.len() > 1 {
        let first = parse(text)?;
        let position = traces.iter().position(|trace| *trace == first).unwrap_or(0);
        traces[..=position].rotate_right(1);
    }
    if kind != ReportKind::Crash {
        traces.iter_mut().for_each(|trace| trace.report_kind = kind);
    }
    Ok(traces)
}

/// The first line that says anything, without colour codes, and with plain blanks.
fn message(text: &str) -> String {
    let mut lines = text.split(['\n', '\r']).map(console::strip_ansi_codes);
    let line = lines.find(|line| line.contains(char::is_alphanumeric)).unwrap_or_default();
    truncate(&line.split_whitespace().take(MAX_FIELD_BYTES).collect::<Vec<_>>().join(" "), MAX_FIELD_BYTES)
}
