//! Finds where a value ends: a string in any language's quotes, a bare value, or a list in brackets.

use std::ops::Range;

use super::{
    bytes::{is_blank, is_word, skip, span},
    names,
};

/// How many brackets may be open inside a list.
const MAX_DEPTH: usize = 6;

/// A string in quotes.
pub(super) struct Quoted {
    pub(super) content: Range<usize>,
    /// The position after the closing quote.
    pub(super) end: usize,
}

/// Reads the quoted string that starts at `at`. Its quotes may be escaped, as in JSON inside a string. An unterminated
/// string ends with its line.
pub(super) fn quoted(text: &[u8], at: usize) -> Option<Quoted> {
    // Python, C, C# and SQL may put a prefix before the quote.
    let at = at
        + usize::from(matches!(
            text[at..],
            [b'b' | b'u' | b'r' | b'L' | b'N' | b'E' | b'@', b'"' | b'\'', ..]
        ));
    let escapes = span(&text[at..], 7, |byte| byte == b'\\');
    let quote = *text.get(at + escapes).filter(|byte| is_quote(**byte))?;
    let is_triple = text[at + escapes..].starts_with(&[quote; 3]);
    let closing = &text[at..at + escapes + if is_triple { 3 } else { 1 }];
    let start = at + closing.len();
    let mut end = start;
    while end < text.len() && (text[end] >= b' ' || text[end] == b'\t') {
        let backslashes = span(&text[end..], usize::MAX, |byte| byte == b'\\');
        let is_at_quote = text.get(end + backslashes) == Some(&quote);
        // Each level of quoting doubles the backslashes of the content.
        if is_at_quote && backslashes % (2 * escapes + 2) == escapes {
            let stop = end + backslashes - escapes;
            // SQL and YAML double a quote to escape it.
            if !is_triple
                && stop > start
                && text[stop..].starts_with(&[quote; 2])
                && is_word_at(text, stop + 2)
            {
                end = stop + 2;
                continue;
            }
            if text[stop..].starts_with(closing) {
                return Some(Quoted { content: start..stop, end: stop + closing.len() });
            }
        }
        end += (backslashes + usize::from(is_at_quote)).max(1);
    }
    Some(Quoted { content: start..end, end })
}

/// Returns the end of an unquoted value. Passwords contain punctuation, so a separator or a closing bracket ends the
/// value only if the next byte cannot be part of it.
pub(super) fn bare_end(text: &[u8], start: usize) -> usize {
    let mut depth = 0_usize;
    for at in start..text.len() {
        let rest = &text[at + 1..];
        let continues =
            rest.first().is_some_and(|next| next.is_ascii_alphanumeric() || b"!#$%*@^".contains(next));
        let ends = match text[at] {
            ..=b' ' | b'"' => true,
            b'\\' => {
                matches!(rest, [] | [b'n' | b'r' | b'"' | b'\'' | b'\\', ..]) || rest.starts_with(b"u00")
            }
            b'<' if rest.starts_with(b"/") => true,
            b'(' | b'[' | b'{' | b'<' => {
                depth += 1;
                false
            }
            b')' | b']' | b'}' | b'>' if depth > 0 => {
                depth -= 1;
                false
            }
            b'>' => !continues && !text[..at].ends_with(b"-"),
            b')' | b']' | b'}' | b'\'' | b'`' => !continues,
            b',' | b';' | b'&' | b'|' => !continues || starts_pair(rest),
            _ => false,
        };
        if ends {
            return at;
        }
    }
    text.len()
}

/// Returns the end of an HTTP header's value, which is the end of its line or of the enclosing string.
pub(super) fn header_end(text: &[u8], mut at: usize) -> usize {
    loop {
        at = skip(text, at, usize::MAX, |byte| byte >= b' ' && !b"\"'\\".contains(&byte));
        // A parameter's value may be quoted. Base64 also ends in `=`, but no word follows its closing quote.
        let opens_parameter = text[..at].ends_with(b"=") && is_word_at(text, at + 1);
        match opens_parameter.then(|| quoted(text, at)).flatten() {
            Some(string) => at = string.end,
            None => return at,
        }
    }
}

/// Whether a text starts with `name=` or `name:`. Names in connection strings may have two words.
pub(super) fn starts_pair(text: &[u8]) -> bool {
    let mut length = names::length(text);
    if let [b' ', second @ b'A'..=b'Z', ..] = text[length..]
        && text[0].is_ascii_uppercase() == second.is_ascii_uppercase()
    {
        length += 1 + names::length(&text[length + 1..]);
    }
    length > 0 && matches!(text[length..], [b'=' | b':', ..])
}

/// The items of a list in brackets.
pub(super) struct List {
    pub(super) items: Vec<Range<usize>>,
    /// The position after the closing bracket, or where reading stopped.
    pub(super) end: usize,
    pub(super) is_closed: bool,
}

/// Splits the list whose opening bracket is at `open` at its top-level commas.
pub(super) fn list(text: &[u8], open: usize) -> List {
    let (mut items, mut depth, mut start, mut at) = (Vec::new(), 0_usize, open + 1, open + 1);
    let item = |start: usize, end: usize| skip(text, start, end - start, |it| it.is_ascii_whitespace())..end;
    while at < text.len() {
        if let Some(string) = string_in_list(text, at) {
            at = string.end;
            continue;
        }
        match text[at] {
            b'(' | b'[' | b'{' if depth == MAX_DEPTH => return List { items, end: at, is_closed: false },
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' if depth > 0 => depth -= 1,
            b')' | b']' | b'}' => break,
            b',' if depth == 0 => {
                items.push(item(start, at));
                start = at + 1;
            }
            _ => {}
        }
        at += 1;
    }
    items.push(item(start, at));
    List { items, end: text.len().min(at + 1), is_closed: at < text.len() }
}

/// The contents of the strings in a range, except for the keys of maps.
pub(super) fn strings(text: &[u8], range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let (text, mut at) = (&text[..range.end], range.start);
    std::iter::from_fn(move || {
        while at < text.len() {
            let Some(string) = string_in_list(text, at) else {
                at += 1;
                continue;
            };
            at = string.end;
            if !matches!(
                text[skip(text, at, 2, is_blank)..],
                [b':', b' ' | b'"' | b'\\' | b'[' | b'{', ..] | [b'=', b'>', ..]
            ) {
                return Some(string.content);
            }
        }
        None
    })
}

/// Reads the quoted string at `at`, unless the quote is an apostrophe inside a word.
fn string_in_list(text: &[u8], at: usize) -> Option<Quoted> {
    if at > 0 && is_word(text[at - 1]) { None } else { quoted(text, at) }
}

pub(super) fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'' | b'`')
}

fn is_word_at(text: &[u8], at: usize) -> bool {
    text.get(at).copied().is_some_and(is_word)
}
