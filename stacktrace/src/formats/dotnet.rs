//! Reads .NET and Mono exceptions in any display language, with their inner exceptions, and stack overflow reports.

use std::sync::LazyLock;

use regex::Regex;

use super::java;
use crate::reader::Parsed;
use crate::reader::chain::{ChainLink, trace_of_chain};
use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, last_lines};
use crate::reader::location::trailing_number;
use crate::reader::stack::push_frame;
use crate::text::{field, pattern};
use crate::{Format, Frame};

const INNER: &str = "---> ";
/// The word for "at" before each frame, in those display languages of .NET Framework that use the Latin alphabet.
const AT_WORDS: [&str; 14] = [
    "at",
    "bei",
    "en",
    "in",
    "em",
    "w",
    "v",
    "bij",
    "vid",
    "ved",
    "kohteessa",
    "konum:",
    "a következő helyen:",
    "?",
];
/// The word for "inner" in each language. It appears in the line that ends an inner exception's stack.
const INNER_WORDS: [&str; 16] = [
    "inner",
    "intern",
    "indre",
    "inre",
    "isäisen",
    "belső",
    "wewnętrzn",
    "vnitřní",
    "ç özel",
    "внутренн",
    "εσωτερικ",
    "内部",
    "內部",
    "내부",
    "الداخلي",
    "פנימי",
];
const OVERFLOW: &str = "Stack overflow.";
/// The maximum number of continuation lines of a wrapped frame.
const MAX_WRAPPED_LINES: usize = 4;
/// How many iterations are kept of a recursion that the runtime prints once with a repeat count.
const KEPT_REPEATS: usize = 3;

static HEADING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:^|[ \t：])((?:[A-Za-z_][A-Za-z0-9_`+]*\.)*[A-Z][A-Za-z0-9_+]*Exception|System\.Exception)(?:`[0-9]+\[.*?\])?(?: \([0-9A-Fa-fx]+\))?(?: ?[:：] ?(.*))?$",
    )
});
/// Matches what follows a frame's parameters: a word for "in", the file, a word for "line" and the number. In Turkish,
/// the word for "in" follows the file.
static LOCATION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^ +(?:[^ /\\.]+ +)?(.+?)(?:(?: içinde)?: ?[^ :/\\0-9]+|, sor:) ([0-9]+)(?:[. ]|$)")
});

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    let (first, length) = frame_at(lines)?;
    let before = last_lines(before, MAX_MESSAGE_LINES);
    // Words such as `in` also start lines of prose, so one such line is not enough.
    let is_alone = first.line.is_none() && (length == lines.len() || frame_at(&lines[length..]).is_none());
    if is_alone
        && lines[0].split_whitespace().next() != Some("at")
        && before.last().and_then(|line| heading(line)).is_none()
    {
        return None;
    }
    // The headings come outermost first, and then the stacks innermost first.
    let mut chain = headings(before);
    let without_frames = before.iter().filter(|line| ends_inner(line)).count();
    let mut current = chain.len().checked_sub(1 + without_frames).or(Some(0));
    let mut repeated_from = before.iter().rev().take(2).any(|line| is_repeat(line)).then_some(0);
    let (mut next, mut end) = (0, 0);
    while let Some(&line) = lines.get(next) {
        let raised = current.map(|current| &mut chain[current]);
        if let Some((frame, length)) = frame_at(&lines[next..]) {
            raised.into_iter().zip([frame]).for_each(|(raised, frame)| raised.add(frame, line, next > end));
            next += length;
            end = next;
            continue;
        }
        next += 1;
        if ends_inner(line) {
            current = current.and_then(|current| current.checked_sub(1));
            end = next;
        } else if line.trim_start().starts_with("---> (") {
            // Only the first exception of an aggregate is used.
            (current, end) = (None, next);
        } else if let Some(frames) =
            raised.map(|raised| &mut raised.frames).filter(|_| line.contains("-----") || is_repeat(line))
        {
            if is_repeat(line) {
                repeated_from = Some(frames.len());
            } else if let Some(from) = repeated_from.take_if(|from| *from < frames.len()) {
                let turn = frames[from..].to_vec();
                (1..KEPT_REPEATS).flat_map(|_| turn.clone()).for_each(|frame| push_frame(frames, frame));
            }
        } else if next > end + MAX_GAP_LINES || heading(line).is_some() {
            break;
        }
    }
    Some(Parsed::new(trace_of_chain(Format::Dotnet, chain), end))
}

fn ends_inner(line: &str) -> bool {
    line.split_once("--- ").is_some_and(|(_, words)| INNER_WORDS.iter().any(|word| words.contains(word)))
}

/// Returns the text after the word for "at". Logs often garble that word, so any short non-ASCII word is accepted.
fn after_at(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let is_foreign = |word: &str| {
        let is_letter = |letter: char| letter.is_alphabetic() || "\u{fffd}:-".contains(letter);
        !word.is_ascii() && word.chars().count() <= 4 && word.chars().all(is_letter)
    };
    let (word, rest) = line.split_once(' ')?;
    is_foreign(word)
        .then_some(rest)
        .or_else(|| AT_WORDS.iter().find_map(|word| line.strip_prefix(word)?.strip_prefix(' ')))
}

fn is_repeat(line: &str) -> bool {
    line.trim_start().starts_with("Repeat") && line.ends_with(" times:")
}

/// Returns the exceptions that the headings name, outermost first. There is always at least one.
fn headings<'t>(before: &[&'t str]) -> Vec<ChainLink<'t>> {
    let mut chain = Vec::new();
    for line in before.iter().rev() {
        let mut parts = line.rsplit(INNER).peekable();
        while let Some(part) = parts.next() {
            let Some(raised) = heading(part) else { continue };
            chain.push(raised);
            if parts.peek().is_none() {
                chain.reverse();
                return chain;
            }
        }
    }
    chain.push(ChainLink::default());
    chain.reverse();
    chain
}

fn heading(text: &str) -> Option<ChainLink<'_>> {
    let (kind, message) = if text.trim_start() == OVERFLOW {
        ("System.StackOverflowException", "")
    } else if let Some(message) = text.trim_start().strip_prefix("Process terminated.") {
        ("fail-fast", message)
    } else {
        let found = HEADING.captures(text.trim_end())?;
        (found.get(1)?.as_str(), found.get(2).map_or("", |message| message.as_str()))
    };
    Some(ChainLink { kind, message, ..ChainLink::default() })
}

/// Reads the frame that `lines` starts with, and counts its lines. A frame may be wrapped inside its name or
/// parameters, or before its location.
fn frame_at(lines: &[&str]) -> Option<(Frame, usize)> {
    let line = after_at(lines[0]).or((lines[0].trim_start() == "at").then_some(""))?.trim_start();
    // A name is wrapped only before its start or after a dot.
    let is_in_name = |text: &str| text.is_empty() || (text.ends_with('.') && !text.contains([' ', '(']));
    if !line.contains('(') && !is_in_name(line) {
        return None;
    }
    let (mut text, mut found) = (line.to_owned(), frame(line).map(|frame| (frame, 1)));
    let rest = lines[1..].iter().map(|next| next.trim_start()).take_while(|next| {
        *next != "at" && !next.starts_with("at ") && after_at(next).and_then(frame).is_none()
    });
    for (next, length) in rest.zip(2..=1 + MAX_WRAPPED_LINES) {
        if found.as_ref().is_some_and(|(frame, _)| frame.line.is_some() || !next.contains(":line ")) {
            break;
        }
        text = format!("{text}{}{next}", if is_in_name(&text) { "" } else { " " });
        found = frame(&text).map(|frame| (frame, length)).or(found);
    }
    found
}

/// Reads `Type.Method(parameters) in file:line 3`, or Mono's `Type.Method (parameters) [0x1] in file:3`.
fn frame(text: &str) -> Option<Frame> {
    let (name, rest) = text.trim_end_matches("<---").split_once('(')?;
    let (parameters, rest) = rest.split_once(')')?;
    // Only Mono and V8 put a space before the parenthesis, and only Mono prints more after it.
    let name = if rest.is_empty() { name } else { name.trim_end() };
    let method = name.split('[').next()?.rsplit('.').next()?;
    // The JVM prints a location instead of parameters, and its methods start with a lower-case letter.
    let is_jvm_frame = parameters.contains(':')
        || java::frames::is_location(parameters)
        || (rest.is_empty()
            && !parameters.is_empty()
            && name.starts_with(char::is_lowercase)
            && method.starts_with(char::is_lowercase)
            && !name.starts_with("lambda_method"));
    if name.is_empty()
        || name.contains(' ')
        || is_jvm_frame
        || !(name.contains('.') || name.starts_with("lambda_method"))
    {
        return None;
    }
    let mut frame = Frame { function: field(name), ..Frame::default() };
    let location = rest.split_once(" in ").map_or("", |(_, location)| location);
    let numbered = |found: regex::Captures| Some((field(&found[1]), found[2].parse().ok()?));
    let mono = || trailing_number(location).map(|(file, line)| (field(file), line));
    if let Some((file, line)) =
        LOCATION.captures(rest).and_then(numbered).or_else(mono).filter(|(_, line)| *line > 0)
    {
        (frame.file, frame.line) = (file, Some(line));
    }
    Some(frame)
}
