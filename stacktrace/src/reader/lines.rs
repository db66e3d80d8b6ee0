//! Searches the lines around a stack, within fixed limits.

/// The maximum number of unrecognized lines between two frames of a stack.
pub(crate) const MAX_GAP_LINES: usize = 12;
/// The maximum number of lines in a message, or between two stacks of a report.
pub(crate) const MAX_MESSAGE_LINES: usize = 200;

/// Returns the last `count` lines.
pub(crate) fn last_lines<'a, 't>(lines: &'a [&'t str], count: usize) -> &'a [&'t str] {
    &lines[lines.len().saturating_sub(count)..]
}

/// Finds the last line that starts with `prefix`, and returns the rest of that line.
pub(crate) fn value_after<'t>(lines: &[&'t str], prefix: &str) -> Option<&'t str> {
    lines.iter().rev().find_map(|line| line.trim_start().strip_prefix(prefix)).map(str::trim)
}

/// Returns the value for the first phrase in `table` that `text` contains.
pub(crate) fn lookup_phrase<T: Copy>(table: &[(&str, T)], text: &str) -> Option<T> {
    table.iter().find(|(phrase, _)| text.contains(phrase)).map(|(_, value)| *value)
}

/// Whether a text is a decimal number.
pub(crate) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
