//! Searches the lines around a stack, within fixed limits.

/// How many unknown lines may stand between two frames of a stack.
pub(crate) const MAX_GAP_LINES: usize = 12;
/// How many lines a message, or the text between the stacks of a report, may have.
pub(crate) const MAX_MESSAGE_LINES: usize = 200;

/// The last `count` lines.
pub(crate) fn last_lines<'a, 't>(lines: &'a [&'t str], count: usize) -> &'a [&'t str] {
    &lines[lines.len().saturating_sub(count)..]
}

/// What follows `prefix` on the last line that begins with it.
pub(crate) fn value_after<'t>(lines: &[&'t str], prefix: &str) -> Option<&'t str> {
    lines.iter().rev().find_map(|line| line.trim_start().strip_prefix(prefix)).map(str::trim)
}

pub(crate) fn lookup_phrase<T: Copy>(table: &[(&str, T)], text: &str) -> Option<T> {
    table.iter().find(|(phrase, _)| text.contains(phrase)).map(|(_, value)| *value)
}

/// Whether the text is a number in decimal.
pub(crate) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
