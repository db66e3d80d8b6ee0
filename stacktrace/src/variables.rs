//! Substitutes the variables in a fingerprint, such as `{{ transaction }}`.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text::pattern;

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{\{ *([^{} ][^{}]*?) *\}\}"));

/// Replaces each variable in one part of a fingerprint with its value. A variable without a value is left unchanged.
pub fn fill_variables(part: &str, mut value: impl FnMut(&str) -> Option<String>) -> String {
    VARIABLE.replace_all(part, |found: &Captures| value(&found[1]).unwrap_or_else(|| found[0].into())).into()
}
