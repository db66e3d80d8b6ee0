//! The variables of a fingerprint, such as `{{ transaction }}`.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text::pattern;

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{\{ *([^{} ][^{}]*?) *\}\}"));

/// Replaces each variable in a part of a fingerprint by its value. One without a value stays as it is.
pub fn fill_variables(part: &str, mut value: impl FnMut(&str) -> Option<String>) -> String {
    VARIABLE.replace_all(part, |found: &Captures| value(&found[1]).unwrap_or_else(|| found[0].into())).into()
}
