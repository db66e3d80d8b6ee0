//! Finds secrets and personal data in one pass over the words of a text.
//!
//! A rule looks only a bounded way around a word before it decides, and the pass goes on after what
//! the rule found. So the time is linear in the text's size.

use std::ops::Range;

use super::{personal, secrets};

/// What was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Secret,
    Email,
    Address,
    Card,
    /// The name of a home folder.
    User,
}

impl Class {
    pub(super) fn replacement(self) -> &'static str {
        match self {
            Self::Secret => "[secret]",
            Self::Email => "[email]",
            Self::Address => "[ip]",
            Self::Card => "[card]",
            // It stands inside frames, where brackets mean something else.
            Self::User => "USER",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Finding {
    pub(super) range: Range<usize>,
    pub(super) class: Class,
}

/// What a text is, which decides the rules that apply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Genre {
    Prose,
    /// A path, a version or the name of a function, whose numbers are never personal.
    Code,
}

/// A run of letters, digits and underscores, in its text.
#[derive(Clone, Copy)]
pub(super) struct Word<'a> {
    pub(super) text: &'a [u8],
    pub(super) start: usize,
    pub(super) end: usize,
    /// Nothing before this belongs to the word's context: an escape or an earlier finding ends here.
    pub(super) floor: usize,
}

impl<'a> Word<'a> {
    pub(super) fn bytes(&self) -> &'a [u8] {
        &self.text[self.start..self.end]
    }

    pub(super) fn before(&self) -> &'a [u8] {
        &self.text[self.floor..self.start]
    }

    pub(super) fn after(&self) -> &'a [u8] {
        &self.text[self.end..]
    }

    /// The word and all that follows it.
    pub(super) fn onward(&self) -> &'a [u8] {
        &self.text[self.start..]
    }
}

/// The findings of a text, in order and apart from each other.
pub(super) fn findings(text: &[u8], genre: Genre) -> impl Iterator<Item = Finding> {
    let (mut at, mut floor) = (0, 0);
    std::iter::from_fn(move || {
        while at < text.len() {
            let start = at + span(&text[at..], usize::MAX, |byte| !has(byte, IN_WORD | STARTS_ESCAPE));
            let end = start + span(&text[start..], usize::MAX, is_word);
            if start == end {
                let escape = escape_length(&text[start..]);
                at = start + escape.max(1);
                floor = if escape > 0 { at } else { floor };
                continue;
            }
            at = end;
            let word = Word { text, start, end, floor };
            if is_suspect(word)
                && let Some(finding) = judge(word, genre)
            {
                (at, floor) = (finding.range.end, finding.range.end);
                return Some(finding);
            }
        }
        None
    })
}

/// Lets nearly all words go at a glance, by their ends and the byte that follows them.
fn is_suspect(word: Word) -> bool {
    let (first, last, length) = (word.text[word.start], word.text[word.end - 1], word.end - word.start);
    let next = word.text.get(word.end).copied().unwrap_or(b'\n');
    let by_next =
        has(next, FOLLOWS_PERSONAL) | (has(next, FOLLOWS_NAME) & has(last, ENDS_NAME) & (length >= 3));
    by_next | matches!(first, b'2'..=b'6') | secrets::may_start_token(word.onward())
}

fn judge(word: Word, genre: Genre) -> Option<Finding> {
    let found = |class| move |range| Finding { range, class };
    let (first, next) = (word.text[word.start], word.after().first().copied().unwrap_or(b'\n'));
    let by_next = match next {
        b':' | b'=' | b' ' | b'"' | b'\'' | b'\t' | b'>' => {
            secrets::after_name(word).map(found(Class::Secret))
        }
        b'/' => personal::home_folder(word).map(found(Class::User)),
        b'\\' => (personal::home_folder(word).map(found(Class::User)))
            .or_else(|| secrets::after_name(word).map(found(Class::Secret))),
        b'@' | b'%' if genre == Genre::Prose => personal::email(word).map(found(Class::Email)),
        _ => None,
    };
    secrets::token(word).map(found(Class::Secret)).or(by_next).or_else(|| match next {
        _ if genre == Genre::Code || !first.is_ascii_hexdigit() => None,
        b':' if word.bytes().len() <= 4 => personal::ipv6(word).map(found(Class::Address)),
        b'.' if word.bytes().len() <= 3 => personal::ipv4(word).map(found(Class::Address)),
        _ => personal::card(word).map(found(Class::Card)),
    })
}

/// The length of a colour code, or of a line break or the like as JSON or a URL escapes it; else 0.
fn escape_length(text: &[u8]) -> usize {
    match text {
        [0x1b, b'[', rest @ ..] => {
            let digits = span(rest, 32, |byte| byte.is_ascii_digit() || byte == b';');
            2 + digits + usize::from(rest.get(digits).is_some_and(u8::is_ascii_alphabetic))
        }
        [b'\\', b'n' | b'r' | b't', ..] => 2,
        [b'%', b'2', b'0' | b'2' | b'6', ..] | [b'%', b'3', b'D' | b'F', ..] => 3,
        _ => 0,
    }
}

const IN_WORD: u8 = 1;
const STARTS_ESCAPE: u8 = 2;
/// After the first word of an address, a URL or the way to a home folder.
const FOLLOWS_PERSONAL: u8 = 4;
const FOLLOWS_NAME: u8 = 8;
/// The last letter of a name or a scheme that `secrets` knows.
const ENDS_NAME: u8 = 16;

const BYTE_ROLES: [u8; 256] = {
    let members: [(u8, &[u8]); 5] = [
        (IN_WORD, b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"),
        (STARTS_ESCAPE, b"\x1b\\%"),
        (FOLLOWS_PERSONAL, b":/\\@%."),
        (FOLLOWS_NAME, b"= \"'\t>"),
        (ENDS_NAME, b"cdeghlnrstvyDEHLNSTVY"),
    ];
    let (mut table, mut row) = ([0; 256], 0);
    while row < members.len() {
        let (role, mut bytes) = members[row];
        while let [byte, rest @ ..] = bytes {
            table[*byte as usize] |= role;
            bytes = rest;
        }
        row += 1;
    }
    table
};

fn has(byte: u8, roles: u8) -> bool {
    BYTE_ROLES[usize::from(byte)] & roles != 0
}

pub(super) fn is_word(byte: u8) -> bool {
    has(byte, IN_WORD)
}

/// How many of the first bytes, up to `limit`, pass the test.
pub(super) fn span(text: &[u8], limit: usize, test: impl Fn(u8) -> bool) -> usize {
    let text = &text[..text.len().min(limit)];
    text.iter().position(|byte| !test(*byte)).unwrap_or(text.len())
}

/// The last bytes, up to `limit`, that pass the test.
pub(super) fn tail(text: &[u8], limit: usize, test: impl Fn(u8) -> bool) -> &[u8] {
    &text[text.len() - text.iter().rev().take(limit).take_while(|byte| test(**byte)).count()..]
}

pub(super) fn ends_with_any_case(text: &[u8], end: &str) -> bool {
    text.len() >= end.len() && text[text.len() - end.len()..].eq_ignore_ascii_case(end.as_bytes())
}

pub(super) fn is_one_of(text: &[u8], names: &[&str]) -> bool {
    names.iter().any(|name| text.eq_ignore_ascii_case(name.as_bytes()))
}
