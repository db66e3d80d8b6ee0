//! Recognizes the line that names a JVM exception.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;

pub(super) const UNCAUGHT: &str = "Exception in thread \"";

/// Matches a class at the start of a line. `CLASS_WITHIN` matches anywhere, but only a class that is named like an
/// exception.
pub(super) static CLASS_FIRST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^((?:[a-z_][\w$]*\.)+[A-Z][\w$]*|[\w$]*(?:Exception|Error))(?:\([\w$.]+\))?(?::|$)")
});

pub(super) static CLASS_WITHIN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"((?:[a-z_][\w$]*\.)+[\w$]*(?:Exception|Error|Throwable))(?:\([\w$.]+\))?(?::|$)")
});

/// Whether the line is the heading of a new trace rather than a stray line between frames.
pub(super) fn starts_exception(text: &str) -> bool {
    text.contains(UNCAUGHT) || CLASS_FIRST.is_match(text) || CLASS_WITHIN.is_match(text)
}
