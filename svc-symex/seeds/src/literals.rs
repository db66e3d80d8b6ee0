//! Extracts string literals from source code. The strings in unit tests show much of a project's input language.

use inquest_source::{LiteralKind, ParsedFile};
use inquest_stacktrace::unescape;

/// The value of each string literal in a file. Adjacent literals are joined, as compilers do.
pub(crate) fn strings(path: &str, text: &str) -> Vec<Vec<u8>> {
    let (mut strings, mut follows_string) = (Vec::<Vec<u8>>::new(), false);
    for (span, kind) in ParsedFile::new(path, text).spans() {
        let value = text.get(span).filter(|_| kind == Some(LiteralKind::Text)).and_then(value_of);
        let is_string = value.is_some();
        match strings.last_mut().filter(|_| follows_string) {
            Some(last) => last.extend(value.unwrap_or_default()),
            None => strings.extend(value),
        }
        follows_string = is_string;
    }
    strings
}

/// The value of a string literal, which is given with its prefix and quotes.
pub(crate) fn value_of(literal: &str) -> Option<Vec<u8>> {
    let (prefix, quoted) = literal.split_at(literal.find(['"', '\'', '`'])?);
    let quote = ["\"\"\"", "'''"].into_iter().find(|it| quoted.len() >= 6 && quoted.starts_with(it));
    let quote = quote.unwrap_or(&quoted[..1]);
    let inside = quoted.strip_prefix(quote)?.strip_suffix(quote)?;
    Some(match prefix.chars().last() {
        // A C++ raw string has a delimiter and parentheses inside its quotes.
        Some('R') => inside.split_once('(')?.1.rsplit_once(')')?.0.into(),
        Some('r') => inside.into(),
        _ => unescape(inside),
    })
}
