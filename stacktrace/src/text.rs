//! String helpers for the whole crate.

use regex::Regex;

use crate::{MAX_FIELD_BYTES, MAX_LINE_BYTES};

/// Compiles one of this crate's own regular expressions.
pub(crate) fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the crate's patterns are valid")
}

/// Trims a name, a path or a message, and truncates it to [`MAX_FIELD_BYTES`].
pub(crate) fn field(text: &str) -> String {
    let text = text.trim();
    text[..text.floor_char_boundary(MAX_FIELD_BYTES)].to_owned()
}

/// Returns a line's leading whitespace.
pub(crate) fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

/// Appends a line unless it is blank. A line longer than [`MAX_LINE_BYTES`] loses its middle.
pub(crate) fn push_line(plain: &mut String, line: &str) {
    let line = line.trim_end();
    if line.len() > MAX_LINE_BYTES {
        plain.push_str(&line[..line.floor_char_boundary(MAX_LINE_BYTES / 2)]);
        plain.push_str(&line[line.ceil_char_boundary(line.len() - MAX_LINE_BYTES / 2)..]);
    } else {
        plain.push_str(line);
    }
    if !line.is_empty() {
        plain.push('\n');
    }
}
