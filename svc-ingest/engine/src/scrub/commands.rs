//! Finds secrets in command lines, written as strings or as printed lists of arguments.
//!
//! This file handles short flags, whose meaning depends on the program. Flags that name their secret, such as
//! `--password`, are read by `pairs`.

use std::ops::Range;

use super::{
    bytes::{is_blank, skip, to_line_end},
    literals::{bare_end, is_quote, quoted},
    names::Secrecy,
    values::{is_generated, is_secret, looks_random},
    word::Word,
};

const MAX_LINE_BYTES: usize = 2048;

/// Where a program's secret is among its arguments.
#[derive(Clone, Copy)]
enum SecretPosition {
    /// In the argument after one of these flags, or joined to the flag.
    Flag(&'static [&'static str]),
    /// Only joined to this flag.
    Joined(&'static str),
    /// In the value of one of these flags, after the user's name and this separator.
    Login(&'static [&'static str], u8),
    /// As `user/password`, in any argument.
    Positional,
    /// In any argument that looks random and is not a flag or a path.
    Anywhere,
}

/// Prefixes of the names of programs or subcommands, and where each takes a secret.
const PROGRAMS: [(&str, SecretPosition); 19] = [
    ("curl", SecretPosition::Login(&["-u", "-U", "--user", "--proxy-user"], b':')),
    ("curl", SecretPosition::Flag(&["-b", "--oauth2-bearer"])),
    ("smbclient", SecretPosition::Login(&["-U", "--user"], b'%')),
    ("mysql", SecretPosition::Joined("-p")),
    ("mariadb", SecretPosition::Joined("-p")),
    ("7z", SecretPosition::Joined("-p")),
    ("mongo", SecretPosition::Flag(&["-p"])),
    ("sshpass", SecretPosition::Flag(&["-p"])),
    ("login", SecretPosition::Flag(&["-p"])),
    ("redis", SecretPosition::Flag(&["-a"])),
    ("ldap", SecretPosition::Flag(&["-w"])),
    ("sqlcmd", SecretPosition::Flag(&["-P"])),
    ("zip", SecretPosition::Flag(&["-P"])),
    ("unzip", SecretPosition::Flag(&["-P"])),
    ("ipmitool", SecretPosition::Flag(&["-P"])),
    ("openssl", SecretPosition::Flag(&["-k", "-K", "-passin", "-passout"])),
    ("sqlplus", SecretPosition::Positional),
    ("htpasswd", SecretPosition::Anywhere),
    ("SecureString", SecretPosition::Anywhere),
];

pub(super) fn triggers() -> impl Iterator<Item = &'static str> {
    PROGRAMS.iter().map(|(name, _)| *name).chain(["-p"])
}

/// For each program, the offset up to which its arguments have been read.
#[derive(Default)]
pub(super) struct ReadOffsets([usize; PROGRAMS.len()]);

/// Adds the secret arguments to `found`, if `word` is a program that takes secrets.
pub(super) fn read(word: Word, offsets: &mut ReadOffsets, found: &mut Vec<Range<usize>>) {
    // After `-p`, a generated value is a password whatever the program is.
    if word.bytes().is_empty() && matches!(word.after(), [b'-', b'p' | b'P', b' ' | b'"' | b'\'' | b'\\', ..])
    {
        let line = to_line_end(word.text, word.end, 256);
        let start = skip(line, word.end + 2, 2, |byte| is_quote(byte) || byte == b'\\');
        let is_password =
            |it: &Range<usize>| is_generated(&line[it.clone()]) && !line[it.clone()].contains(&b'/');
        found.extend(arguments(line, start).next().filter(is_password));
    }
    let name_end = skip(word.text, word.end, 8, |byte| byte.is_ascii_lowercase() || b"-.".contains(&byte));
    let start = skip(word.text, name_end, 4, |byte| is_quote(byte) || byte == b'\\');
    if !matches!(word.text.get(start), Some(b' ' | b',')) {
        return;
    }
    for ((program, position), done) in PROGRAMS.iter().zip(&mut offsets.0) {
        if start < *done || !word.bytes().starts_with(program.as_bytes()) {
            continue;
        }
        let line = to_line_end(word.text, start, MAX_LINE_BYTES);
        let mut arguments = arguments(line, start);
        while let Some(argument) = arguments.next() {
            *done = argument.end;
            let value = position.secret(line, argument, &mut arguments);
            if let Some(value) = value.filter(|it| is_secret(&line[it.clone()], Secrecy::Certain)) {
                found.push(value);
                // The remaining arguments belong to the command that sshpass runs.
                if *program == "sshpass" {
                    break;
                }
            }
        }
    }
}

impl SecretPosition {
    fn secret(
        self,
        line: &[u8],
        argument: Range<usize>,
        rest: &mut impl Iterator<Item = Range<usize>>,
    ) -> Option<Range<usize>> {
        let bytes = &line[argument.clone()];
        let joined = |flag: &str| {
            let value = bytes.strip_prefix(flag.as_bytes())?;
            let start = argument.start + flag.len() + usize::from(value.starts_with(b"="));
            let is_other_flag = (flag.len() > 2 || flag == "-k") && !value.starts_with(b"=");
            (!is_other_flag).then(|| quoted(line, start).map_or(start..argument.end, |it| it.content))
        };
        let mut value_of = |flags: &[&str]| {
            // Short flags may be grouped, as in `-sSu`.
            let ends_group = |flag: &str| {
                matches!(bytes, [b'-', group @ .., last] if flag.as_bytes()[1..] == [*last]
                    && group.len() <= 4 && group.iter().all(|letter| b"sSfLkvi".contains(letter)))
            };
            match flags.iter().any(|flag| flag.as_bytes() == bytes || ends_group(flag)) {
                true => rest.next().filter(|next| !line[next.clone()].starts_with(b"-")),
                false => flags.iter().find_map(|flag| joined(flag)),
            }
        };
        let after = |range: Range<usize>, separator: u8| {
            Some(range.start + memchr::memchr(separator, &line[range.clone()])? + 1..range.end)
        };
        match self {
            Self::Flag(flags) => value_of(flags),
            Self::Joined(flag) => joined(flag).filter(|_| bytes.len() > flag.len()),
            Self::Login(flags, separator) => {
                let login = value_of(flags)?;
                // An API key may be passed as the user's name, with an empty password.
                after(login.clone(), separator)
                    .map(|it| if it.is_empty() { login.start..it.start - 1 } else { it })
            }
            Self::Anywhere => {
                let is_plain = !bytes.starts_with(b"-") && !bytes.iter().any(|byte| b"/=.:".contains(byte));
                (is_plain && bytes.len() >= 8 && looks_random(bytes)).then_some(argument)
            }
            Self::Positional => {
                after(argument.clone(), b'/').filter(|_| bytes.first().is_some_and(u8::is_ascii_alphabetic))
            }
        }
    }
}

/// Iterates over the arguments without their quotes, up to the end of the list or of the shell command.
fn arguments(line: &[u8], mut at: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        at = skip(line, at, usize::MAX, |byte| is_blank(byte) || byte == b',');
        let (argument, end) = match quoted(line, at) {
            Some(string) => (string.content, string.end),
            // A flag joined to a string, as in `-p'a b'`.
            None if line.get(at) == Some(&b'-') && line.get(at + 2).copied().is_some_and(is_quote) => {
                let end = quoted(line, at + 2)?.end;
                (at..end, end)
            }
            None => Some(bare_end(line, at)).filter(|end| *end > at).map(|end| (at..end, end))?,
        };
        at = end;
        Some(argument)
    })
}
