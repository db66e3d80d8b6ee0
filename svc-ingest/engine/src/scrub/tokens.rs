//! Finds secrets that are recognisable by their format: API tokens, HTTP credentials and private keys.

use std::ops::Range;

use super::{
    bytes::{is_word, span},
    values::looks_random,
    word::Word,
};

/// How far the reader looks before it decides.
const LOOKAHEAD: usize = 64;
const MAX_KEY_BYTES: usize = 16 << 10;
const KEY_START: &str = "BEGIN";

/// The prefixes of known issuers' tokens, each with the minimum number of bytes that follow it.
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

pub(super) fn triggers() -> impl Iterator<Item = &'static str> {
    TOKEN_PREFIXES.iter().map(|(prefix, _)| *prefix).chain([KEY_START, "Bearer", "Basic"])
}

/// Finds a known issuer's token, a JSON Web Token, HTTP credentials, or the body of a private key.
pub(super) fn read(word: Word) -> Option<Range<usize>> {
    let text = word.with_rest();
    if let (b"Bearer" | b"bearer" | b"Basic", [b' ', rest @ ..]) = (word.bytes(), word.after()) {
        let is_part = |byte: u8| is_word(byte) || b"-.~+/=".contains(&byte);
        let start = &rest[..span(rest, LOOKAHEAD, is_part)];
        return (start.len() >= 8 && looks_random(start))
            .then(|| word.end + 1..word.end + 1 + span(rest, usize::MAX, is_part));
    }
    if word.bytes() == KEY_START.as_bytes() {
        return private_key(word);
    }
    let (prefix, least) = (TOKEN_PREFIXES.iter()).find(|(prefix, _)| text.starts_with(prefix.as_bytes()))?;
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
        Some(length) if span(&body[length..], 8, |it| it == b'-') >= 4 && length < MAX_KEY_BYTES => length,
        // A truncated key ends where its base64 ends.
        _ => span(body, usize::MAX, |byte| byte.is_ascii_alphanumeric() || b"+/=\r\n\\".contains(&byte)),
    };
    (length > LOOKAHEAD / 2).then_some(start..start + length)
}
