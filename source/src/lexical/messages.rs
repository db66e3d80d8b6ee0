//! Finds the string literals of a program that could be recognized in its log.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::Regex;

use super::lexer::Class;

/// The minimum length of a message. Shorter text would match a log by chance.
const MIN_BYTES: usize = 12;
const MAX_BYTES: usize = 120;
/// A longer literal is documentation or data.
const MAX_LITERAL_BYTES: usize = 400;

/// Matches format placeholders, escapes and quotes in any of the languages.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"%(\(\w+\))?[-+#0-9.*lhzjt]*[a-zA-Z]?|[$#]?\{[^}]*\}|\\.|["'`\n]"#)
        .expect("the pattern is valid")
});

/// Returns the longest constant part of each literal, if that part has several words.
pub(super) fn find(text: &[u8], classes: &[Class]) -> impl Iterator<Item = String> {
    let mut end = 0;
    classes.chunk_by(|a, b| a == b).filter_map(move |run| {
        end += run.len();
        let is_likely = run[0] == Class::Literal && (MIN_BYTES..=MAX_LITERAL_BYTES).contains(&run.len());
        let literal = is_likely.then(|| text[end - run.len()..end].to_str_lossy())?;
        let parts = PLACEHOLDER.split(&literal).map(|part| part.trim_matches(|c: char| !c.is_alphanumeric()));
        let part = parts.max_by_key(|part| part.len())?.split_whitespace().collect::<Vec<_>>().join(" ");
        (part.len() >= MIN_BYTES && part.contains(' '))
            .then(|| part[..part.floor_char_boundary(MAX_BYTES)].to_owned())
    })
}
