//! Parses source locations such as `file:line:column`.

use std::sync::LazyLock;

use regex::Regex;

use crate::Frame;
use crate::text::{field, pattern};

static REMARK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\.[A-Za-z+]+(?::[0-9]+)+([ \t]+[^ \t(<"][^"]*|[ \t]+<[-=<][^"]*)$"#));

/// Removes a remark that a person wrote after a frame's location, such as `<-- here`.
pub(crate) fn without_remark(text: &str) -> &str {
    let has_none = trailing_number(text).is_some() || text.ends_with(')');
    let remark = if has_none { None } else { REMARK.captures(text).and_then(|found| found.get(1)) };
    remark.map_or(text, |remark| &text[..remark.start()])
}

/// Splits `text:12` into the text and the number.
pub(crate) fn trailing_number(text: &str) -> Option<(&str, u32)> {
    let (head, number) = text.rsplit_once(':')?;
    Some((head, number.parse().ok()?))
}

/// Sets a frame's location from `file:line:column`. Both numbers are optional.
pub(crate) fn set_location(frame: &mut Frame, location: &str) {
    let mut file = location.trim();
    for _ in ["column", "line"] {
        if let Some((head, number)) = trailing_number(file) {
            (file, frame.column, frame.line) = (head, frame.line, Some(number));
        }
    }
    if !matches!(file, "<null>" | "??") {
        frame.file = field(file);
    }
    frame.line = frame.line.filter(|line| *line > 0);
}

/// Removes a log prefix from before a path. The prefix ends in a colon, a bracket or a bar.
pub(crate) fn without_log_prefix(path: &str) -> &str {
    [": ", "] ", "| "].iter().fold(path, |path, end| path.rsplit(end).next().unwrap_or(path))
}
