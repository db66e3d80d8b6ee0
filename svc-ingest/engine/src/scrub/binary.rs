//! Overwrites secrets in the strings of a dump or another binary file, and leaves all other bytes unchanged.

use std::{collections::HashSet, ops::Range};

use inquest_native::Content;

use super::{
    bytes::{is_word, span},
    find::{commands_in, findings},
    finding::TextKind,
    names,
};

const MASK: u8 = b'*';
/// Shorter strings are skipped, because a secret together with its name has at least this many characters.
const MIN_STRING_UNITS: usize = 7;
/// The shortest string that can be taken for an environment variable. It is longer than a pointer, so that a pointer is
/// never mistaken for a variable.
const MIN_VARIABLE_UNITS: usize = 9;
const POINTER_BYTES: usize = 8;
/// A copy of a secret is recognised by any piece of this size, which is the size of a register.
const PIECE_BYTES: usize = 8;
const MAX_PIECES: usize = 1 << 16;
/// Copies of a shorter finding are left alone, because it may be an ordinary word.
const MIN_TOKEN_BYTES: usize = 16;
/// Environment variables that help with debugging and are not private. They are scrubbed like ordinary text.
const HARMLESS_VARIABLES: [&str; 8] =
    ["LANG", "LC_ALL", "LD_LIBRARY_PATH", "LD_PRELOAD", "PATH", "SHELL", "TERM", "TZ"];

/// Overwrites the values of environment variables, wherever they are in the dump, and everything that the rules for
/// text find. The length and all pointers are preserved, so the dump unwinds as before.
pub fn dump(bytes: &mut [u8]) {
    let mapped = inquest_native::inspect(bytes).map(|summary| summary.mapped).unwrap_or_default();
    let regions = inquest_native::private_regions(bytes);
    let mut masker = Masker::new(&mapped);
    for region in &regions {
        let region_bytes = &mut bytes[region.range.clone()];
        match region.content {
            Content::Environment => region_bytes.split_mut(|byte| *byte == 0).for_each(|entry| {
                if let Some(value) = masker.variable(entry) {
                    entry[value].fill(MASK);
                }
            }),
            Content::CommandLine => masker.command_line(region_bytes),
            _ => {}
        }
    }
    arguments_in_memory(bytes);
    masker.all_strings(bytes);
    // Copies are not masked in the names of files and functions, because a password may well be the program's name.
    let mut start = 0;
    for names in regions.iter().filter(|region| matches!(region.content, Content::Text | Content::WideText)) {
        masker.mask_copies(&mut bytes[start..names.range.start]);
        start = names.range.end;
    }
    masker.mask_copies(&mut bytes[start..]);
}

/// Overwrites everything that the rules for text find in a binary file.
pub(super) fn file(bytes: &mut [u8]) {
    Masker { hides_variables: false, ..Masker::new(&[]) }.all_strings(bytes);
}

struct Masker<'a> {
    /// The process's mapped address ranges. Pointers into them are preserved.
    mapped: &'a [Range<u64>],
    hides_variables: bool,
    /// Every piece of `PIECE_BYTES` bytes of the secrets found so far.
    pieces: HashSet<[u8; PIECE_BYTES]>,
    /// Whether any piece starts with these two bytes. Without this filter, hashing every position would take seconds
    /// for a large dump.
    may_start: Vec<bool>,
}

impl<'a> Masker<'a> {
    fn new(mapped: &'a [Range<u64>]) -> Self {
        Self { mapped, hides_variables: true, pieces: HashSet::new(), may_start: vec![false; 1 << 16] }
    }

    fn all_strings(&mut self, bytes: &mut [u8]) {
        self.strings::<1>(bytes);
        // These two passes cover UTF-16 in either byte order and at either alignment.
        self.strings::<2>(bytes);
        if let Some(shifted) = bytes.get_mut(1..) {
            self.strings::<2>(shifted);
        }
    }

    /// Scrubs each run of text whose characters are `WIDTH` bytes apart.
    fn strings<const WIDTH: usize>(&mut self, bytes: &mut [u8]) {
        let (mut at, mut string, mut previous) = (0, Vec::new(), Previous::default());
        while at < bytes.len() {
            if !is_text(bytes[at]) {
                at += WIDTH;
                continue;
            }
            let units = bytes[at..]
                .chunks(WIDTH)
                .take_while(|it| is_text(it[0]) && it[1..].iter().all(|it| *it == 0));
            let length = units.count();
            let follows = at == previous.end + WIDTH;
            if length >= MIN_STRING_UNITS || (length > 0 && follows && previous.is_variable) {
                string.clear();
                string.extend(bytes[at..].iter().step_by(WIDTH).take(length));
                let follows_terminator = at < WIDTH || bytes[at - WIDTH] == 0;
                let (ranges, this) =
                    self.private_ranges(&string, follows_terminator, follows.then_some(previous));
                previous = Previous { end: at + length * WIDTH, ..this };
                for range in ranges {
                    let range = at + range.start * WIDTH..bytes.len().min(at + range.end * WIDTH);
                    let end = if WIDTH == 1 { self.pointer_at_end(bytes, &range) } else { range.end };
                    if WIDTH == 1 && !this.is_variable && end - range.start >= MIN_TOKEN_BYTES {
                        self.remember_secret(&bytes[range.start..end]);
                    }
                    bytes[range.start..end].iter_mut().step_by(WIDTH).for_each(|byte| *byte = MASK);
                }
            }
            at += length.max(1) * WIDTH;
        }
    }

    fn private_ranges(
        &mut self,
        string: &[u8],
        follows_terminator: bool,
        previous: Option<Previous>,
    ) -> (Vec<Range<usize>>, Previous) {
        let previous = previous.unwrap_or_default();
        let is_plain = span(string, MIN_VARIABLE_UNITS, |byte| byte.is_ascii()) == MIN_VARIABLE_UNITS;
        let may_be_variable =
            self.hides_variables && follows_terminator && (is_plain || previous.is_variable);
        let value = may_be_variable.then(|| self.variable(string)).flatten();
        let this = Previous { end: 0, is_variable: value.is_some(), is_secret_flag: is_secret_flag(string) };
        let ranges = match value {
            _ if previous.is_secret_flag && !string.starts_with(b"-") => {
                Vec::from_iter(Some(0..string.len()))
            }
            Some(value) if !value.is_empty() => vec![value],
            _ => findings(string, TextKind::Prose).into_iter().map(|finding| finding.range).collect(),
        };
        (ranges, this)
    }

    /// Returns the range to hide in `NAME=value`, which is empty for a harmless variable. Returns `None` if the string
    /// has another form.
    fn variable(&mut self, entry: &[u8]) -> Option<Range<usize>> {
        let (name, rest) = entry.split_at(span(entry, 256, is_word));
        let value = rest.strip_prefix(b"=").filter(|_| !name.is_empty())?;
        if HARMLESS_VARIABLES.iter().any(|harmless| harmless.as_bytes() == name) {
            return Some(0..0);
        }
        if names::holds_secret(name) {
            self.remember_secret(value);
        }
        Some(name.len() + 1..entry.len())
    }

    /// Scrubs a dump's command line. It needs its own pass because arguments can be shorter than `MIN_STRING_UNITS`.
    fn command_line(&mut self, bytes: &mut [u8]) {
        let secrets = secret_arguments(bytes);
        let mut follows_flag = false;
        for argument in bytes.split_mut(|byte| *byte == 0) {
            if std::mem::replace(&mut follows_flag, is_secret_flag(argument)) && !argument.starts_with(b"-") {
                self.remember_secret(argument);
                argument.fill(MASK);
            }
        }
        for secret in secrets {
            self.remember_secret(&bytes[secret.clone()]);
            mask_arguments(&mut bytes[secret]);
        }
    }

    fn remember_secret(&mut self, secret: &[u8]) {
        let pieces = secret.array_windows().filter(|piece| !piece.contains(&MASK));
        for piece in pieces.take(MAX_PIECES.saturating_sub(self.pieces.len())) {
            self.may_start[start_of(piece)] = true;
            self.pieces.insert(*piece);
        }
    }

    /// Masks copies of known secrets. Programs copy secrets to stacks and registers, whole or in part, without a name.
    fn mask_copies(&self, bytes: &mut [u8]) {
        let mut masked_end = 0;
        for at in 0..bytes.len() {
            let piece = bytes[at..].first_chunk().filter(|piece| self.may_start[start_of(piece)]);
            if piece.is_some_and(|piece| self.pieces.contains(piece)) {
                masked_end = at + PIECE_BYTES;
            }
            if at < masked_end {
                bytes[at] = MASK;
            }
        }
    }

    /// Returns where a pointer starts within the last bytes of the range, or else the range's end. A text that fills
    /// its buffer has no terminator, so it seems to continue into the next value, which may be a return address.
    fn pointer_at_end(&self, bytes: &[u8], range: &Range<usize>) -> usize {
        let is_pointer = |start: &usize| {
            let value = bytes[*start..].first_chunk::<POINTER_BYTES>().map(|it| u64::from_le_bytes(*it));
            value.is_some_and(|value| self.mapped.iter().any(|mapped| mapped.contains(&value)))
        };
        let first = range.end.saturating_sub(POINTER_BYTES - 1).max(range.start);
        (first..range.end).find(is_pointer).unwrap_or(range.end)
    }
}

/// What is known about the previous string. It matters because arguments and variables are stored consecutively.
#[derive(Clone, Copy, Default)]
struct Previous {
    end: usize,
    is_variable: bool,
    is_secret_flag: bool,
}

/// Scrubs the copy of the command line on a process's stack, where each argument ends in one zero byte. A run of such
/// strings is treated as a command line if one of them is a flag.
fn arguments_in_memory(bytes: &mut [u8]) {
    let (flags, mut done) = (memchr::memmem::Finder::new(b"\0-"), 0);
    let is_outside =
        |pair: &[u8; 2]| *pair == [0, 0] || pair.iter().any(|byte| *byte != 0 && !is_text(*byte));
    while let Some(flag) = flags.find(&bytes[done..]).map(|at| done + at) {
        let start = bytes[done..=flag].array_windows().rposition(is_outside).map_or(done, |at| done + at + 1);
        let end = bytes[flag..].array_windows().position(is_outside).map_or(bytes.len(), |at| flag + at);
        // The last string may be a pointer whose bytes happen to be text.
        let row_end = memchr::memrchr(0, &bytes[flag..end]).map_or(flag, |at| flag + at);
        let row = &mut bytes[start..row_end];
        secret_arguments(row).into_iter().for_each(|secret| mask_arguments(&mut row[secret]));
        done = end.max(flag + 1);
    }
}

/// Returns the ranges of the secret arguments. The meaning of a short flag depends on the program, so the arguments are
/// read as one line.
fn secret_arguments(row: &[u8]) -> Vec<Range<usize>> {
    let line: Vec<_> = row.iter().map(|byte| if *byte == 0 { b' ' } else { *byte }).collect();
    commands_in(&line)
}

/// Whether a command line passes a secret to an option.
pub(super) fn has_secret_argument(line: &str) -> bool {
    line.split(' ').any(|argument| is_secret_flag(argument.as_bytes()))
        || !commands_in(line.as_bytes()).is_empty()
}

fn mask_arguments(bytes: &mut [u8]) {
    bytes.iter_mut().filter(|byte| **byte != 0).for_each(|byte| *byte = MASK);
}

fn is_secret_flag(argument: &[u8]) -> bool {
    argument.starts_with(b"--") && !argument.contains(&b'=') && names::holds_secret(argument)
}

fn start_of(piece: &[u8; PIECE_BYTES]) -> usize {
    u16::from_le_bytes([piece[0], piece[1]]).into()
}

fn is_text(byte: u8) -> bool {
    matches!(byte, b' '..=b'~' | b'\t' | b'\n' | b'\r' | 0x80..=0xf4)
}
