//! The rules for personal data: home directories, email and IP addresses, and card numbers.

use std::{
    net::{Ipv4Addr, Ipv6Addr},
    ops::Range,
};

use super::{
    bytes::{is_one_of, is_word, span, tail},
    finding::{Category, Finding, TextKind},
    names::{self, Subject},
    word::Word,
};

pub(super) const TRIGGERS: [&str; 9] =
    ["home", "users", "ngs\\", "ngs/", "@", "~.~.", "~.~~", "$$$:", "~~~~"];

const MAX_NAME_BYTES: usize = 64;
const MAX_DOMAIN_BYTES: usize = 255;
/// The directories that may contain `home` or `Users`, besides the root and a Windows drive.
const HOME_PARENTS: [&str; 6] = ["/usr", "/var", "/export", "/data", "/mnt", "/System/Volumes/Data"];
/// Extensions that mark a name with `@` as a file or a systemd unit, as in `icon@2x.png` and `getty@tty1.service`.
const FILE_EXTENSIONS: [&str; 14] =
    ["js", "mjs", "cjs", "ts", "png", "jpg", "svg", "jar", "dll", "so", "service", "socket", "slice", "sock"];

pub(super) fn read(word: Word, text_kind: TextKind) -> Option<Finding> {
    let found = |category| move |range| Finding { range, category };
    let first = *word.bytes().first()?;
    let home = home_directory(word).map(found(Category::User));
    home.or_else(|| match word.after().first() {
        _ if text_kind == TextKind::Code => None,
        Some(b'@') => email(word).map(found(Category::Email)),
        _ if !first.is_ascii_hexdigit() => None,
        Some(b':') if word.bytes().len() <= 4 => ipv6(word).map(found(Category::Address)),
        Some(b'.') if word.bytes().len() <= 3 => ipv4(word).map(found(Category::Address)),
        _ => card(word).map(found(Category::Card)),
    })
}

/// The user's name in `/home/NAME`, `/Users/NAME` or `C:\Users\NAME`, where `word` is the directory before it.
fn home_directory(word: Word) -> Option<Range<usize>> {
    let parent = match word.bytes() {
        b"home" | b"Users" | b"users" | b"USERS" => word.before(),
        b"Settings" => word.before().strip_suffix(b"Documents and ")?,
        _ => return None,
    };
    let slashes = tail(parent, 4, is_separator).len();
    let parent = &parent[..parent.len() - slashes];
    // A directory called `home` inside a repository is not a home directory.
    let above = tail(parent, 32, |byte| is_word(byte) || b"/.-".contains(&byte));
    let on_drive = matches!(parent, [.., letter, b':'] if letter.is_ascii_alphabetic())
        || matches!(above, [.., b'/', letter] if letter.is_ascii_lowercase());
    let at_root = above.is_empty() || HOME_PARENTS.iter().any(|directory| above == directory.as_bytes());
    let is_home = match word.bytes() {
        b"home" | b"Users" => at_root || on_drive,
        _ => on_drive,
    };
    if slashes == 0 || !is_home {
        return None;
    }
    let start = word.end + Some(span(word.after(), 4, is_separator)).filter(|slashes| *slashes > 0)?;
    let rest = &word.text[start..];
    let is_name = |byte: u8| is_word(byte) || byte >= 0x80 || b".-@$~+".contains(&byte);
    let is_directory = |length: usize| rest.get(length).copied().is_some_and(is_separator);
    let with_blanks = span(rest, MAX_NAME_BYTES, |byte| is_name(byte) || b" '".contains(&byte));
    let mut length = span(rest, usize::MAX, is_name);
    if on_drive && length < with_blanks && is_directory(with_blanks) && rest[with_blanks - 1] != b' ' {
        length = with_blanks;
    } else if !is_directory(length) {
        length -= tail(&rest[..length], length, |byte| byte == b'.').len();
        // Containers often have their program directly in that directory, as in `/home/main.py`.
        let ending = tail(&rest[..length], 4, |byte| byte.is_ascii_lowercase()).len();
        let is_ending =
            (1..=3).contains(&ending) || is_one_of(&rest[length - ending..length], &["html", "json", "aspx"]);
        if is_ending && rest[..length - ending].ends_with(b".") {
            return None;
        }
    }
    (length > 0 && rest[..length] != *Category::User.replacement().as_bytes())
        .then_some(start..start + length)
}

/// Finds the email address whose `@` follows `word`.
fn email(word: Word) -> Option<Range<usize>> {
    let rest = word.after().strip_prefix(b"@")?;
    let mut domain =
        &rest[..span(rest, MAX_DOMAIN_BYTES, |it| it.is_ascii_alphanumeric() || b".-".contains(&it))];
    while let [start @ .., b'.' | b'-'] = domain {
        domain = start;
    }
    let ending = &domain[domain.iter().rposition(|byte| *byte == b'.').filter(|dot| *dot > 0)? + 1..];
    let is_country_or_kind = (2..=24).contains(&ending.len())
        && (ending.iter().all(u8::is_ascii_lowercase) || ending.iter().all(u8::is_ascii_uppercase));
    // Browsers print a frame as `function@file.ext:line`.
    let is_frame = matches!(rest[domain.len()..], [b':', b'0'..=b'9', ..] | [b'_', ..]);
    if !is_country_or_kind || word.bytes() == b"git" || is_frame || is_one_of(ending, &FILE_EXTENSIONS) {
        return None;
    }
    let earlier = tail(word.before(), MAX_NAME_BYTES, |byte| is_word(byte) || b".+-".contains(&byte));
    Some(word.start - earlier.len()..word.text.len() - rest.len() + domain.len())
}

/// Finds an IPv4 address. Versions have the same form, so the preceding words decide, or else the numbers do.
fn ipv4(word: Word) -> Option<Range<usize>> {
    let mut length = span(word.with_rest(), 17, |byte| byte.is_ascii_digit() || byte == b'.');
    length -= tail(&word.with_rest()[..length], 3, |byte| byte == b'.').len();
    let address: Ipv4Addr = str::from_utf8(&word.with_rest()[..length]).ok()?.parse().ok()?;
    let after = &word.with_rest()[length..];
    let continues = matches!(after, [byte, ..] | [b'.', byte, ..] if is_word(*byte));
    let has_port = matches!(after, [b':', b'0'..=b'9', ..]);
    let gap = tail(word.before(), 6, |byte| b" =:>\"'([".contains(&byte)).len();
    let lead = &word.before()[..word.before().len() - gap];
    let is_version = match word.before() {
        [.., b'/', b'/'] | [.., b'@'] => false,
        [.., byte, b'.' | b'-'] if is_word(*byte) => true,
        [.., byte, b'/'] if is_word(*byte) => !address.is_private() && has_version_shape(address),
        [.., b'=' | b'>' | b'<' | b'~', b'='] => true,
        _ if matches!(after, [b'-' | b'+', b'a'..=b'z', ..]) => true,
        _ => match names::subject(tail(lead, 32, |byte| is_word(byte) || b".-".contains(&byte))) {
            Some(subject) => subject == Subject::Version,
            // Access logs start with the client's address.
            None => has_version_shape(address) && !after.starts_with(b" - "),
        },
    };
    (!continues && identifies_host(address) && (has_port || !is_version))
        .then_some(word.start..word.start + length)
}

pub(super) fn identifies_host(address: Ipv4Addr) -> bool {
    !address.is_loopback() && !matches!(address.octets()[0], 0 | 255)
}

/// Whether an address looks like a version. Versions have small numbers and zeros, which few public addresses have.
fn has_version_shape(address: Ipv4Addr) -> bool {
    let [major, minor, patch, build] = address.octets();
    let is_small = major < 32 && minor < 32 && patch < 32;
    !address.is_private() && (is_small || build == 0 || (minor == 0 && major < 100))
}

fn ipv6(word: Word) -> Option<Range<usize>> {
    let mut length = span(word.with_rest(), 46, |byte| byte.is_ascii_hexdigit() || b":.".contains(&byte));
    if word.with_rest().get(length).copied().is_some_and(is_word) || word.before().ends_with(b"::") {
        return None;
    }
    length -= tail(&word.with_rest()[..length], 3, |byte| b":.".contains(&byte)).len();
    let text = &word.with_rest()[..length];
    let first = str::from_utf8(text).ok()?.parse::<Ipv6Addr>().ok()?.segments()[0];
    // Only global and local unicast addresses count, because C++ names such as `face::add` also parse as addresses.
    let is_assigned = matches!(first, 0x2000..=0x3fff | 0xfc00..=0xfdff | 0xfe80);
    (is_assigned && text.iter().any(u8::is_ascii_digit)).then_some(word.start..word.start + length)
}

/// Finds a card number with a known issuer and a valid check digit. The digits may be written in groups.
fn card(word: Word) -> Option<Range<usize>> {
    let lengths: &[usize] = match word.bytes() {
        [b'3', b'4' | b'7', _, _, ..] => &[15],
        // A number of 19 digits counts only in groups, because otherwise it is usually just a large number.
        [b'4' | b'6', _, _, _] => &[16, 19],
        [b'4' | b'6', _, _, _, ..] => &[16],
        [b'5', b'1'..=b'5', _, _, ..] | [b'2', b'2'..=b'7', _, _, ..] | [b'3', b'5', _, _, ..] => &[16],
        _ => return None,
    };
    if word.before().ends_with(b".") {
        return None;
    }
    let (text, mut digits, mut count) = (word.with_rest(), [0; 19], 0);
    for (at, byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' if count < digits.len() => digits[count] = byte - b'0',
            b' ' | b'-' if [4, 8, 10, 12, 16].contains(&count) && text[at - 1].is_ascii_digit() => continue,
            _ => break,
        }
        count += 1;
        let ends_here = !text.get(at + 1).copied().is_some_and(is_word);
        if ends_here && lengths.contains(&count) && passes_luhn(&digits[..count]) {
            return Some(word.start..word.start + at + 1);
        }
    }
    None
}

fn passes_luhn(digits: &[u8]) -> bool {
    let weigh =
        |(position, digit): (usize, &u8)| if position % 2 == 0 { *digit } else { digit * 2 % 10 + digit / 5 };
    digits.iter().rev().enumerate().map(weigh).sum::<u8>().is_multiple_of(10)
}

fn is_separator(byte: u8) -> bool {
    matches!(byte, b'/' | b'\\')
}
