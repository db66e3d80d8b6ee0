//! Numbers and strings as they are written in the input, and the way from a solution back to an input.

use std::cmp::Reverse;

use inquest_symex_runner::{BoxArgument, ExprId, Input, Node, Op, ValueKind};

use super::Path;
use super::bits::{float, float_bits, mask, signed};
use super::path::{Span, Variable, is_string_comparison};
use super::query::{Notation, Origin, Query, Values};
use crate::streams::{FILLER, Streams};

/// How far into a closed box's buffer a numeral is looked for.
const MAX_SEARCHED_BYTES: usize = 64;
const MAX_SPLICED_COMPARISONS: usize = 4;

/// The text behind a closed-box term that looks like a parsed number, or behind a string's length.
pub(super) fn origin(path: &Path, id: ExprId) -> Option<(Variable, Origin)> {
    let node = path.trace.node(id);
    match node.op {
        Op::Find if path.trace.node(node.a).op == Op::Const && path.trace.node(node.a).value == 0 => {
            let list = path.trace.list(node.b);
            let (skipped, span) = path.locate(list)?;
            Some((path.copied_byte(list[skipped])?.0, Origin::StringLength(span)))
        }
        Op::BoxResult | Op::BoxOutput => Some((Variable::of(&path.trace, id)?, numeral(path, node)?)),
        _ => None,
    }
}

fn numeral(path: &Path, term: &Node) -> Option<Origin> {
    use Notation::*;
    let call = &path.trace.calls[term.a as usize];
    let notations: &[Notation] = match (term.op, call.result_kind) {
        (Op::BoxOutput, _) => &[Decimal, Float, Hexadecimal, Octal],
        (_, Some(ValueKind::Integer)) => &[Decimal, Hexadecimal, Octal],
        (_, Some(ValueKind::Float)) => &[Float],
        _ => return None,
    };
    let (_, span) = call.arguments.iter().find_map(|argument| match argument {
        BoxArgument::Buffer { bytes, .. } => path.locate(bytes),
        BoxArgument::Integer(_) | BoxArgument::Float(_) => None,
    })?;
    let text = &path.input.bytes(span.stream)[span.range.clone()];
    let text = &text[..text.len().min(MAX_SEARCHED_BYTES)];
    let within = |start: usize, len: usize| Span {
        stream: span.stream,
        range: span.range.start + start..span.range.start + start + len,
    };
    let first = text.len() - text.trim_ascii_start().len();
    // A result is parsed from the start of the text, while an output may come from any field of it.
    let starts = if term.op == Op::BoxResult { first..first + 1 } else { first..text.len() };
    for start in starts.filter(|start| *start == 0 || !text[start - 1].is_ascii_digit()) {
        for notation in notations {
            if let Some(len) = written_length(&text[start..], *notation, term) {
                return Some(Origin::Number(within(start, len), *notation));
            }
        }
    }
    // A parser that finds no number gives zero, so the first word becomes one.
    let word = text[first..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    (term.op == Op::BoxResult && term.value == 0).then(|| Origin::Number(within(first, word), notations[0]))
}

/// The length of the longest numeral at the start of `text` that has the term's witness as its value.
fn written_length(text: &[u8], notation: Notation, term: &Node) -> Option<usize> {
    let is_numeric = |byte: &&u8| byte.is_ascii_hexdigit() || b"+-.xX".contains(byte);
    let text = str::from_utf8(&text[..text.iter().take_while(is_numeric).count()]).ok()?;
    let integer =
        |text: &str, radix| i128::from_str_radix(text, radix).ok().map(|it| it as u64 & mask(term.width));
    let parse = |text: &str| match notation {
        Notation::Float if term.width >= 32 => text.parse().ok().map(|value| float_bits(value, term.width)),
        Notation::Float => None,
        Notation::Decimal => integer(text, 10),
        Notation::Octal => integer(text, 8),
        Notation::Hexadecimal => {
            integer(text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text), 16)
        }
    };
    (1..=text.len())
        .rev()
        .find_map(|len| Some((len, parse(&text[..len])?)))
        .filter(|it| it.1 == term.value)
        .map(|it| it.0)
}

/// The inputs that a solution stands for, the likeliest first. They differ in how numbers are written.
pub(super) fn inputs(path: &Path, query: &Query, values: &Values) -> Vec<Input> {
    const SPELLINGS: usize = 3;
    let mut inputs: Vec<Input> = Vec::new();
    for spelling in 0..SPELLINGS {
        let input = apply(path, query, values, spelling);
        if !inputs.contains(&input) {
            inputs.push(input);
        }
    }
    inputs
}

fn apply(path: &Path, query: &Query, values: &Values, spelling: usize) -> Input {
    let mut input = path.input.clone();
    let (mut lengths, mut splices) = (Vec::new(), Vec::new());
    for leaf in &query.leaves {
        let (node, value) = (query.graph.node(leaf.node), values[leaf.node as usize]);
        match &leaf.origin {
            Origin::Byte(stream, offset) => {
                // A byte past the end exists once the stream is longer, even if its value stays.
                let grows = query.leaves.iter().any(|other| {
                    other.origin == Origin::Length(*stream) && values[other.node as usize] > *offset as u64
                });
                if let Some(bytes) = input.bytes_mut(*stream).filter(|_| value != node.value || grows) {
                    bytes.resize(bytes.len().max(offset + 1), FILLER);
                    bytes[*offset] = value as u8;
                }
            }
            _ if value == node.value => {}
            Origin::Length(stream) => lengths.push((*stream, value as usize)),
            Origin::Number(span, notation) => {
                splices.push((span.clone(), spell(value, node.width, *notation, spelling).into_bytes()));
            }
            Origin::StringLength(span) => {
                let mut text = path.input.bytes(span.stream)[span.range.clone()].to_vec();
                let len = (text.len() as u64 + value).saturating_sub(node.value) as usize;
                text.resize(len, text.last().copied().filter(u8::is_ascii_alphanumeric).unwrap_or(FILLER));
                splices.push((span.clone(), text));
            }
        }
    }
    for (stream, len) in lengths {
        if let Some(bytes) = input.bytes_mut(stream) {
            bytes.resize(len, FILLER);
        }
    }
    splices.sort_by_key(|(span, _)| Reverse((span.stream, span.range.start)));
    splices.dedup_by(|(earlier, _), (later, _)| {
        earlier.stream == later.stream && earlier.range.end > later.range.start
    });
    splices.iter().for_each(|(span, text)| splice(&mut input, span, text));
    input
}

fn spell(bits: u64, width: u8, notation: Notation, spelling: usize) -> String {
    match (notation, spelling) {
        (Notation::Float, _) => {
            let mut spellings = if width == 32 {
                [format!("{}", float(bits, width) as f32), format!("{:e}", float(bits, width) as f32)]
            } else {
                [format!("{}", float(bits, width)), format!("{:e}", float(bits, width))]
            };
            // Not every program reads an exponent, so that comes first only where digits would be many.
            if spellings[0].len() > spellings[1].len() + 6 {
                spellings.reverse();
            }
            spellings[spelling.min(1)].clone()
        }
        (Notation::Decimal, 0) => signed(bits, width).to_string(),
        (Notation::Decimal, 1) | (Notation::Hexadecimal | Notation::Octal, 2) => bits.to_string(),
        (Notation::Decimal, _) | (Notation::Hexadecimal, 1) => format!("{bits:x}"),
        (Notation::Hexadecimal, _) => format!("{bits:#x}"),
        (Notation::Octal, _) => format!("0{bits:o}"),
    }
}

fn splice(input: &mut Input, span: &Span, text: &[u8]) {
    if let Some(bytes) = input.bytes_mut(span.stream).filter(|bytes| span.range.end <= bytes.len()) {
        bytes.splice(span.range.clone(), text.iter().copied());
    }
}

/// Inputs in which a compared string is replaced by the other one, where that has another length and
/// equality would meet the goal. No change of single bytes does this.
pub(super) fn copied_strings(path: &Path, query: &Query) -> Vec<Input> {
    let meets_goal_if_equal = |comparison: &&ExprId| {
        let mut values = query.witnesses();
        values[**comparison as usize] = 0;
        query.steps.iter().filter(|id| id > comparison).for_each(|id| query.compute(*id, &mut values));
        query.constraints[0].allowed.contains(values[query.constraints[0].expr as usize])
    };
    let comparisons = query.steps.iter().rev().filter(|id| is_string_comparison(query.graph.node(**id).op));
    let mut inputs = Vec::new();
    for comparison in comparisons.take(MAX_SPLICED_COMPARISONS).filter(meets_goal_if_equal) {
        let node = path.trace.node(query.sources[*comparison as usize]);
        for (own, other) in [(node.a, node.b), (node.b, node.a)] {
            let Some((skipped, span)) = path.locate(path.trace.list(own)) else { continue };
            let mut text = path.text(path.trace.list(other));
            if node.op != Op::MemCmp {
                text.truncate(text.iter().position(|byte| *byte == 0).unwrap_or(text.len()));
            }
            if let Some(text) = text.get(skipped..).filter(|text| text.len() != span.range.len()) {
                let mut input = path.input.clone();
                splice(&mut input, &span, text);
                inputs.push(input);
            }
        }
    }
    inputs
}

/// Inputs in which the text that a closed box reads follows the format that the box is given, as
/// `sscanf` and `strptime` are. Such a function reports nothing until whole fields fit.
pub(super) fn formatted(path: &Path, query: &Query) -> Vec<Input> {
    let terms = query.sources.iter().map(|id| path.trace.node(*id));
    let Some(term) = terms.rev().find(|node| matches!(node.op, Op::BoxResult | Op::BoxOutput)) else {
        return Vec::new();
    };
    let buffers = || path.trace.calls[term.a as usize].arguments.iter().map(BoxArgument::expressions);
    let is_constant = |bytes: &&[ExprId]| bytes.iter().all(|id| path.trace.node(*id).op == Op::Const);
    let format =
        buffers().filter(is_constant).map(|bytes| path.text(bytes)).find(|text| text.contains(&b'%'));
    let (Some(format), Some((_, span))) = (format, buffers().find_map(|bytes| path.locate(bytes))) else {
        return Vec::new();
    };
    let read = &path.input.bytes(span.stream)[span.range.clone()];
    let line = read.iter().position(|byte| *byte == b'\n').unwrap_or(read.len());
    let mut input = path.input.clone();
    splice(&mut input, &Span { range: span.range.start..span.range.start + line, ..span }, &sample(&format));
    vec![input]
}

/// A format with something plain in place of each conversion.
fn sample(format: &[u8]) -> Vec<u8> {
    let mut sample = Vec::new();
    let mut rest = format.iter().copied().take_while(|byte| *byte != 0);
    while let Some(byte) = rest.next() {
        if byte != b'%' {
            sample.push(byte);
            continue;
        }
        match rest.find(|byte| !byte.is_ascii_digit() && !b"*'hlLjztq".contains(byte)) {
            None | Some(b'n') => {}
            Some(b'%') => sample.push(b'%'),
            Some(b's' | b'c') => sample.push(FILLER),
            Some(b'[') => {
                sample.push(rest.next().filter(|first| *first != b'^').unwrap_or(FILLER));
                rest.find(|byte| *byte == b']');
            }
            Some(_) => sample.push(b'1'),
        }
    }
    sample
}
