//! Single random edits of a string of bytes.

use std::ops::Range;

use fastrand::Rng;

use super::Dictionary;
use crate::outline::is_letter;
use crate::{FILLER, draw};

type Edit = fn(&mut Editor);

/// The edits, each with its weight in the random choice.
const EDITS: [(u32, Edit); 25] = [
    (8, |editor| editor.replace_byte()),
    (10, |editor| editor.insert_bytes()),
    (2, |editor| editor.flip_bit()),
    (2, |editor| editor.add_to_byte()),
    (2, |editor| editor.write_integer()),
    (8, |editor| editor.delete()),
    (1, |editor| editor.truncate()),
    (7, |editor| editor.insert_token()),
    (5, |editor| editor.replace_word()),
    (4, |editor| editor.replace_number()),
    (4, |editor| editor.copy_within()),
    (4, |editor| editor.repeat()),
    (6, |editor| editor.insert_from_donor()),
    (3, |editor| editor.overwrite_from_donor()),
    (3, |editor| editor.cross_over()),
    (3, |editor| editor.join_donor()),
    (3, |editor| editor.insert_line()),
    (4, |editor| editor.extend_group()),
    (4, |editor| editor.move_group()),
    (4, |editor| editor.fill_group()),
    (1, |editor| editor.insert_group()),
    (7, |editor| editor.add_item()),
    (3, |editor| editor.repeat_item()),
    (16, |editor| editor.splice_aligned()),
    (4, |editor| editor.repeat_name()),
];

/// Applies random edits to one byte string.
pub(super) struct Editor<'a> {
    pub bytes: &'a mut Vec<u8>,
    /// The same stream of another input.
    pub donor: &'a [u8],
    pub limit: usize,
    pub dictionary: &'a Dictionary,
    pub rng: &'a mut Rng,
}

impl Editor<'_> {
    pub(super) fn edit(&mut self) {
        if let Some(index) = draw(EDITS.iter().map(|(weight, _)| f64::from(*weight)), self.rng) {
            EDITS[index].1(self);
        }
        self.bytes.truncate(self.limit);
    }

    /// Chooses a position between two bytes. The end is favoured, because a parser often expects more input there.
    fn gap(&mut self) -> usize {
        if self.rng.u8(..6) == 0 { self.bytes.len() } else { self.rng.usize(..=self.bytes.len()) }
    }

    pub(super) fn insert(&mut self, piece: &[u8]) {
        let at = self.gap();
        self.bytes.splice(at..at, piece.iter().copied());
    }

    fn overwrite(&mut self, piece: &[u8]) {
        let at = self.rng.usize(..self.bytes.len().max(1));
        let end = self.bytes.len().min(at + piece.len());
        self.bytes.splice(at..end, piece.iter().copied());
    }

    fn change_byte(&mut self, change: impl FnOnce(u8, &mut Rng) -> u8) {
        if self.bytes.is_empty() {
            self.bytes.push(0);
        }
        let at = self.rng.usize(..self.bytes.len());
        self.bytes[at] = change(self.bytes[at], self.rng);
    }

    fn replace_byte(&mut self) {
        let dictionary = self.dictionary;
        self.change_byte(|_, rng| dictionary.byte(rng));
    }

    fn flip_bit(&mut self) {
        self.change_byte(|byte, rng| byte ^ 1 << rng.u8(..8));
    }

    fn add_to_byte(&mut self) {
        self.change_byte(|byte, rng| byte.wrapping_add_signed(rng.i8(-16..=16)));
    }

    fn insert_bytes(&mut self) {
        let count = if self.rng.u8(..4) == 0 { self.rng.usize(2..=4) } else { 1 };
        let piece: Vec<u8> = (0..count).map(|_| self.dictionary.byte(self.rng)).collect();
        self.insert(&piece);
    }

    fn write_integer(&mut self) {
        let mut piece = self.dictionary.integer(self.rng).to_le_bytes()[..1 << self.rng.u8(..4)].to_vec();
        if self.rng.bool() {
            piece.reverse();
        }
        self.overwrite(&piece);
    }

    fn delete(&mut self) {
        let range = span(self.bytes.len(), self.rng);
        self.bytes.drain(range);
    }

    fn truncate(&mut self) {
        let end = self.gap();
        self.bytes.truncate(end);
    }

    fn insert_token(&mut self) {
        let token = self.dictionary.token(self.rng);
        if self.rng.u8(..3) == 0 { self.overwrite(&token) } else { self.insert(&token) }
    }

    fn replace_word(&mut self) {
        let word = match run_of(self.donor, is_letter, self.rng) {
            Some(range) if self.rng.u8(..3) == 0 => self.donor[range].to_vec(),
            _ => self.dictionary.token(self.rng),
        };
        self.replace_run(is_letter, &word);
    }

    /// Copies one word over another, so that a name's use can match its definition.
    fn repeat_name(&mut self) {
        let word = run_of(self.bytes, is_letter, self.rng).map(|range| self.bytes[range].to_vec());
        self.replace_run(is_letter, &word.unwrap_or_else(|| vec![FILLER]));
    }

    /// Replaces a word, or up to two other bytes, with a token.
    pub(super) fn place_token(&mut self, token: &[u8]) {
        if self.rng.bool() {
            self.replace_run(is_letter, token);
        } else {
            let start = self.gap();
            let end = self.bytes.len().min(start + self.rng.usize(..=2));
            self.bytes.splice(start..end, token.iter().copied());
        }
    }

    fn replace_number(&mut self) {
        let numeral = self.dictionary.numeral(self.rng);
        if self.rng.u8(..4) == 0 {
            self.insert(numeral.as_bytes());
        } else {
            self.replace_run(|byte| byte.is_ascii_digit(), numeral.as_bytes());
        }
    }

    fn replace_run(&mut self, belongs: fn(u8) -> bool, piece: &[u8]) {
        match run_of(self.bytes, belongs, self.rng) {
            Some(range) => drop(self.bytes.splice(range, piece.iter().copied())),
            None => self.insert(piece),
        }
    }

    fn copy_within(&mut self) {
        let piece = self.bytes[span(self.bytes.len(), self.rng)].to_vec();
        if self.rng.u8(..4) == 0 { self.overwrite(&piece) } else { self.insert(&piece) }
    }

    /// Repeats a piece in place. This creates the long names, long lists and deep nesting that overflow buffers.
    fn repeat(&mut self) {
        let range = match self.rng.u8(..4) {
            0 => line(self.bytes, self.rng),
            1 => span(self.bytes.len(), self.rng),
            _ => {
                let start = self.rng.usize(..self.bytes.len().max(1));
                start..self.bytes.len().min(start + self.rng.usize(1..=2))
            }
        };
        let maximum = self.limit.saturating_sub(self.bytes.len()) / range.len().max(1);
        let times = if self.rng.u8(..16) == 0 { maximum } else { log_uniform(maximum, self.rng) };
        let copies = self.bytes[range.clone()].repeat(times);
        self.bytes.splice(range.end..range.end, copies);
    }

    pub(super) fn insert_from_donor(&mut self) {
        let piece = &self.donor[span(self.donor.len(), self.rng)];
        self.insert(piece);
    }

    fn overwrite_from_donor(&mut self) {
        let piece = &self.donor[span(self.donor.len(), self.rng)];
        let range = span(self.bytes.len(), self.rng);
        self.bytes.splice(range, piece.iter().copied());
    }

    fn cross_over(&mut self) {
        self.truncate();
        self.bytes.extend(&self.donor[self.rng.usize(..=self.donor.len())..]);
    }

    /// Inserts the whole donor before, after or inside this input, to combine the effects of both.
    fn join_donor(&mut self) {
        match self.rng.u8(..4) {
            0 => drop(self.bytes.splice(..0, self.donor.iter().copied())),
            1 => self.bytes.extend(self.donor),
            _ => self.insert(self.donor),
        }
    }

    fn insert_line(&mut self) {
        let source = if self.rng.bool() { self.donor } else { &self.bytes[..] };
        let mut piece = source[line(source, self.rng)].to_vec();
        if !piece.ends_with(b"\n") {
            piece.push(b'\n');
        }
        let at = if self.bytes.ends_with(b"\n") && self.rng.bool() {
            self.bytes.len()
        } else {
            line(self.bytes, self.rng).start
        };
        self.bytes.splice(at..at, piece);
    }
}

/// Returns a number from 1 to `maximum`, with every order of magnitude equally likely. Returns zero if `maximum` is
/// zero.
pub(super) fn log_uniform(maximum: usize, rng: &mut Rng) -> usize {
    match maximum.checked_ilog2() {
        Some(bits) => {
            let ceiling = maximum.min(2 << rng.u32(..=bits));
            rng.usize(1..=ceiling)
        }
        None => 0,
    }
}

/// A random range, more often short than long.
fn span(len: usize, rng: &mut Rng) -> Range<usize> {
    let size = log_uniform(len, rng);
    let start = rng.usize(..=len - size);
    start..start + size
}

/// A random line with its line feed.
fn line(bytes: &[u8], rng: &mut Rng) -> Range<usize> {
    let at = rng.usize(..bytes.len().max(1));
    let start = bytes[..at].iter().rposition(|byte| *byte == b'\n').map_or(0, |index| index + 1);
    start..bytes[at..].iter().position(|byte| *byte == b'\n').map_or(bytes.len(), |index| at + index + 1)
}

/// Chooses a random run of consecutive bytes that all satisfy `belongs`.
fn run_of(bytes: &[u8], belongs: fn(u8) -> bool, rng: &mut Rng) -> Option<Range<usize>> {
    let from = rng.usize(..=bytes.len());
    let at = (from..bytes.len()).chain(0..from).find(|index| belongs(bytes[*index]))?;
    let before = bytes[..at].iter().rev().take_while(|byte| belongs(**byte)).count();
    Some(at - before..at + bytes[at..].iter().take_while(|byte| belongs(**byte)).count())
}
