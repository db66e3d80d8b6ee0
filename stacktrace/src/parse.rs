//! The entry points, which turn a text into traces.

use crate::preprocess::{normalize, prefix};
use crate::{MAX_TEXT_BYTES, ParseError, Trace, formats, scan};

/// Returns the first trace in a text that has a stack and is not a warning. If there is none, returns the first trace.
pub fn parse(text: &str) -> Result<Trace, ParseError> {
    let mut traces = parse_all(text)?;
    let first = traces.iter().position(|trace| !trace.frames.is_empty() && !scan::is_warning(trace));
    Ok(traces.swap_remove(first.unwrap_or(0)))
}

/// Returns every trace in a text, in order. On success there is at least one. A trace has no frames only if its runtime
/// printed none, as after a stack overflow in Rust.
pub fn parse_all(text: &str) -> Result<Vec<Trace>, ParseError> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(ParseError::TooLarge { bytes: text.len() });
    }
    let plain = normalize::normalize_text(text);
    let mut lines: Vec<&str> = plain.lines().collect();
    prefix::strip(&mut lines);
    let translated = formats::ips::translate(&plain, &lines);
    if let Some(text) = &translated {
        lines = text.lines().collect();
    }
    lines.retain(|line| !line.is_empty());
    if lines.is_empty() {
        return Err(ParseError::Empty);
    }
    scan::traces(&lines)
}
