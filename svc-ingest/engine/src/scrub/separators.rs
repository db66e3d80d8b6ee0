//! Reads the separator between a name and its value: an operator, a tag, a comma or just a space.

use std::ops::Range;

use super::{
    bytes::{is_blank, is_one_of, is_word, skip, span, tail},
    literals::{is_quote, starts_pair},
    names,
};

const MAX_TAG_BYTES: usize = 256;

/// The separator between a name and its value. It indicates how likely the text is to be prose or source code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Separator {
    /// `name=value`.
    Equals,
    /// `name = value` or `name => value`.
    SpacedEquals,
    /// `name: value`.
    Colon,
    /// `?name=value`.
    Query,
    /// `--name value`.
    Flag,
    /// `<name>value</name>`.
    Element,
    /// `("name", "value")`.
    Comma,
    /// `name == "value"` and `setName("value")`, where only a string can be a secret.
    Operator,
    /// `/name/value` in a URL.
    Segment,
    /// `name value`.
    Blank,
}

/// Returns the separator after the name at `name`, and the position where the value starts.
pub(super) fn read(text: &[u8], before: &[u8], name: Range<usize>) -> Option<(Separator, usize)> {
    let (end, name) = (name.end, &text[name]);
    match value_field(text, end) {
        Some(field) => separator(text, &text[field.clone()], &text[..field.start], field.end),
        None => separator(text, name, before, end),
    }
}

/// Finds the word `value` in `{"name": "password", "value": …}`, and in the equivalent XML and YAML.
fn value_field(text: &[u8], name_end: usize) -> Option<Range<usize>> {
    let mut at = name_end;
    let is_element = text[at..].starts_with(b"</");
    if is_element {
        at += 2 + names::length(&text[at + 2..]);
    }
    at = skip(text, at, 48, |byte| byte.is_ascii_whitespace() || b"\"'\\,<>:".contains(&byte));
    let end = skip(text, at, 8, is_word);
    let is_sibling = !text[name_end..at].starts_with(b":");
    let is_value =
        is_one_of(&text[at..end], &["value", "content"]) || (is_element && text[at..end] == *b"string");
    (is_sibling && is_value).then_some(at..end)
}

fn separator(text: &[u8], name: &[u8], before: &[u8], end: usize) -> Option<(Separator, usize)> {
    let mut closed = skip(text, end, 8, |byte| is_quote(byte) || byte == b'\\');
    let is_quoted = closed > end;
    // Skips suffixes of the name: PHP's class and visibility, the end of an Erlang binary or a JavaScript symbol, and
    // C's `[]`.
    let class_end = skip(text, closed, 64, |byte| is_word(byte) || b":\\\"".contains(&byte));
    if text[closed..class_end].ends_with(b":private") {
        closed = class_end;
    }
    for suffix in [&b":protected"[..], b">>", b")]", b"]", b"[]"] {
        closed += if text[closed..].starts_with(suffix) { suffix.len() } else { 0 };
    }
    let at = skip(text, closed, 32, is_blank);
    let is_flag = name.starts_with(b"-") && name.len() > 3;
    let next_word = &text[at..skip(text, at, 8, is_word)];
    let (separator, length) = match text[at..] {
        [b'=' | b'!', b'=', b'=', ..] => (Separator::Operator, 3),
        [b'=' | b'!', b'=', ..] | [b'<', b'>', ..] => (Separator::Operator, 2),
        [b'=' | b'-', b'>', b' ' | b'"' | b'\'' | b'\\' | b'\n', ..]
        | [b'=', b'>', ..]
        | [b':', b'=', ..] => (Separator::SpacedEquals, 2),
        [b'=', ..] if at > closed => (Separator::SpacedEquals, 1),
        // The value is empty, and the next pair follows.
        [b'=', b' ', ..] if starts_pair(&text[at + 2..]) => return None,
        [b'=', ..] if matches!(before, [.., b'?' | b'&' | b'#']) => (Separator::Query, 1),
        [b'=', ..] => (Separator::Equals, 1),
        [b':', ..] => (Separator::Colon, 1),
        [b'>', ..] if is_quoted || is_tag(before) => (Separator::Element, 1),
        [b'/', ..] if at == end && before.ends_with(b"/") => (Separator::Segment, 1),
        // In a multipart form, an empty line separates a part's header from its value.
        [b'\r', b'\n', b'\r', b'\n', ..] if before.ends_with(b"; name=\"") => (Separator::Equals, 4),
        [b'\n', b'\n', ..] if before.ends_with(b"; name=\"") => (Separator::Equals, 2),
        [b',', ..] if is_flag && (is_quoted || before.ends_with(b", ")) => (Separator::Flag, 1),
        [b',', ..] if is_quoted || before.ends_with(b"{") || before.ends_with(b"[:") => (Separator::Comma, 1),
        [b'(', ..] if name == b"Password" || name.windows(3).any(|it| it == b"set") => {
            (Separator::Operator, 1)
        }
        // PHP's `serialize` writes the length before the value.
        [b';', b's', b':', ..] if is_quoted => {
            (Separator::Operator, 4 + span(&text[at + 3..], 8, |it| it.is_ascii_digit()))
        }
        // An element with attributes, whose start tag ends later.
        _ if at > closed && is_tag(before) => {
            (Separator::Element, 1 + span(&text[at..], MAX_TAG_BYTES, |byte| byte != b'>' && byte >= b' '))
        }
        _ if at == closed => return None,
        _ if is_flag => (Separator::Flag, 0),
        _ if is_one_of(next_word, &["like"]) => (Separator::Operator, next_word.len()),
        _ if is_one_of(next_word, &["in"]) && text[at + 2..].starts_with(b" (") => {
            (Separator::Operator, next_word.len())
        }
        _ if is_one_of(next_word, &["is", "was"]) => (Separator::Blank, next_word.len()),
        // Phrases such as "password for bob: value" and "key provided: value".
        _ if is_one_of(next_word, &["for", "given", "provided", "used"]) => {
            let length = span(&text[at..], 48, |byte| byte >= b' ' && !b":=,".contains(&byte));
            matches!(text[at + length..], [b':' | b'=', b' ', ..])
                .then_some((Separator::Blank, length + 1))?
        }
        _ => (Separator::Blank, 0),
    };
    Some((separator, skip(text, text.len().min(at + length), 32, is_blank)))
}

/// Whether a name starts an XML tag, with or without a namespace.
fn is_tag(before: &[u8]) -> bool {
    let prefix = before.strip_suffix(b":").map_or(0, |rest| 1 + tail(rest, 16, is_word).len());
    before[..before.len() - prefix].ends_with(b"<")
}
