//! String helpers for the whole crate.

use regex::Regex;

use crate::{MAX_FIELD_BYTES, MAX_LINE_BYTES};

/// Compiles a pattern that is written in this crate.
pub(crate) fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the crate's patterns are valid")
}

/// Copies a name, path or message, cut to its limit.
pub(crate) fn field(text: &str) -> String {
    let text = text.trim();
    text[..text.floor_char_boundary(MAX_FIELD_BYTES)].to_owned()
}

/// The blanks that begin a line.
pub(crate) fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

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
