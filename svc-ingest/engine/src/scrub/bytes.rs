//! Small, bounded searches in bytes, which all of the scrubber's readers share.

pub(super) fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

pub(super) fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

/// Counts the leading bytes that pass the test, up to `limit`.
pub(super) fn span(text: &[u8], limit: usize, test: impl Fn(u8) -> bool) -> usize {
    let text = &text[..text.len().min(limit)];
    text.iter().position(|byte| !test(*byte)).unwrap_or(text.len())
}

/// Returns the trailing bytes that pass the test, up to `limit`.
pub(super) fn tail(text: &[u8], limit: usize, test: impl Fn(u8) -> bool) -> &[u8] {
    &text[text.len() - text.iter().rev().take(limit).take_while(|byte| test(**byte)).count()..]
}

pub(super) fn ends_with_any_case(text: &[u8], end: &str) -> bool {
    text.len() >= end.len() && text[text.len() - end.len()..].eq_ignore_ascii_case(end.as_bytes())
}

pub(super) fn is_one_of(text: &[u8], names: &[&str]) -> bool {
    names.iter().any(|name| text.eq_ignore_ascii_case(name.as_bytes()))
}

/// Returns the position after skipping up to `limit` bytes from `at` that pass the test.
pub(super) fn skip(text: &[u8], at: usize, limit: usize, test: impl Fn(u8) -> bool) -> usize {
    at + span(&text[at..], limit, test)
}

/// Returns the text up to the end of the line that contains `at`, but no more than `limit` bytes past `at`.
pub(super) fn to_line_end(text: &[u8], at: usize, limit: usize) -> &[u8] {
    let text = &text[..text.len().min(at.saturating_add(limit))];
    &text[..memchr::memchr2(b'\n', b'\r', &text[at..]).map_or(text.len(), |length| at + length)]
}
