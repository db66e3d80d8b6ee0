//! Edits of lists and of groups, where a group is text in brackets or quotes. These edits keep a text well formed far
//! more often than byte edits do.

use std::ops::Range;

use fastrand::Rng;

use super::bytes::{Editor, log_uniform};

const PAIRS: [[u8; 2]; 6] = [*b"()", *b"[]", *b"{}", *b"<>", *b"\"\"", *b"''"];
const SEPARATORS: [&[u8]; 8] = [b",", b",", b",", b" ", b"", b";", b"|", b"\n"];
const ITEM_STARTS: &[u8] = b" ,;|\n";
const ITEM_ENDS: &[u8] = b" ,;|\n)]}>/?";

impl Editor<'_> {
    /// Extends a group with a copy of its own items, or with the items of another group that has the same brackets.
    pub(super) fn extend_group(&mut self) {
        let Some(group) = self.rng.choice(groups(self.bytes)) else { return self.insert_group() };
        let opening = self.bytes[group.start];
        let source = if self.rng.bool() { self.donor } else { &self.bytes[..] };
        let alike: Vec<_> = groups(source).into_iter().filter(|it| source[it.start] == opening).collect();
        let items = self.rng.choice(alike).map_or(&self.bytes[inside(&group)], |it| &source[inside(&it)]);
        let separator = if group.len() > 2 { separator(self.rng) } else { b"" };
        let (at, piece) = match self.rng.bool() {
            true => (group.start + 1, [items, separator].concat()),
            false => (group.end - 1, [separator, items].concat()),
        };
        self.bytes.splice(at..at, piece);
    }

    /// Copies another group over a group, next to it or into it.
    pub(super) fn move_group(&mut self) {
        let source = if self.rng.bool() { self.donor } else { &self.bytes[..] };
        let Some(piece) = self.rng.choice(groups(source)).map(|it| source[it].to_vec()) else {
            return self.insert_group();
        };
        let Some(group) = self.rng.choice(groups(self.bytes)) else { return self.insert(&piece) };
        let (range, piece) = match self.rng.u8(..5) {
            0 | 1 => (group, piece),
            2 => (inside(&group), piece),
            3 => (group.end..group.end, [separator(self.rng), &piece].concat()),
            _ => return self.insert(&piece),
        };
        self.bytes.splice(range, piece);
    }

    /// Replaces the contents of a group, or the whole group, with a random value.
    pub(super) fn fill_group(&mut self) {
        let Some(group) = self.rng.choice(groups(self.bytes)) else { return self.insert_group() };
        let range = if self.rng.u8(..4) == 0 { group } else { inside(&group) };
        let content = self.dictionary.value(self.rng);
        self.bytes.splice(range, content);
    }

    /// Copies a list item from this input or the donor, and inserts it after an item or at the end of a group.
    pub(super) fn add_item(&mut self) {
        let source = if self.rng.bool() { self.donor } else { &self.bytes[..] };
        let Some(item) = item(source, self.rng).map(|it| source[it].to_vec()) else {
            return self.insert_group();
        };
        let ends = (0..self.bytes.len()).filter(|at| ITEM_ENDS.contains(&self.bytes[*at]));
        let at = self.rng.choice(ends.collect::<Vec<_>>()).unwrap_or(self.bytes.len());
        self.bytes.splice(at..at, item);
    }

    /// Repeats a list item. Half of the time the copies differ in their first letter, because names must often be
    /// unique.
    pub(super) fn repeat_item(&mut self) {
        let Some(range) = item(self.bytes, self.rng) else { return self.insert_group() };
        let mut item = self.bytes[range.clone()].to_vec();
        let times = log_uniform(self.limit.saturating_sub(self.bytes.len()) / item.len(), self.rng);
        let varied = item.iter().position(u8::is_ascii_alphabetic).filter(|_| self.rng.bool());
        let mut copies = Vec::new();
        for letter in (b'b'..=b'z').chain(b'A'..=b'Z').cycle().take(times) {
            if let Some(at) = varied {
                item[at] = letter;
            }
            copies.extend(&item);
        }
        self.bytes.splice(range.end..range.end, copies);
    }

    /// Closes the innermost bracket or quote that is still open at the end.
    pub(super) fn close_group(&mut self) {
        let closed = groups(self.bytes);
        let is_open = |at: &usize| !closed.iter().any(|group| group.contains(at));
        let closing = |at: usize| PAIRS.iter().find(|pair| pair[0] == self.bytes[at]).map(|pair| pair[1]);
        let innermost = (0..self.bytes.len()).rev().filter(is_open).find_map(closing);
        self.bytes.push(innermost.unwrap_or(b'\n'));
    }

    pub(super) fn insert_group(&mut self) {
        let [opening, closing] = PAIRS[self.rng.usize(..PAIRS.len())];
        let piece = [&[opening], &self.dictionary.value(self.rng)[..], &[closing]].concat();
        self.insert(&piece);
    }
}

/// Chooses a list item: a separator and the text after it, up to one of the next few possible item ends.
fn item(bytes: &[u8], rng: &mut Rng) -> Option<Range<usize>> {
    let starts: Vec<_> = (0..bytes.len()).filter(|at| ITEM_STARTS.contains(&bytes[*at])).collect();
    let start = rng.choice(starts)?;
    let mut ends = (start + 2..bytes.len()).filter(|at| ITEM_ENDS.contains(&bytes[*at]));
    Some(start..ends.nth(rng.usize(..3).min(rng.usize(..3))).unwrap_or(bytes.len()))
}

fn separator(rng: &mut Rng) -> &'static [u8] {
    SEPARATORS[rng.usize(..SEPARATORS.len())]
}

fn inside(group: &Range<usize>) -> Range<usize> {
    group.start + 1..group.end - 1
}

/// Returns the ranges from each opening bracket or quote to its closing one. Unclosed groups are skipped.
fn groups(bytes: &[u8]) -> Vec<Range<usize>> {
    let mut open: [Vec<usize>; PAIRS.len()] = Default::default();
    let mut groups = Vec::new();
    for (at, byte) in bytes.iter().enumerate() {
        let Some(kind) = PAIRS.iter().position(|pair| pair.contains(byte)) else { continue };
        match open[kind].pop_if(|_| *byte == PAIRS[kind][1]) {
            Some(start) => groups.push(start..at + 1),
            None if *byte == PAIRS[kind][0] => open[kind].push(at),
            None => {}
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_nest_and_unmatched_brackets_are_skipped() {
        let text = br#") {"a": [1, (]} '"#;
        let found: Vec<_> = groups(text).into_iter().map(|group| &text[group]).collect();
        assert_eq!(found, [&br#""a""#[..], b"[1, (]", br#"{"a": [1, (]}"#]);
    }
}
