//! Reads a stack that is printed as an Erlang term: a list of `{Module, Function, Arity, [{file, …}, {line, …}]}`.
//!
//! The list can be anywhere inside a larger term, which may be wrapped at any comma or truncated. One pass over the
//! brackets finds the first such list that closes. If stacks are nested, that list belongs to the original failure.

use std::sync::LazyLock;

use regex::Regex;

use super::{build_trace, function_name};
use crate::Frame;
use crate::reader::Parsed;
use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, is_number, last_lines};
use crate::reader::stack::push_frame;
use crate::text::{field, pattern};

/// The maximum number of items tracked for a tuple. A frame has four.
const MAX_ITEMS: usize = 5;
const MAX_DEPTH: usize = 256;

static FILE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:\{file, *"|\[file: (?:~c"|'))([^"']*)"#));
static LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:\{line, *|line: )([0-9]+)"));
static STRUCT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:#\{.*?'__struct__' *=> *'Elixir\.|%)([A-Za-z0-9_.]+)"));
/// Matches the reasons of the runtime's own errors, for logs that print the reason separately from the stack.
static KNOWN_REASON: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?-u:\b)(?:bad(?:arg|arith|match|fun|arity|map|key|record)|(?:function|case|if|try)_clause|undef|noproc|nocatch|system_limit)(?-u:\b)",
    )
});

/// A tuple or a list that has not been closed yet.
struct Open {
    bracket: u8,
    /// The offset of each item in the text. The last entry always belongs to the latest item.
    items: Vec<usize>,
    frames: Vec<Frame>,
}

#[derive(Default)]
struct Term {
    /// The lines so far, trimmed and concatenated.
    text: String,
    open: Vec<Open>,
    /// The reason and the frames of the first stack.
    stack: Option<(String, Vec<Frame>)>,
}

pub(in crate::formats) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    if !lines[0].contains("{file,") && !lines[0].contains("[file: ") {
        return None;
    }
    let above = last_lines(before, MAX_MESSAGE_LINES);
    // Each line of a wrapped term ends in a comma, an opening bracket or an arrow.
    let start = above.iter().rposition(|line| !line.ends_with([',', '[', '{', '>'])).map_or(0, |at| at + 1);
    let mut term = Term::default();
    above[start..].iter().for_each(|line| term.push(line));
    let mut end = 0;
    for (index, line) in lines.iter().enumerate() {
        // A line that cannot continue the term shows that the term was truncated.
        if index > 0
            && (term.open.is_empty()
                || index > end + MAX_GAP_LINES
                || line.contains(" REPORT==")
                || line.trim_start().starts_with("** "))
        {
            break;
        }
        term.push(line);
        if index == 0 || term.open.is_empty() || line.ends_with([',', '{', '}', '[', ']', '>']) {
            end = index + 1;
        }
    }
    while term.stack.is_none() && !term.open.is_empty() {
        term.close(term.text.len());
    }
    let (reason, frames) = term.stack.take().unwrap_or_default();
    let known = || {
        let near = last_lines(&above[..start], 3).iter().copied().chain([term.text.as_str()]);
        near.rev().find_map(|text| KNOWN_REASON.find(text)).map(|found| found.as_str())
    };
    let kind = tag(&reason).or_else(known).unwrap_or("error");
    Some(build_trace(&before[..before.len() - (above.len() - start)], &lines[..end], (kind, &reason), frames))
}

/// Returns the atom that a reason starts with, or the name of an Elixir exception.
pub(super) fn tag(reason: &str) -> Option<&str> {
    let atom = || reason.trim_start_matches(['{', ':']).split([',', '}']).next().filter(|word| is_atom(word));
    STRUCT
        .captures(reason)
        .and_then(|found| found.get(1))
        .map(|name| name.as_str())
        .or_else(atom)
        .map(|tag| tag.trim_matches('\''))
}

fn is_atom(text: &str) -> bool {
    let is_word = text.starts_with(|first: char| first.is_alphabetic() || first == ':')
        && text.chars().all(|c| c.is_alphanumeric() || "_@:.?!".contains(c));
    is_word || (text.len() > 2 && (text.starts_with('\'') || text.starts_with(":\"")))
}

impl Term {
    fn push(&mut self, line: &str) {
        let (start, line) = (self.text.len(), line.trim());
        self.text.push_str(line);
        // A quote never continues on the next line, because the text around a term may contain an apostrophe.
        let (mut quote, mut is_escaped) = (None, false);
        for (at, byte) in (start..).zip(line.bytes()) {
            match (quote, byte) {
                _ if std::mem::take(&mut is_escaped) => {}
                (Some(_), b'\\') => is_escaped = true,
                (Some(open), _) => quote = Some(open).filter(|open| *open != byte),
                (None, b'"' | b'\'') if !self.open.is_empty() => quote = Some(byte),
                (None, b'{' | b'[') if self.open.len() < MAX_DEPTH => {
                    self.open.push(Open { bracket: byte, items: vec![at + 1], frames: Vec::new() })
                }
                (None, b'}' | b']') => self.close(at),
                (None, b',') => {
                    if let Some(open) = self.open.last_mut() {
                        open.items.truncate(MAX_ITEMS);
                        open.items.push(at + 1);
                    }
                }
                _ => {}
            }
        }
    }

    fn close(&mut self, end: usize) {
        let Some(closed) = self.open.pop().filter(|_| self.stack.is_none()) else { return };
        let parent = self.open.last_mut();
        if closed.bracket == b'{' {
            let items = closed.items.iter().zip(closed.items[1..].iter().map(|next| next - 1).chain([end]));
            let items: Vec<&str> = items.map(|(start, end)| self.text[*start..end].trim()).collect();
            parent
                .zip(frame(&items))
                .into_iter()
                .for_each(|(list, frame)| push_frame(&mut list.frames, frame));
        } else if closed.frames.iter().any(|frame| !frame.file.is_empty()) {
            let reason = match parent.filter(|parent| parent.bracket == b'{').map(|parent| &parent.items[..])
            {
                // The item before the stack is the reason, except in a map, where it is an unrelated entry.
                Some([.., reason, own]) if self.text[*own..closed.items[0] - 1].trim().is_empty() => {
                    &self.text[*reason..own - 1]
                }
                _ => "",
            };
            self.stack = Some((field(reason), closed.frames));
        }
    }
}

fn frame(items: &[&str]) -> Option<Frame> {
    let [module, function, arity, location] = items else { return None };
    // A location is short, so a long fourth item is not searched.
    let is_location = location.starts_with('[') && location.len() <= 2 * crate::MAX_FIELD_BYTES;
    if !is_atom(module)
        || !is_atom(function)
        || !(is_number(arity) || arity.starts_with(['[', '"']))
        || !is_location
    {
        return None;
    }
    let file = FILE.captures(location).map(|found| field(&found[1])).unwrap_or_default();
    let line = LINE.captures(location).and_then(|found| found[1].parse().ok());
    Some(Frame { function: function_name(module, function), file, line, ..Frame::default() })
}
