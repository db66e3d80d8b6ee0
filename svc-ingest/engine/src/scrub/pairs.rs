//! Finds a sensitive name and its value, as languages, data formats and debuggers print them.
//!
//! Every printed form has three parts: the name, a separator (`=`, `: `, `=>`, a tag or a comma), and the value. The
//! value may be quoted, or wrapped in types and brackets.

use std::ops::Range;

use super::{
    bytes::{ends_with_any_case, is_blank, is_one_of, is_word, skip, span, tail, to_line_end},
    literals::{self, bare_end, quoted, starts_pair},
    names::{self, Secrecy},
    separators::{self, Separator},
    values::{is_generated, is_identifier, is_keyword, is_plain_word, is_secret, is_term, looks_random},
    word::Word,
};

/// How many bytes of a value are read to classify it.
const LOOKAHEAD: usize = 128;
/// How many bytes of a list or a structure are read.
const MAX_NESTED_BYTES: usize = 1024;
/// Words that follow a flag in a message about it, as in "--password requires a value".
const FLAG_PROSE: [&str; 18] = [
    "and", "are", "has", "can", "may", "argument", "flag", "for", "if", "instead", "is", "needs", "option",
    "or", "requires", "to", "was", "with",
];

struct Pair<'a> {
    text: &'a [u8],
    name: &'a [u8],
    /// The text before the name.
    before: &'a [u8],
    secrecy: Secrecy,
    separator: Separator,
}

/// Returns the range of the secret that `word` names. The secrets inside a nested value are added to `nested` instead.
pub(super) fn read(word: Word, nested: &mut Vec<Range<usize>>) -> Option<Range<usize>> {
    let text = word.text;
    let start = word.start - tail(word.before(), 48, names::is_part).len();
    let end = word.end + names::length(word.after());
    let (name, before) = (&text[start..end], &text[word.context_start..start]);
    // The word is part of a function's name, or ends a sentence.
    if name.ends_with(b".") || matches!(text[end..], [] | [b'$', ..] | [b':', b':', ..]) {
        return None;
    }
    let mut secrecy = names::secrecy(name)?;
    // In "API key: value", the name has two words.
    if let [earlier @ .., b' '] = before
        && secrecy < Secrecy::Header
    {
        let phrase = &text[start - 1 - tail(earlier, 16, is_word).len()..end];
        secrecy = secrecy.max(names::secrecy(phrase).unwrap_or(secrecy));
    }
    let known = nested.len();
    let pair = separators::read(text, before, start..end);
    let value =
        pair.and_then(|(separator, at)| Pair { text, name, before, secrecy, separator }.value(at, nested));
    if value.is_none() && nested.len() == known && secrecy > Secrecy::Rare {
        let done = nested.last().map_or(0, |last| last.end);
        nested.extend(generated_nearby(text, end).filter(|found| found.start >= done));
    }
    value
}

/// Finds a random-looking value shortly after a name, unless the value is in a path or is an id. This is the fallback
/// for separators that `separators` does not know, since they cannot all be listed.
fn generated_nearby(text: &[u8], mut at: usize) -> Option<Range<usize>> {
    let line = &text[..text.len().min(at + LOOKAHEAD)];
    let is_part = |byte: u8| is_word(byte) || b"-+~!#*^".contains(&byte);
    let (mut line_breaks, mut previous) = (0, &line[..0]);
    while at < line.len() {
        let start = skip(line, at, LOOKAHEAD, |byte| !is_part(byte));
        line_breaks += line[at..start].iter().filter(|byte| **byte == b'\n').count();
        at = skip(line, start, LOOKAHEAD, is_part);
        // Only in XML can the value be on the next line.
        if line_breaks > 0 && !line[..start].ends_with(b">") && !line[..start].ends_with(b"<") {
            return None;
        }
        // Percent-encoded text is scanned after it has been decoded.
        if line[start - 1] == b'%' {
            return None;
        }
        let is_in_path = matches!(line[start - 1], b'/' | b'\\' | b'.' | b'$' | b'@');
        if is_generated(&line[start..at]) && !is_in_path && !ends_with_any_case(previous, "id") {
            return Some(
                start..skip(text, at, 4 * MAX_NESTED_BYTES, |byte| is_part(byte) || b"/=".contains(&byte)),
            );
        }
        previous = &line[start..at];
    }
    None
}

/// Whether the content of brackets starts with the name of a field.
fn has_fields(content: &[u8]) -> bool {
    let content = content.trim_ascii_start();
    let content = content.strip_prefix(b":").unwrap_or(content);
    let length = span(content, 64, is_word);
    length > 0
        && !looks_random(&content[..length])
        && !is_one_of(&content[..length], &["value"])
        && matches!(content[length..], [b'=' | b':', ..] | [b' ', b'=', ..])
}

/// Whether a value is the name of a string type in a declaration, such as `&str`, `String?` or `SecretStr`.
fn is_type(value: &[u8]) -> bool {
    let name = value.strip_suffix(b"?").unwrap_or(value);
    let is_text = ["Str", "String", "&str", "Bytes"].iter().any(|ending| name.ends_with(ending.as_bytes()));
    is_text && is_identifier(name)
}

fn is_next_field(value: &[u8]) -> bool {
    let (name, rest) = value.split_at(span(value, 64, |byte| byte.is_ascii_alphabetic()));
    name.first().is_some_and(u8::is_ascii_uppercase) && rest.starts_with(b":") && !looks_random(name)
}

impl Pair<'_> {
    fn value(&self, at: usize, nested: &mut Vec<Range<usize>>) -> Option<Range<usize>> {
        let text = self.text;
        if self.separator == Separator::Element {
            return self.element(at);
        }
        if self.separator == Separator::Segment {
            let end = skip(text, at, LOOKAHEAD, |byte| is_word(byte) || byte == b'-');
            let is_last = !matches!(text[end..], [b'/', b'a'..=b'z', ..] | [b'.', b'a'..=b'z', ..]);
            let is_random = end - at >= 20 && looks_random(&text[at..end]);
            return (self.secrecy == Secrecy::Certain && is_last && is_random).then_some(at..end);
        }
        let at = self.after_annotations(at)?;
        let near = to_line_end(text, at, LOOKAHEAD);
        if let Some(string) = quoted(near, at) {
            let value = &text[string.content];
            // A quote that closes the string around the name, as in `input("Password: ")`, does not start a value.
            let is_closing =
                matches!(value, [b')' | b',' | b' ' | b';' | b']' | b'}', ..]) && !looks_random(value);
            return (!is_closing && self.is_secret_string(value)).then(|| Some(quoted(text, at)?.content))?;
        }
        if matches!(self.separator, Separator::Comma | Separator::Blank)
            || text[at..].starts_with(b"[secret]")
        {
            let value = at..bare_end(near, at);
            let is_long = value.len() >= if self.secrecy == Secrecy::Certain { 6 } else { 16 };
            let is_token = text[value.clone()].iter().all(|byte| !b"=:(/[".contains(byte))
                && !text[value.start..value.end.max(at + 1) - 1].contains(&b'.');
            let is_random =
                is_long && is_token && !is_term(&text[value.clone()]) && looks_random(&text[value.clone()]);
            return (self.separator == Separator::Blank
                && is_random
                && is_secret(&text[value], self.secrecy))
            .then(|| at..bare_end(text, at));
        }
        let type_end = skip(text, at + if text[at..].starts_with(b"[]") { 2 } else { 0 }, 64, |it| {
            is_word(it) || b".:$&".contains(&it)
        });
        let open = type_end + usize::from(type_end > at && text[type_end..].starts_with(b" {"));
        if matches!(text.get(open), Some(b'(' | b'[' | b'{')) && self.nested(at..type_end, open, nested) {
            return None;
        }
        self.bare(at, near)
    }

    /// Skips what debuggers and formatters print before a value: an address, a type, a length, or a line break and
    /// indentation. Returns `None` if no value follows.
    fn after_annotations(&self, mut at: usize) -> Option<usize> {
        let text = self.text;
        if text[at..].starts_with(b"\x1b[") {
            at = skip(text, skip(text, at + 2, 16, |byte| byte.is_ascii_digit() || byte == b';'), 1, is_word);
        }
        // gdb marks an argument that still has the value it had on entry.
        if text[at..].starts_with(self.name) && text[at + self.name.len()..].starts_with(b"@entry=") {
            at += self.name.len() + "@entry=".len();
        }
        // YAML may tag a value with its type.
        if text[at..].starts_with(b"!!") {
            at = skip(text, skip(text, at + 2, 16, is_word), 1, is_blank);
        }
        let marker = span(&text[at..], 2, |byte| b"|>-".contains(&byte));
        if matches!(
            self.separator,
            Separator::Colon | Separator::SpacedEquals | Separator::Comma | Separator::Flag
        ) && text[at + marker..].starts_with(b"\n ")
        {
            let next = skip(text, at + marker + 1, 64, is_blank);
            let is_value = marker > 0
                || text[next..].starts_with(b"string(")
                || quoted(&text[..text.len().min(next + 2)], next).is_some();
            at = Some(next).filter(|_| is_value)?;
        }
        let mut end = at;
        for _ in 0..3 {
            let rest = &text[end..];
            let closed_by = |closer: u8| 1 + span(rest, 64, |byte| byte != closer && byte >= b' ');
            let length = match rest {
                [b'0', b'x', digits @ ..] => 2 + span(digits, 16, |byte| byte.is_ascii_hexdigit()),
                [b'<', b'<', b'"', ..] => return Some(end + 2),
                [b'<', ..] => closed_by(b'>'),
                [b'(', b'a'..=b'z', ..] => closed_by(b')'),
                _ if rest.starts_with(b"string(") => closed_by(b')'),
                _ if rest.starts_with(b"std::") => span(rest, 64, |byte| byte > b' '),
                // A type in a declaration, as in `password: str = "value"`.
                _ if self.separator == Separator::Colon
                    && rest[span(rest, 16, is_word)..].starts_with(b" = ") =>
                {
                    span(rest, 16, is_word) + 2
                }
                _ => break,
            };
            match rest.get(length..).unwrap_or_default() {
                [b' ', b'"' | b'\'', ..] | [b' ', b'L' | b'\\', b'"', ..] => return Some(end + length + 1),
                [] | [b',' | b')' | b'}' | b'\n' | b'\r', ..] if rest[0] != b'(' && length <= 18 => {
                    return None;
                }
                [b' ', ..] => end += length + 1,
                _ => break,
            }
        }
        (end == at).then_some(at)
    }

    fn is_secret_string(&self, value: &[u8]) -> bool {
        let is_password = ends_with_any_case(self.name, "password");
        match self.separator {
            // Commas and spaces also occur in lists of field names, and in messages such as `secret "db" not found`. In
            // the first case below, the name is itself a value in a map, and the string is the next key.
            Separator::Comma if matches!(self.before, [.., b':', b' ', _] | [.., b':', _]) => false,
            Separator::Comma if is_identifier(value) => {
                let is_header_or_variable =
                    self.name.iter().any(u8::is_ascii_uppercase) && self.secrecy == Secrecy::Certain;
                is_header_or_variable && value.len() >= 8 && value.iter().all(u8::is_ascii_lowercase)
            }
            Separator::Blank
                if !is_password && (value.len() < 8 || !looks_random(value) || is_term(value)) =>
            {
                false
            }
            Separator::Flag if value.starts_with(b"-") => false,
            _ => self.is_secret(value),
        }
    }

    fn is_secret(&self, value: &[u8]) -> bool {
        let is_pin = ["pin", "code"].iter().any(|ending| ends_with_any_case(self.name, ending));
        let is_short_number = (4..6).contains(&value.len()) && value.iter().all(u8::is_ascii_digit);
        (is_pin && is_short_number && self.secrecy == Secrecy::Likely) || is_secret(value, self.secrecy)
    }

    fn element(&self, at: usize) -> Option<Range<usize>> {
        let text = self.text;
        let is_data = text[at..].starts_with(b"<![CDATA[");
        let start =
            skip(text, at + if is_data { "<![CDATA[".len() } else { 0 }, 64, |it| it.is_ascii_whitespace());
        let rest = &text[start..text.len().min(start + 4 * MAX_NESTED_BYTES)];
        let length = if is_data { memchr::memmem::find(rest, b"]]>") } else { memchr::memchr(b'<', rest) }?;
        let value = rest[..length].trim_ascii_end();
        let is_closed = is_data || matches!(rest[length..], [b'<', b'/', ..] | [b'<', b'\\', b'/', ..]);
        (is_closed && is_secret(value, self.secrecy)).then_some(start..start + value.len())
    }

    /// Reads `Some("a")`, `['a', 'b']`, `[]string{"a"}` and the like. Returns false if the bracket is more
    /// likely part of a bare value.
    fn nested(&self, wrapper: Range<usize>, open: usize, found: &mut Vec<Range<usize>>) -> bool {
        let text = self.text;
        if found.last().is_some_and(|last| last.end > open) {
            // The enclosing value has been read already.
            return true;
        }
        // Pretty-printers break the line after the bracket.
        let is_multiline = text[open + 1..].starts_with(b"\n ");
        let near = match is_multiline {
            true => &text[..text.len().min(open + MAX_NESTED_BYTES)],
            false => to_line_end(text, open, MAX_NESTED_BYTES),
        };
        let list = literals::list(near, open);
        let (wrapper, inner) = (&text[wrapper], open + 1..list.end - usize::from(list.is_closed));
        let mut strings = literals::strings(near, inner.clone()).peekable();
        let has_strings = strings.peek().is_some();
        let continues = text.get(list.end).is_some_and(u8::is_ascii_alphanumeric);
        if !has_strings
            && (!list.is_closed
                || continues
                || (looks_random(wrapper) && !wrapper.iter().any(|it| b"._[".contains(it))))
        {
            return false;
        }
        let last_name = tail(wrapper, 64, is_word);
        let is_type = last_name.first().is_some_and(u8::is_ascii_uppercase) && !wrapper.contains(&b'.');
        let is_conversion =
            is_one_of(last_name, &["crypt", "md5", "sha1", "sha2", "bytearray", "array", "from"]);
        let is_data = wrapper.is_empty() || is_type || is_conversion || text[open] == b'{';
        if !is_data || (self.secrecy == Secrecy::Rare && !wrapper.is_empty()) {
            // This is a call or an index expression in source code.
            return true;
        }
        let content = &text[inner.clone()];
        if has_strings {
            // The fields of a structure are classified by their own names, unless the whole structure is certainly
            // secret.
            let is_structure = (text[open] == b'{' && !wrapper.starts_with(b"[]")) || has_fields(content);
            if !is_structure || self.secrecy >= Secrecy::Header {
                let secrecy = if is_structure && self.secrecy == Secrecy::Header {
                    Secrecy::Likely
                } else {
                    self.secrecy
                };
                found.extend(strings.filter(|it| is_secret(&text[it.clone()], secrecy)));
            }
        } else {
            let is_array_type = content.starts_with(b"u8;");
            let is_variable = is_identifier(content) && (text[open] != b'[' || !wrapper.is_empty());
            let is_structure = match self.secrecy {
                Secrecy::Header => {
                    let content = content.trim_ascii_start();
                    content[names::length(content)..].starts_with(b" = ")
                }
                _ => has_fields(content),
            };
            if !is_variable && !is_structure && !is_array_type && is_secret(content, self.secrecy) {
                found.push(inner);
            }
        }
        true
    }

    fn bare(&self, at: usize, near: &[u8]) -> Option<Range<usize>> {
        let text = self.text;
        let (value, after) = near[at..].split_at(bare_end(near, at) - at);
        if self.separator == Separator::Query {
            let end = |text: &[u8]| skip(text, at, usize::MAX, |it| it > b' ' && !b"&#\"'<>\\".contains(&it));
            let value = &near[at..end(near).min(at + value.len())];
            let is_rare = self.secrecy == Secrecy::Rare;
            let is_secret =
                is_secret(value, Secrecy::Certain) && (!is_rare || value.len() >= 8 && looks_random(value));
            let is_truncated = at + value.len() == near.len();
            return is_secret.then(|| at..if is_truncated { end(text) } else { at + value.len() });
        }
        if self.separator == Separator::Operator || is_keyword(value) || self.is_code(value, after) {
            return None;
        }
        let next_word = after.strip_prefix(b" ").map(|rest| &rest[..span(rest, 64, |it| it > b' ')]);
        if self.secrecy == Secrecy::Header {
            let schemes = ["basic", "bearer", "digest", "token", "negotiate", "ntlm", "oauth", "apikey"];
            let has_scheme = is_one_of(value, &schemes) || next_word.is_some_and(looks_random);
            let is_header = match self.separator {
                // Structures also have numbers called `cookie`.
                _ if value.iter().all(u8::is_ascii_digit) => false,
                _ => has_scheme || value.contains(&b'=') || looks_random(value),
            };
            return is_header.then(|| at..literals::header_end(text, at));
        }
        if self.is_phrase(&near[at..]) {
            return Some(at..near.len());
        }
        let is_followed = next_word.is_some_and(|it| it.first().is_some_and(|first| !b"-#".contains(first)))
            && !starts_pair(&after[1..]);
        let is_in_sentence = matches!(self.before, [.., letter, b' '] if letter.is_ascii_alphabetic());
        let is_prose = match self.separator {
            Separator::Flag => {
                value.starts_with(b"-") || (is_plain_word(value) && is_one_of(value, &FLAG_PROSE))
            }
            // In a sentence, a short word followed by more words is just the rest of the sentence.
            Separator::Colon
                if is_in_sentence
                    && value.len() < 8
                    && is_identifier(value)
                    && matches!(after, [b' ', b'a'..=b'z', ..] | [b',', b' ', b'a'..=b'z', ..]) =>
            {
                true
            }
            // After an empty value, Go prints the next field.
            Separator::Colon if is_next_field(value) => true,
            Separator::Colon if self.secrecy == Secrecy::Likely && is_in_sentence && value.len() < 8 => true,
            Separator::Colon | Separator::SpacedEquals => {
                is_followed && (is_plain_word(value) || value.len() <= 2 || value.ends_with(b":"))
            }
            _ => false,
        };
        // Outside source code, even a short word after `token=` is a secret.
        let is_assigned = matches!(self.separator, Separator::Equals | Separator::Flag) && value.len() >= 3;
        let is_word_token = is_assigned
            && self.secrecy == Secrecy::Likely
            && self.name != b"auth"
            && value.iter().all(u8::is_ascii_lowercase);
        // Debuggers print many numbers with names such as `token` and `pass`.
        let is_count = self.separator == Separator::SpacedEquals
            && self.secrecy < Secrecy::Certain
            && value.iter().all(u8::is_ascii_digit);
        if is_prose
            || is_count
            || !(self.is_secret(value) || (is_word_token && is_secret(value, Secrecy::Certain)))
        {
            return None;
        }
        // A value in a connection string may contain spaces, and ends at the semicolon.
        let rest = span(after, 64, |byte| !b";=\"'".contains(&byte));
        if self.before.ends_with(b";") && after.starts_with(b" ") && after.get(rest) == Some(&b';') {
            return Some(at..at + value.len() + rest);
        }
        Some(at..bare_end(text, at))
    }

    /// Whether the rest of a line in YAML or in an environment listing is a password of several words.
    fn is_phrase(&self, rest: &[u8]) -> bool {
        let is_setting = match self.separator {
            Separator::Colon => self.before.ends_with(b"  "),
            Separator::Equals => {
                matches!(self.before, [] | [.., b'\n']) && is_plain_word(&rest[..span(rest, 64, is_word)])
            }
            _ => false,
        };
        is_setting
            && self.secrecy == Secrecy::Certain
            && rest.contains(&b' ')
            && rest.len() < LOOKAHEAD
            && rest.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b' ')
            && self.is_secret(rest)
    }

    /// Whether a bare value is a variable or a type in source code.
    fn is_code(&self, value: &[u8], after: &[u8]) -> bool {
        if self.separator == Separator::Colon && is_type(value) {
            return true;
        }
        if !is_identifier(value) {
            return value.starts_with(b"$this") || value.contains(&b'<') && value.ends_with(b">");
        }
        let is_compound = value.iter().any(|byte| b"._>".contains(byte));
        let is_sensitive = names::secrecy(value).is_some();
        let is_argument = matches!(after, [b',' | b')' | b';', ..]);
        match self.separator {
            Separator::SpacedEquals => {
                is_compound
                    || is_sensitive && (is_argument || self.name.contains(&b'.'))
                    || after.starts_with(b";")
            }
            Separator::Flag => value.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_'),
            _ => is_sensitive && (is_compound || is_argument) || is_compound && is_argument,
        }
    }
}
