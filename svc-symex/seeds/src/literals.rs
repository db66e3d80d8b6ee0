//! The strings in source code. A project's unit tests hold much of its input language in them.

use inquest_source::{LiteralKind, ParsedFile};
use inquest_stacktrace::unescape;

/// The value of each string of a file. Strings that follow each other are joined, as compilers do.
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

/// The bytes that a string stands for, as it is written with its prefix and quotes.
pub(crate) fn value_of(literal: &str) -> Option<Vec<u8>> {
    let (prefix, quoted) = literal.split_at(literal.find(['"', '\'', '`'])?);
    let quote = ["\"\"\"", "'''"].into_iter().find(|it| quoted.len() >= 6 && quoted.starts_with(it));
    let quote = quote.unwrap_or(&quoted[..1]);
    let inside = quoted.strip_prefix(quote)?.strip_suffix(quote)?;
    Some(match prefix.chars().last() {
        // A raw string of C++ has a delimiter and parentheses inside its quotes.
        Some('R') => inside.split_once('(')?.1.rsplit_once(')')?.0.into(),
        Some('r') => inside.into(),
        _ => unescape(inside),
    })
}
