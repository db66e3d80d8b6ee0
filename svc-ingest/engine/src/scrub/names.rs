//! Classifies a name by its words, to decide whether its value is private. `dbPassword`, `DB_PASSWORD`, `db-password`
//! and `db.password` count as the same name.

use super::bytes::{ends_with_any_case, is_one_of, span};

/// How likely a name is to hold a secret, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Secrecy {
    /// Usually not a secret, as with `key` and `session`. Only a long random value is hidden.
    Rare,
    /// Often a secret, but parsers also have tokens and compilers have passes. The value decides.
    Likely,
    /// Always a secret, and the value may have several words, as in an `Authorization` header.
    Header,
    /// Always a secret.
    Certain,
}

/// Whether a name suggests that a number like `1.2.3.4` is a host's address or a version.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    Host,
    Version,
}

/// The words that make a name sensitive. Words of five letters or more also match at the end of a longer word, as in
/// `PGPASSWORD`.
const NOUNS: [(&str, Secrecy); 32] = [
    ("password", Secrecy::Certain),
    ("passwd", Secrecy::Certain),
    ("passphrase", Secrecy::Certain),
    ("passcode", Secrecy::Certain),
    ("pwd", Secrecy::Certain),
    ("secret", Secrecy::Certain),
    ("psk", Secrecy::Certain),
    ("cvv", Secrecy::Certain),
    ("cvc", Secrecy::Certain),
    ("ssn", Secrecy::Certain),
    ("iban", Secrecy::Certain),
    ("authorization", Secrecy::Header),
    ("cookie", Secrecy::Header),
    ("token", Secrecy::Likely),
    ("credential", Secrecy::Likely),
    ("creds", Secrecy::Likely),
    ("auth", Secrecy::Likely),
    ("pass", Secrecy::Likely),
    ("pw", Secrecy::Likely),
    ("pin", Secrecy::Likely),
    ("otp", Secrecy::Likely),
    ("totp", Secrecy::Likely),
    ("hmac", Secrecy::Rare),
    ("jwt", Secrecy::Likely),
    ("sessionid", Secrecy::Likely),
    ("sessid", Secrecy::Likely),
    ("key", Secrecy::Rare),
    ("session", Secrecy::Rare),
    ("code", Secrecy::Rare),
    ("sid", Secrecy::Rare),
    ("signature", Secrecy::Rare),
    ("sig", Secrecy::Rare),
];
/// Before `key`, `token` or `pass`, these words make it certain that the value is a secret.
#[rustfmt::skip]
const PURPOSES: [&str; 36] = [
    "access", "account", "admin", "api", "app", "auth", "bearer", "bind", "control", "preshared", "bot", "client", "csrf", "db", "encryption",
    "hmac", "key", "license", "mail", "master", "oauth", "priv", "private", "refresh", "require", "reset",
    "root", "secret", "security", "session", "shared", "signing", "smtp", "store", "subscription", "user",
];
/// After one of the `NOUNS`, these words name another form or copy of the same secret.
#[rustfmt::skip]
const FORMS: [&str; 24] = [
    "again", "attempt", "b", "base", "bytes", "confirm", "confirmation", "data", "dev", "digest", "hash",
    "header", "hex", "live", "new", "old", "pem", "plain", "prod", "raw", "repeat", "str", "string", "value",
];
/// A name that starts with one of these words is a boolean or a count.
const PREDICATES: [&str; 12] =
    ["allow", "ask", "enable", "has", "is", "max", "min", "no", "num", "show", "skip", "use"];
const HOST_WORDS: [&str; 14] = [
    "addr", "address", "client", "dns", "for", "gateway", "host", "hostname", "ip", "ipv", "peer", "proxy",
    "remote", "resolver",
];
const VERSION_WORDS: [&str; 13] = [
    "bios", "build", "dll", "driver", "exe", "kernel", "firmware", "fw", "jar", "release", "sdk", "ver",
    "version",
];

/// Every sensitive name contains one of these triggers.
pub(super) fn triggers() -> impl Iterator<Item = &'static str> {
    NOUNS.iter().map(|(noun, _)| *noun)
}

/// Whether the name alone is reason enough to hide a value, as for an attribute or a variable.
pub(super) fn holds_secret(name: &[u8]) -> bool {
    secrecy(name) > Some(Secrecy::Rare)
}

/// Classifies a name. The last significant word decides, so `password_confirmation` holds a secret and `password_file`
/// does not.
pub(super) fn secrecy(name: &[u8]) -> Option<Secrecy> {
    // In `password_for_replica`, only the words before "for" describe the value.
    let name =
        &name[..name.windows(5).position(|it| it.eq_ignore_ascii_case(b"_for_")).unwrap_or(name.len())];
    let mut words = words_from_end(name).skip_while(|word| is_one_of(word, &FORMS));
    let last = words.next()?;
    if is_one_of(last, &["id", "code"]) && name != b"code" {
        let owners = ["session", "sess", "auth", "authorization", "pin", "otp", "pass"];
        return is_one_of(words.next()?, &owners).then_some(Secrecy::Likely);
    }
    let singular = last.strip_suffix(b"s").or(last.strip_suffix(b"S"));
    let Some((stem, noun, secrecy)) = noun_of(last).or_else(|| noun_of(singular?)) else {
        // The last word may name the secret's owner, as in `API_KEY_SHOP`, or a property of the secret.
        return noun_of(words.next()?).map(|_| Secrecy::Rare);
    };
    let previous = if stem.is_empty() { words.next() } else { Some(stem) };
    let own_part = name.rsplit(|byte| *byte == b'.').next().unwrap_or(name);
    if words_from_end(own_part).last().is_some_and(|first| is_one_of(first, &PREDICATES)) {
        return None;
    }
    let is_variable = previous.is_some() && !name.iter().any(u8::is_ascii_lowercase);
    Some(match (noun, previous) {
        ("key", Some(kind)) if is_one_of(kind, &["public", "primary", "foreign", "cache", "sort"]) => {
            return None;
        }
        ("key", Some(kind)) if is_one_of(kind, &["user", "sentry"]) => Secrecy::Likely,
        ("key" | "token" | "pass" | "pw", Some(kind)) if is_one_of(kind, &PURPOSES) => Secrecy::Certain,
        ("token" | "pass" | "pw", _) if is_variable => Secrecy::Certain,
        // Test runners print `PASS: name`.
        ("pass", None) if name == b"PASS" => Secrecy::Rare,
        ("key", _) if is_variable => Secrecy::Likely,
        _ => secrecy,
    })
}

pub(super) fn subject(name: &[u8]) -> Option<Subject> {
    let last = words_from_end(name).next()?;
    if is_one_of(last, &VERSION_WORDS) || ends_with_any_case(last, "version") {
        return Some(Subject::Version);
    }
    // On its own, "for" is only a preposition. In `X-Forwarded-For` it names a host.
    (is_one_of(last, &HOST_WORDS) && name != b"for").then_some(Subject::Host)
}

/// If a word ends with one of the `NOUNS`, returns the letters before the noun, the noun and its secrecy.
fn noun_of(word: &[u8]) -> Option<(&[u8], &'static str, Secrecy)> {
    let last = word.last()?.to_ascii_lowercase();
    NOUNS.iter().filter(|(noun, _)| noun.as_bytes().last() == Some(&last)).find_map(|&(noun, secrecy)| {
        let stem = ends_with_any_case(word, noun).then(|| &word[..word.len() - noun.len()])?;
        (stem.is_empty() || noun.len() >= 5 || is_one_of(stem, &PURPOSES)).then_some((stem, noun, secrecy))
    })
}

/// The words of a name, last first. Digits and punctuation only separate them.
fn words_from_end(mut name: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = name.iter().rposition(u8::is_ascii_alphabetic)? + 1;
        let run = |test: fn(&u8) -> bool| name[..end].iter().rev().take_while(|byte| test(byte)).count();
        let start = match run(u8::is_ascii_lowercase) {
            0 => end - run(u8::is_ascii_uppercase),
            lower => {
                end - lower - usize::from(name[..end - lower].last().is_some_and(u8::is_ascii_uppercase))
            }
        };
        let word = &name[start..end];
        name = &name[..start];
        Some(word)
    })
}

/// The length of the name that a text starts with.
pub(super) fn length(text: &[u8]) -> usize {
    span(text, 64, is_part)
}

pub(super) fn is_part(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}
