//! The rules for secrets: tokens of a known form, values that a name gives away, and passwords in URLs.

use std::ops::Range;

use super::find::{Class, Word, ends_with_any_case, is_one_of, is_word, span, tail};

/// How far a rule reads before it decides.
const LOOKAHEAD: usize = 64;
const MAX_USER_INFO_BYTES: usize = 256;
/// A value with no end in sight is no longer than this.
const MAX_QUOTED_BYTES: usize = 4096;
const KEY_START: &[u8] = b"BEGIN";

/// How issuers start their tokens, and the fewest bytes that follow.
const TOKEN_PREFIXES: [(&str, usize); 28] = [
    ("AKIA", 16),
    ("ASIA", 16),
    ("AIza", 35),
    ("SG.", 60),
    ("dop_v1_", 60),
    ("eyJ", 40),
    ("gho_", 30),
    ("ghp_", 30),
    ("ghr_", 30),
    ("ghs_", 30),
    ("ghu_", 30),
    ("github_pat_", 30),
    ("glpat-", 20),
    ("hf_", 34),
    ("hvs.", 24),
    ("inq_", 48),
    ("npm_", 36),
    ("pypi-", 50),
    ("rk_live_", 16),
    ("sk-", 32),
    ("sk_live_", 16),
    ("sk_test_", 16),
    ("sntrys_", 32),
    ("whsec_", 24),
    ("xoxa-", 20),
    ("xoxb-", 20),
    ("xoxp-", 20),
    ("ya29.", 32),
];

/// For each first byte of a prefix, a bit for each second one. The two cases of a letter share theirs.
const TOKEN_STARTS: [u32; 256] = {
    let (mut table, mut at) = ([0; 256], 0);
    while at <= TOKEN_PREFIXES.len() {
        let prefix = if at < TOKEN_PREFIXES.len() { TOKEN_PREFIXES[at].0.as_bytes() } else { KEY_START };
        table[prefix[0] as usize] |= 1 << (prefix[1] % 32);
        at += 1;
    }
    table
};

/// How surely a name holds a secret.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Naming {
    /// Whatever its value is.
    Password,
    /// As a header does, to the end of the line.
    Header,
    /// If the value looks like one, since parsers and maps also speak of tokens and keys.
    Token,
}

pub(super) fn may_start_token(text: &[u8]) -> bool {
    matches!(*text, [first, second, ..] if TOKEN_STARTS[usize::from(first)] >> (second % 32) & 1 == 1)
}

/// A token of a known issuer, a JSON Web Token, or the body of a private key.
pub(super) fn token(word: Word) -> Option<Range<usize>> {
    let text = word.onward();
    // Nearly every frame has the word `in`.
    if !may_start_token(text) || word.after().starts_with(b" ") && word.bytes().len() < KEY_START.len() {
        return None;
    }
    if word.bytes() == KEY_START {
        return private_key(word);
    }
    let (prefix, least) = (TOKEN_PREFIXES.iter())
        .find(|(prefix, _)| prefix.as_bytes()[..2] == text[..2] && text.starts_with(prefix.as_bytes()))?;
    let has_dots = prefix.ends_with('.') || *prefix == "eyJ";
    let is_part = |byte: u8| is_word(byte) || byte == b'-' || (has_dots && byte == b'.');
    let rest = &text[prefix.len()..];
    let start = &rest[..span(rest, LOOKAHEAD, is_part)];
    // Functions such as `sk_test_and_set_bit` have no digit and no capital.
    let is_random = start.iter().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
    (start.len() >= *least && is_random)
        .then(|| word.start..word.start + prefix.len() + span(rest, usize::MAX, is_part))
}

fn private_key(word: Word) -> Option<Range<usize>> {
    let title = &word.after()[..span(word.after(), LOOKAHEAD, |it| it.is_ascii_uppercase() || it == b' ')];
    if !word.before().ends_with(b"--") || memchr::memmem::find(title, b"PRIVATE KEY").is_none() {
        return None;
    }
    let start = word.end + title.len() + span(&word.after()[title.len()..], 5, |byte| byte == b'-');
    let body = &word.text[start..];
    let length = match memchr::memmem::find(body, b"--") {
        Some(length) if span(&body[length..], 8, |it| it == b'-') >= 4 && length < 4 * MAX_QUOTED_BYTES => {
            length
        }
        // A key that is cut off ends with its Base64.
        _ => span(body, usize::MAX, |byte| byte.is_ascii_alphanumeric() || b"+/=\r\n\\".contains(&byte)),
    };
    (length > LOOKAHEAD / 2).then_some(start..start + length)
}

/// What follows a name such as `password`, a scheme such as `Bearer`, or the scheme of a URL.
pub(super) fn after_name(word: Word) -> Option<Range<usize>> {
    let range = match word.after() {
        [b':', b'/', b'/', rest @ ..] => {
            let authority = span(rest, MAX_USER_INFO_BYTES, |it| it > b' ' && !b"/\"<>\\".contains(&it));
            Some(word.end + 3..word.end + 3 + memchr::memrchr(b'@', &rest[..authority])?)
        }
        [b' ', rest @ ..] if matches!(word.bytes(), b"Bearer" | b"bearer" | b"Basic") => {
            let is_part = |byte: u8| is_word(byte) || b"-.~+/=".contains(&byte);
            looks_random(&rest[..span(rest, LOOKAHEAD, is_part)])
                .then(|| word.end + 1..word.end + 1 + span(rest, usize::MAX, is_part))
        }
        _ => value(word),
    }?;
    let is_done = word.text[range.start..].starts_with(Class::Secret.replacement().as_bytes());
    (!range.is_empty() && !is_done).then_some(range)
}

/// What a name says of its value. It goes by the name's end, so `InvalidTokenError` says nothing.
pub(super) fn naming(name: &[u8]) -> Option<Naming> {
    let ends = |endings: &[&str]| endings.iter().any(|ending| ends_with_any_case(name, ending));
    match name.last()?.to_ascii_lowercase() {
        b'd' if ends(&["password", "passwd", "_pwd"]) || name == b"Pwd" => Some(Naming::Password),
        b'd' if ends(&["sessionid", "session_id", "sessid"]) => Some(Naming::Token),
        b'e' if ends(&["passphrase"]) => Some(Naming::Password),
        b'e' if ends(&["cookie"]) => Some(Naming::Header),
        b'h' if ends(&["auth"]) => Some(Naming::Token),
        b'l' if ends(&["credential"]) => Some(Naming::Token),
        b'n' if ends(&["authorization"]) => Some(Naming::Header),
        b'n' if ends(&["token"]) => Some(Naming::Token),
        b's' if ends(&["_pass"]) && name.iter().all(|it| !it.is_ascii_lowercase()) => Some(Naming::Password),
        b's' if ends(&["credentials", "cookies"]) => Some(Naming::Token),
        b't' if ends(&["secret"]) => Some(Naming::Password),
        b'v' if ends(&["cvv"]) => Some(Naming::Password),
        b'y' if ends(&["key"]) => {
            let stem = &name[..name.len() - 3];
            let stem = &stem[..stem.len() - tail(stem, 1, |byte| !byte.is_ascii_alphanumeric()).len()];
            let uses = ["api", "access", "account", "secret", "private", "encryption", "signing", "license"];
            match uses.iter().any(|it| ends_with_any_case(stem, it)) {
                true => Some(Naming::Password),
                false => (name.ends_with(b"_KEY") || name == b"sentry_key").then_some(Naming::Token),
            }
        }
        _ => None,
    }
}

/// The value in `name=value`, `"name": "value"`, `--name value`, gdb's `name=0x5010 "value"` and the like.
fn value(word: Word) -> Option<Range<usize>> {
    let text = word.text;
    let is_in_query = || matches!(word.before(), [.., b'?' | b'&']);
    let naming = match word.bytes() {
        b"key" | b"Key" | b"sig" | b"signature" | b"Signature" if is_in_query() => Naming::Token,
        // Headers and flags join their words with hyphens.
        b"key" | b"Key" | b"KEY" => {
            naming(tail(&text[word.floor..word.end], 16, |it| is_word(it) || it == b'-'))?
        }
        // Elsewhere than in a connection string, it is the working folder.
        b"PWD" | b"pwd" if word.before().trim_ascii_end().ends_with(b";") => Naming::Password,
        name if is_in_query() => naming(name).map(|_| Naming::Password)?,
        name => naming(name)?,
    };
    let is_blank = |byte| matches!(byte, b' ' | b'\t');
    let mut at = word.end + span(word.after(), 2, |byte| b"\"'\\".contains(&byte));
    at += span(&text[at..], 16, is_blank);
    let name_start = tail(word.before(), 32, |byte| is_word(byte) || byte == b'-');
    let opening = &word.before()[..word.before().len() - name_start.len()];
    let is_flag = || name_start.starts_with(b"--");
    let is_in_pair = matches!(opening, [.., b'(', b'"' | b'\''] | [.., b'(', b'b', b'"' | b'\'']);
    let (sign, is_sentence) = match text[at..] {
        [b':', b':', ..] | [b'=', b'=', ..] => return None,
        [b'=', b'>', ..] | [b':', b'=', ..] => (2, false),
        [b'=', ..] => (1, false),
        [b'>', ..] if at == word.end && opening.ends_with(b"<") && has_closing_tag(&text[at..]) => (1, false),
        // A command's arguments or a header, as a list of strings.
        [b',', ..] if at > word.end && (is_flag() || is_in_pair) => (1, false),
        [b':', ..] => (1, true),
        [first, ..] if at > word.end && first != b'-' && is_flag() => (0, false),
        _ => return None,
    };
    at += sign;
    at += span(&text[at..], 16, is_blank);
    at += pointer_length(&text[at..])?;
    // Python marks bytes and Unicode before the quote.
    at += usize::from(matches!(text[at..], [b'b' | b'u', b'"' | b'\'', ..]));

    if let [quote @ (b'"' | b'\''), ..] | [b'\\', quote @ b'"', ..] = text[at..] {
        let closing = &text[at..at + 1 + usize::from(text[at] != quote)];
        let start = at + closing.len();
        let is_secret = naming != Naming::Token || quoted_length(&text[start..], closing, LOOKAHEAD) >= 8;
        return is_secret.then(|| start..start + quoted_length(&text[start..], closing, MAX_QUOTED_BYTES));
    }
    let rest = &text[at..];
    let is_part = |byte: u8| byte > b' ' && !b"\"'&,;)]}<>\\".contains(&byte);
    let start = &rest[..span(rest, LOOKAHEAD, is_part)];
    let name = span(start, LOOKAHEAD, |byte| is_word(byte) || byte == b'.');
    let is_code = matches!(start.get(name), Some(b'(' | b'[' | b'{'))
        || is_one_of(start, &["null", "nil", "none", "true", "false", "undefined"]);
    match naming {
        _ if start.is_empty() || is_code => None,
        // Structures also have fields called `cookie`, which debuggers print with blanks around the sign.
        Naming::Header if !is_sentence && text[at - 1] == b' ' => None,
        Naming::Header => Some(at..at + span(rest, usize::MAX, |it| it >= b' ' && !b"\"'\\".contains(&it))),
        Naming::Token if !looks_random(start) && (is_sentence || start.len() < 12) => None,
        Naming::Token | Naming::Password => Some(at..at + span(rest, usize::MAX, is_part)),
    }
}

fn has_closing_tag(text: &[u8]) -> bool {
    text[span(text, MAX_QUOTED_BYTES, |byte| byte != b'<')..].starts_with(b"</")
}

/// The length of the `0x5010 <buffer> ` before a string in gdb's arguments, or 0 for another value.
/// `None` for a bare pointer.
fn pointer_length(text: &[u8]) -> Option<usize> {
    let Some(digits) = text.strip_prefix(b"0x") else { return Some(0) };
    let mut length = 2 + span(digits, 16, |byte| byte.is_ascii_hexdigit());
    if text[length..].starts_with(b" <") {
        length = text.len().min(length + span(&text[length..], LOOKAHEAD, |byte| byte != b'>') + 1);
    }
    match text[length..] {
        [b' ', b'"', ..] => Some(length + 1),
        [] | [b',' | b')' | ..=b' ', ..] => None,
        _ => Some(0),
    }
}

/// The length up to the closing quote, or to the end of the line.
fn quoted_length(text: &[u8], closing: &[u8], limit: usize) -> usize {
    let mut at = 0;
    while at < text.len() && !text[at..].starts_with(closing) && text[at] >= b' ' {
        // A cut must not fall inside a character.
        if at >= limit && text[at].is_ascii() {
            break;
        }
        at += 1 + usize::from(text[at] == b'\\' && text.get(at + 1).is_some_and(u8::is_ascii_graphic));
    }
    at
}

fn looks_random(text: &[u8]) -> bool {
    let has = |test: fn(&u8) -> bool| text.iter().skip(1).any(test);
    text.len() >= 8 && (has(u8::is_ascii_digit) || (has(u8::is_ascii_uppercase) && text.len() >= 16))
}
