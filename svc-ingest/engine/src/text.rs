//! Parses the traces in a report's text.

use inquest_stacktrace::{Format, MAX_FIELD_BYTES, ParseError, ReportKind, Trace, parse, parse_all};

use crate::scrub::truncate;

/// Returns the failures in a text, of which there is at least one. They are in the text's order, except that a trace
/// with a stack goes before a warning that has only a location.
///
/// A crash needs a stack. Any other kind of report may be plain text, whose first line becomes the message.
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

/// Returns the first line that has a letter or digit, without colour codes and with normalised whitespace.
fn message(text: &str) -> String {
    let mut lines = text.split(['\n', '\r']).map(console::strip_ansi_codes);
    let line = lines.find(|line| line.contains(char::is_alphanumeric)).unwrap_or_default();
    truncate(&line.split_whitespace().take(MAX_FIELD_BYTES).collect::<Vec<_>>().join(" "), MAX_FIELD_BYTES)
}
