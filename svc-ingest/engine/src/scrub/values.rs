//! Decides whether the value after a sensitive name is a secret, rather than prose, source code or a placeholder.

use super::{
    bytes::{is_one_of, is_word, span},
    names::{self, Secrecy},
};

/// Empty values, booleans, type names, and the placeholders of other scrubbers.
#[rustfmt::skip]
const KEYWORDS: [&str; 30] = [
    "*string", "basic", "bearer", "optional.empty",
    "bool", "bytes", "empty", "false", "filtered", "hidden", "include", "int", "masked", "nil", "no", "none",
    "null", "off", "omit", "on", "optimized out", "optional", "redacted", "same-origin", "str", "string", "true",
    "undefined", "value optimized out", "yes",
];
/// Words that error messages use to describe what is wrong with a secret.
#[rustfmt::skip]
const ERROR_WORDS: [&str; 25] = [
    "blank", "cannot", "denied", "eof", "error", "expected", "expired", "failed", "forbidden", "incorrect",
    "invalid", "least", "malformed", "mismatch", "most", "missing", "must", "not", "required", "revoked", "should",
    "timeout", "too", "unauthorized", "unknown",
];

/// Whether a value is a secret, under a name of the given secrecy.
pub(super) fn is_secret(value: &[u8], secrecy: Secrecy) -> bool {
    if is_keyword(value) || is_placeholder(value) || is_path(value) || is_error_message(value) {
        return false;
    }
    let is_number = value.iter().all(u8::is_ascii_digit);
    match secrecy {
        Secrecy::Certain | Secrecy::Header => true,
        // Spaces indicate prose, or a printed object whose fields are classified by their own names.
        _ if value.contains(&b' ') => false,
        Secrecy::Likely if is_number => value.len() >= 6,
        Secrecy::Likely => {
            looks_random(value) || (value.len() >= 11 && value.iter().all(u8::is_ascii_lowercase))
        }
        Secrecy::Rare => {
            let is_digest = value.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-');
            is_generated(value)
                || (value.len() >= 16 && character_class_changes(value) * 3 >= value.len() && !is_digest)
        }
    }
}

pub(super) fn is_keyword(value: &[u8]) -> bool {
    let inner = match value {
        [b'<' | b'[' | b'(', inner @ .., b'>' | b']' | b')'] => inner,
        _ => value,
    };
    inner.is_empty() || is_one_of(inner.trim_ascii_end(), &KEYWORDS)
}

/// Whether a value mixes letters and digits, or changes case more often than an identifier does.
pub(super) fn looks_random(value: &[u8]) -> bool {
    let has = |test: fn(&u8) -> bool| value.iter().any(test);
    let is_mixed = has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic);
    value.len() >= 4 && (is_mixed || (value.len() >= 8 && character_class_changes(value) * 3 > value.len()))
}

/// Whether a value looks machine-generated: long, in mixed case, and changing between character classes too often for
/// an identifier. Hashes and UUIDs do not count, since they have only one case.
pub(super) fn is_generated(value: &[u8]) -> bool {
    let has = |test: fn(&u8) -> bool| value.iter().filter(|byte| test(byte)).count() >= 2;
    value.len() >= 12
        && has(u8::is_ascii_lowercase)
        && has(u8::is_ascii_uppercase)
        && character_class_changes(value) * 10 >= value.len() * 3
        && !is_pronounceable(value)
}

/// Whether at least a quarter of the letters are vowels, as in identifiers such as `getUtf8ByteAt`.
fn is_pronounceable(value: &[u8]) -> bool {
    let count = |test: fn(&u8) -> bool| value.iter().filter(|byte| test(byte)).count();
    count(|byte| b"aeiouy".contains(byte)) * 4 >= count(u8::is_ascii_alphabetic)
}

/// Whether a value is the name of an algorithm or a resource, such as `sha256` or `webhook-tls-2`.
pub(super) fn is_term(value: &[u8]) -> bool {
    let letters = &value[..span(value, 16, |byte| byte.is_ascii_alphabetic())];
    let is_lower = !value.iter().any(u8::is_ascii_uppercase);
    is_one_of(letters, &["aes", "argon", "base", "md", "pbkdf", "sha", "utf"])
        || (is_lower && letters.len() >= 3 && value.get(letters.len()) == Some(&b'-'))
}

/// Whether a value is an ordinary word, in lower case or capitalised.
pub(super) fn is_plain_word(value: &[u8]) -> bool {
    matches!(value, [first, rest @ ..] if first.is_ascii_alphabetic()
        && rest.iter().all(|byte| byte.is_ascii_lowercase() || b"'-:.".contains(byte)))
}

/// Whether a value is a variable or a field in source code, such as `self.password` or `db_pass`.
pub(super) fn is_identifier(value: &[u8]) -> bool {
    let value = value.strip_prefix(b"@").or(value.strip_prefix(b"&")).unwrap_or(value);
    value.first().is_some_and(|first| is_word(*first))
        && value.iter().all(|byte| is_word(*byte) || b".:->".contains(byte))
        && !looks_random(value)
        && !value[0].is_ascii_digit()
}

/// Counts the changes between digits, lower case and upper case. A change from upper to lower case does not count,
/// because every capitalised word has one.
fn character_class_changes(value: &[u8]) -> usize {
    let is_change = |&&[a, b]: &&[u8; 2]| {
        let are_alphanumeric = a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric();
        are_alphanumeric
            && (a.is_ascii_digit() != b.is_ascii_digit()
                || (a.is_ascii_lowercase() && b.is_ascii_uppercase()))
    };
    value.array_windows().filter(is_change).count()
}

/// Whether a value is a placeholder in a template, a query or a usage line, or has no letter or digit at all.
fn is_placeholder(value: &[u8]) -> bool {
    let is_name = |name: &[u8]| name.iter().all(|byte| is_word(*byte)) && !looks_random(name);
    match value {
        [b'$' | b'#', b'{' | b'(', ..] | [b'{', b'{', ..] | [b'%', b'(', ..] | [b'%', b's' | b'v' | b'q'] => {
            true
        }
        [b'%', .., b')', b'%'] => true,
        [b'B', b'e', b'a', b'r', b'e', b'r', b' ', rest @ ..] if rest.len() < 64 => is_placeholder(rest),
        [b'$' | b':' | b'@', name @ ..] | [b'{' | b'<' | b'%', name @ .., b'}' | b'>' | b'%'] => {
            is_name(name)
        }
        _ => !value.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii()),
    }
}

fn is_path(value: &[u8]) -> bool {
    let rest = match value {
        [b'/', rest @ ..] | [b'.' | b'~', b'/', rest @ ..] | [b'A'..=b'Z', b':', b'\\', rest @ ..] => rest,
        _ => return false,
    };
    // Base64 may also start with a slash.
    span(rest, 3, |byte| byte.is_ascii_alphabetic() || byte == b'.') == 3
        && character_class_changes(rest) * 5 < rest.len()
}

/// Whether a value is an error message, such as "This field is required."
fn is_error_message(value: &[u8]) -> bool {
    let mut words = value.split(|byte| b" .,:".contains(byte));
    words.clone().any(|word| is_one_of(word, &ERROR_WORDS))
        && words.all(|word| !looks_random(word) || names::length(word) < word.len())
}
