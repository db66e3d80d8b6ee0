//! Locates numbers and strings in the input's text, and converts a solution back into an input.

use std::cmp::Reverse;

use inquest_symex_runner::{BoxArgument, BoxCall, ExprId, Input, Node, Op, ValueKind};
use inquest_symex_search::FILLER;

use super::Path;
use super::bits::{float, float_bits, mask, signed};
use super::path::{Span, Variable};
use super::query::{Notation, Origin, Query, Values};

/// The number of bytes of a black-box call's buffer that are searched for a numeral.
const MAX_SEARCHED_BYTES: usize = 64;
const MAX_FIELDS: usize = 16;

/// Finds the input text that a node comes from, if the node looks like a parsed number or is a string's length.
pub(super) fn origin(path: &Path, id: ExprId) -> Option<(Variable, Origin)> {
    let node = path.trace.node(id);
    match node.op {
        Op::Find if path.trace.node(node.a).op == Op::Const && path.trace.node(node.a).value == 0 => {
            let list = path.trace.list(node.b);
            let (skipped, span) = path.locate(list)?;
            Some((path.copied_byte(list[skipped])?.0, Origin::StringLength(span)))
        }
        Op::BoxResult | Op::BoxOutput => Some((Variable::of(&path.trace, id)?, numeral(path, id, 0)?)),
        _ => None,
    }
}

/// Finds the numeral that a black-box term was parsed from. `depth` is the recursion depth over the call's earlier
/// outputs.
fn numeral(path: &Path, id: ExprId, depth: usize) -> Option<Origin> {
    use Notation::*;
    let term = path.trace.node(id);
    let call = &path.trace.calls[term.a as usize];
    let notations: &[Notation] = match (term.op, call.result_kind) {
        (Op::BoxOutput, _) if call.function.as_ref().is_some_and(|name| name.starts_with("mb")) => {
            &[Character]
        }
        (Op::BoxOutput, _) => &[Decimal, Float, Hexadecimal, Octal],
        (_, Some(ValueKind::Integer)) => match stated_base(path, call) {
            Some(8) => &[Octal],
            Some(16) => &[Hexadecimal],
            _ => &[Decimal, Hexadecimal, Octal],
        },
        (_, Some(ValueKind::Float)) => &[Float],
        _ => return None,
    };
    let (_, span) = path.locate_argument(call)?;
    let text = &path.input.bytes(span.stream)[span.range.clone()];
    let text = &text[..text.len().min(MAX_SEARCHED_BYTES)];
    let within = |start: usize, len: usize| Span {
        stream: span.stream,
        range: span.range.start + start..span.range.start + start + len,
    };
    let first = if notations == [Character] { 0 } else { text.len() - text.trim_ascii_start().len() };
    // A result is parsed from the start of the text. Outputs come from its fields, mostly in their order.
    let starts: Vec<usize> = if term.op == Op::BoxResult {
        vec![first]
    } else {
        let earlier = path.trace.node(id - 1);
        let follows =
            earlier.op == Op::BoxOutput && earlier.a == term.a && earlier.b < term.b && depth < MAX_FIELDS;
        let next = match follows.then(|| numeral(path, id - 1, depth + 1)).flatten() {
            Some(Origin::Number(before, _)) => before.range.end - span.range.start,
            _ => first,
        };
        (next..text.len()).chain(first..next).collect()
    };
    for start in starts.into_iter().filter(|start| *start == 0 || !text[start - 1].is_ascii_digit()) {
        for notation in notations {
            if let Some(len) = written_length(&text[start..], *notation, term) {
                return Some(Origin::Number(within(start, len), *notation));
            }
        }
    }
    // A parser that finds no number returns zero. In that case, treat the first word as the numeral to replace.
    let word = text[first..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    (term.op == Op::BoxResult && term.value == 0).then(|| Origin::Number(within(first, word), notations[0]))
}

/// Returns the base argument of `strtol` or a related function.
fn stated_base(path: &Path, call: &BoxCall) -> Option<u64> {
    let is_strto_family = call.function.as_ref()?.contains("strto");
    match call.arguments.get(2)? {
        BoxArgument::Integer(base) if is_strto_family => Some(path.trace.node(*base).value),
        _ => None,
    }
}

/// Returns the length of the longest numeral at the start of `text`, if its value equals the term's concrete value.
fn written_length(text: &[u8], notation: Notation, term: &Node) -> Option<usize> {
    if notation == Notation::Character {
        let first = text.utf8_chunks().next()?.valid().chars().next()?;
        return (u64::from(first) == term.value).then_some(first.len_utf8());
    }
    let is_numeric = |byte: &&u8| byte.is_ascii_hexdigit() || b"+-.xX".contains(byte);
    let text = str::from_utf8(&text[..text.iter().take_while(is_numeric).count()]).ok()?;
    let integer =
        |text: &str, radix| i128::from_str_radix(text, radix).ok().map(|it| it as u64 & mask(term.width));
    let parse = |text: &str| match notation {
        Notation::Float if term.width >= 32 => text.parse().ok().map(|value| float_bits(value, term.width)),
        Notation::Float | Notation::Character => None,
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

/// Converts a solution into inputs, most likely first. They differ in how numbers are written.
pub(super) fn inputs(path: &Path, query: &Query, values: &Values) -> Vec<Input> {
    const SPELLINGS: usize = 4;
    let mut inputs: Vec<Input> = Vec::new();
    for spelling in 0..if query.has_text() { SPELLINGS } else { 1 } {
        let input = apply(path, query, values, spelling);
        if !inputs.contains(&input) {
            inputs.push(input);
        }
    }
    inputs
}

fn apply(path: &Path, query: &Query, values: &Values, spelling: usize) -> Input {
    let mut input = path.input.clone();
    let (mut lengths, mut splices, mut arg_count) = (Vec::new(), Vec::new(), input.args.len());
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
            Origin::ArgCount => arg_count = value as usize,
            Origin::Length(stream) => lengths.push((*stream, value as usize)),
            Origin::Number(span, notation) => {
                let mut text = spell(value, node, *notation, spelling);
                // A field may have a fixed width.
                if spelling == 3 && !text.starts_with('-') && *notation != Notation::Character {
                    text = format!("{text:0>0$}", span.range.len());
                }
                splices.push((span.clone(), text.into_bytes()));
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
    input.args.resize(arg_count, b"1".to_vec());
    input
}

fn spell(bits: u64, term: &Node, notation: Notation, spelling: usize) -> String {
    let width = term.width;
    match (notation, spelling) {
        (Notation::Character, _) => char::from_u32(bits as u32).unwrap_or(char::REPLACEMENT_CHARACTER).into(),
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
            spellings[usize::from(spelling == 1)].clone()
        }
        // A single digit does not reveal its base.
        (Notation::Decimal, 2) if term.value < 10 => format!("{bits:x}"),
        (Notation::Decimal, 1) | (Notation::Hexadecimal | Notation::Octal, 2) => bits.to_string(),
        (Notation::Decimal, _) => signed(bits, width).to_string(),
        (Notation::Hexadecimal, 0 | 3) => format!("{bits:x}"),
        (Notation::Hexadecimal, _) => format!("{bits:#x}"),
        (Notation::Octal, 1 | 3) => format!("{bits:o}"),
        (Notation::Octal, _) => format!("0{bits:o}"),
    }
}

fn splice(input: &mut Input, span: &Span, text: &[u8]) {
    if let Some(bytes) = input.bytes_mut(span.stream).filter(|bytes| span.range.end <= bytes.len()) {
        bytes.splice(span.range.clone(), text.iter().copied());
    }
}

/// Returns a copy of the input in which a span is replaced by `text`.
pub(super) fn spliced(input: &Input, span: &Span, text: &[u8]) -> Input {
    let mut input = input.clone();
    splice(&mut input, span, text);
    input
}
