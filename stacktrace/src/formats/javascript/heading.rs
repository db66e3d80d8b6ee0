//! Parses the line that names a JavaScript error and its message.

use std::sync::LazyLock;

use regex::Regex;

use crate::reader::chain::ChainLink;
use crate::text::pattern;

/// Matches an error's class, the code that Node may add, and the message.
static HEADING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:^|[ \t\[']|: \x22)((?:[A-Z][A-Za-z0-9_$]*)?(?:Error|Exception))(?: \[[A-Za-z_0-9]+\])?(?:: ?(.*))?$",
    )
});

/// Finds the line that names the error, above a message of any number of lines.
pub(super) fn heading_before<'t>(before: &[&'t str]) -> Option<ChainLink<'t>> {
    before.iter().rev().find_map(|line| parse_heading(line)).or_else(|| any_class(before.last()?))
}

pub(super) fn parse_heading(line: &str) -> Option<ChainLink<'_>> {
    let found = HEADING.captures(line)?;
    let message = found.get(2).map_or("", |message| message.as_str());
    Some(ChainLink { kind: found.get(1)?.as_str(), message, ..ChainLink::default() })
}

/// Reads `Class: message` for a class whose name does not end in `Error` or `Exception`.
pub(super) fn any_class(line: &str) -> Option<ChainLink<'_>> {
    let (kind, message) = line.trim_start().split_once(": ")?;
    let is_class = kind.starts_with(char::is_uppercase) && kind.chars().all(char::is_alphanumeric);
    is_class.then(|| ChainLink { kind, message, ..ChainLink::default() })
}
