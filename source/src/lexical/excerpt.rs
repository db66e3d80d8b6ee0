//! Selects the lines of a file that a parser needs to understand a change.
//!
//! Parsing whole files would take most of a search's time, so every statement or definition without a changed line is
//! omitted. What remains is valid code, with the classes, functions and blocks around the change.

use std::ops::Range;

use bstr::ByteSlice;

use super::lexer::{Family, is_word};

/// Keywords that continue the previous statement.
const CONTINUATION_KEYWORDS: [&[u8]; 11] = [
    b"else", b"elif", b"elsif", b"except", b"finally", b"catch", b"rescue", b"ensure", b"when", b"end",
    b"case",
];

/// The maximum bracket depth that is tracked. It bounds the work on any text.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy)]
enum Line {
    /// The line has no code, or its depth is not meaningful.
    Inner,
    Directive,
    Code {
        depth: usize,
        starts_statement: bool,
    },
}

pub(super) fn needed_lines(language: Family, skeleton: &[u8], changed: &[Range<usize>]) -> Vec<bool> {
    let lines = structure(language, skeleton);
    let is_changed = |run: Range<usize>| {
        let next = changed.get(changed.partition_point(|lines| lines.end.max(lines.start + 1) <= run.start));
        // Lines that were removed just after the run may have been part of it.
        next.is_some_and(|lines| lines.start < run.end || lines.is_empty() && lines.start == run.end)
    };
    let mut needed: Vec<bool> = lines.iter().map(|line| !matches!(line, Line::Directive)).collect();
    let mut at = 0;
    while at < lines.len() {
        let mut next = at + 1;
        if let Line::Code { depth: own, starts_statement: true } = lines[at] {
            let ends_it = |line: &Line| match *line {
                Line::Code { depth, starts_statement } => depth < own || depth == own && starts_statement,
                Line::Inner | Line::Directive => false,
            };
            let end = lines[next..].iter().position(ends_it).map_or(lines.len(), |count| next + count);
            if !is_changed(at..end) {
                needed[at..end].fill(false);
                next = end;
            }
        }
        at = next;
    }
    needed
}

/// Classifies each line. The depth comes from brackets, or from indentation in languages without braces.
fn structure(language: Family, skeleton: &[u8]) -> Vec<Line> {
    let (mut open, mut open_at_ifs) = (Vec::<u8>::new(), Vec::new());
    let (mut last, mut follows_gap, mut in_directive) = (b';', false, false);
    let mut read = |line: &[u8]| {
        let code = line.trim_ascii();
        if in_directive || language == Family::C && code.starts_with(b"#") {
            // Each branch of a conditional starts with the brackets that were open at its `#if`.
            match code.strip_prefix(b"#").unwrap_or_default().trim_ascii_start() {
                [b'i', b'f', ..] => open_at_ifs.push(open.clone()),
                [b'e', b'l', ..] => open = open_at_ifs.last().unwrap_or(&open).clone(),
                [b'e', b'n', b'd', b'i', b'f', ..] => drop(open_at_ifs.pop()),
                _ => {}
            }
            in_directive = code.ends_with(b"\\");
            return Line::Directive;
        }
        let Some((&first, &end)) = code.first().zip(code.last()) else {
            follows_gap = true;
            return Line::Inner;
        };
        let (innermost, mut depth) = (open.last().copied(), open.len());
        for &byte in code {
            match byte {
                b'(' | b'[' | b'{' if open.len() < MAX_DEPTH => open.push(byte),
                b')' | b']' | b'}' => {
                    open.pop();
                    depth = depth.min(open.len());
                }
                _ => {}
            }
        }
        let in_block = innermost == Some(b'{') && language.has_braces();
        let has_ended =
            last == b';' || in_block && last == b',' || follows_gap && !b",\\+-*=&|.".contains(&last);
        let word = &code[..code.iter().take_while(|&&byte| is_word(byte)).count()];
        let opens = is_word(first) || b"@#".contains(&first) || first == b'{' && last == b',';
        let starts_statement =
            (in_block || innermost.is_none()) && has_ended && opens && !CONTINUATION_KEYWORDS.contains(&word);
        (last, follows_gap) = (end, false);
        match (language.has_braces(), innermost) {
            (true, _) => Line::Code { depth, starts_statement },
            (false, None) => {
                Line::Code { depth: line.len() - line.trim_ascii_start().len(), starts_statement }
            }
            (false, Some(_)) => Line::Inner,
        }
    };
    skeleton.lines().map(&mut read).collect()
}
