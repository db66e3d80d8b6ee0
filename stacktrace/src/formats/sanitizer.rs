//! Reads the reports of ASan, UBSan, MSan, TSan and LSan, from gcc or clang.

use std::sync::LazyLock;

use regex::Regex;

use crate::paths::is_rooted;
use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, last_lines, lookup_phrase};
use crate::reader::location::{set_location, trailing_number, without_log_prefix};
use crate::reader::native::QUALIFIERS;
use crate::reader::stack::{push_frame, push_related};
use crate::reader::{Parsed, native, signals, values};
use crate::text::{field, pattern};
use crate::{Format, Frame, Role, Trace, file_name};

const RUNTIME_ERROR: &str = ": runtime error: ";
const LEAK: &str = "memory-leak";
const C_EXTENSIONS: [&str; 12] = ["c", "cc", "cpp", "cxx", "c++", "h", "hh", "hpp", "hxx", "inc", "m", "mm"];
const SIGNALS: [&str; 6] = ["SEGV", "FPE", "ABRT", "BUS", "ILL", "TRAP"];

/// Maps a phrase to a kind, for headings that are sentences.
const HEADING_KINDS: [(&str, &str); 10] = [
    ("double-free", "double-free"),
    ("attempting free", "bad-free"),
    ("detected memory leaks", LEAK),
    ("requested allocation size", "allocation-size-too-big"),
    ("out of memory", "out-of-memory"),
    ("calloc parameters overflow", "calloc-overflow"),
    ("data race", "data-race"),
    ("thread leak", "thread-leak"),
    ("deadly signal", "deadly-signal"),
    ("mutex", "mutex-misuse"),
];

/// Maps a phrase in a UBSan message to a kind.
const UNDEFINED_KINDS: [(&str, &str); 13] = [
    ("division by zero", "division-by-zero"),
    ("unsigned integer overflow", "unsigned-integer-overflow"),
    ("signed integer overflow", "signed-integer-overflow"),
    ("cannot be represented", "signed-integer-overflow"),
    ("shift", "invalid-shift"),
    ("out of bounds", "index-out-of-bounds"),
    ("misaligned", "misaligned-pointer"),
    ("null pointer", "null-pointer"),
    ("insufficient space", "insufficient-object-size"),
    ("not a valid value", "invalid-value"),
    ("outside the range", "float-cast-overflow"),
    ("unreachable", "unreachable"),
    ("overflowed to", "pointer-overflow"),
];

static HEADING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:ERROR|WARNING): ?(?:[A-Za-z]+Sanitizer|libFuzzer|Inquest): (.+)"));
/// Matches parentheses that enclose parameters, as opposed to parentheses in a path.
static PARAMETERS: LazyLock<Regex> = LazyLock::new(|| pattern(r"[^ /\\]\([^/\\]*\)(?: |$)"));

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    if let Some((location, message)) = runtime_error(lines[0]) {
        return Some(read_undefined_behaviour(location, message, lines));
    }
    if !is_frame(lines[0]) {
        return None;
    }
    let heading =
        last_lines(before, MAX_MESSAGE_LINES).iter().rev().find_map(|line| HEADING.captures(line))?;
    let mut trace = Trace { format: Format::Sanitizer, ..Trace::default() };
    (trace.kind, trace.message) = (kind_of_heading(&heading[1]), field(&heading[1]));
    let address = heading[1].split_once(" address ").and_then(|(_, rest)| rest.split(' ').next());
    trace.fault_address = address.and_then(native::parse_hex);
    let rest = lines.iter().take_while(|line| !ends_report(line));
    let lines = read_stacks(&mut trace, before.last().copied().unwrap_or_default(), lines);
    trace.values = values::of_sanitizer(before.last().into_iter().chain(rest));
    Some(Parsed::new(trace, lines))
}

/// Reads frames that have no sanitizer heading. Many crash handlers print nearly the same format. Almost any numbered
/// address matches it, so this is tried only on lines that no other reader accepts.
pub(crate) fn read_without_heading(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    if !is_frame(lines[0]) {
        return None;
    }
    let mut trace = Trace { format: Format::Sanitizer, ..Trace::default() };
    let title = before.last().copied().unwrap_or_default();
    let lines = read_stacks(&mut trace, title, lines);
    // The stack that created the failing thread may be printed after the report's summary. It is not a failure.
    if title.contains(" created by ") {
        trace.frames.clear();
    }
    signals::read_heading(&mut trace, before);
    Some(Parsed::new(trace, lines))
}

fn is_frame(line: &str) -> bool {
    native::split_frame_number(line).is_some_and(|(_, text)| text.starts_with("0x") || text.contains("+0x"))
}

/// Reads a UBSan report. UBSan prints a stack only on request, so the location in its message may be the only frame.
fn read_undefined_behaviour(location: Frame, message: &str, lines: &[&str]) -> Parsed {
    let kind = lookup_phrase(&UNDEFINED_KINDS, message).unwrap_or("undefined-behavior").to_owned();
    let mut trace = Trace { format: Format::Sanitizer, kind, message: field(message), ..Trace::default() };
    let following = lines[1..].iter().take(MAX_GAP_LINES).take_while(|line| !ends_report(line));
    let stack = following.map(|line| native::split_frame_number(line)).position(|frame| frame.is_some());
    let lines = match stack {
        Some(gap) => 1 + gap + read_stacks(&mut trace, "", &lines[1 + gap..]),
        None => {
            trace.frames.push(location);
            1
        }
    };
    Parsed::new(trace, lines)
}

fn runtime_error(line: &str) -> Option<(Frame, &str)> {
    let (location, message) = line.contains(RUNTIME_ERROR).then(|| line.split_once(RUNTIME_ERROR))??;
    let mut frame = Frame::default();
    set_location(&mut frame, without_log_prefix(location));
    // Go's panics also contain `runtime error:`, after a client's address and port, a time or the location of a log
    // call.
    let extension = file_name(&frame.file).rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_source = C_EXTENSIONS.contains(&extension.to_ascii_lowercase().as_str())
        || (frame.column.is_some() && !frame.file.ends_with(|last: char| last.is_ascii_digit()));
    frame.line.filter(|_| is_source).map(|_| (frame, message))
}

fn ends_report(line: &str) -> bool {
    ["SUMMARY: ", RUNTIME_ERROR, "received signal "].iter().any(|mark| line.contains(mark))
        || HEADING.is_match(line)
}

/// Reads a report's stacks starting at its first frame, and counts their lines.
fn read_stacks<'t>(trace: &mut Trace, mut title: &'t str, lines: &[&'t str]) -> usize {
    let mut frames = Vec::new();
    let mut previous = None;
    let mut stacks = 0;
    let mut end = 0;
    for (index, line) in lines.iter().enumerate() {
        let Some((number, text)) = native::split_frame_number(line) else {
            if ends_report(line) || index > end + MAX_MESSAGE_LINES {
                break;
            }
            continue;
        };
        if previous.is_some_and(|previous| number <= previous) {
            let next_title = title_among(&lines[end..index]);
            // Without a heading there is no report that a second stack could belong to.
            if trace.kind.is_empty() && role_of(next_title) == Role::Other {
                break;
            }
            add_stack(trace, stacks, title, std::mem::take(&mut frames));
            title = next_title;
            stacks += 1;
        }
        previous = Some(number);
        end = index + 1;
        let frame = match lines.get(end).filter(|next| continues(text, next)) {
            Some(next) => frame(&format!("{text} {}", next.trim_start())),
            None => frame(text),
        };
        native::record_module(&mut trace.modules, &frame, native::build_id(text));
        push_frame(&mut frames, frame);
    }
    add_stack(trace, stacks, title, frames);
    end
}

/// Whether `next` is the rest of a frame that was wrapped before its location.
fn continues(text: &str, next: &str) -> bool {
    let has_location = |text: &str| trailing_number(text).is_some() || text.contains("+0x");
    !has_location(text)
        && has_location(next)
        && native::split_frame_number(next).is_none()
        && !ends_report(next)
}

fn add_stack(trace: &mut Trace, position: usize, title: &str, frames: Vec<Frame>) {
    let role = role_of(title);
    // A leak has no faulting access, so its first allocation becomes the main stack.
    if position == 0 && (role == Role::Other || trace.kind == LEAK || trace.kind.is_empty()) {
        trace.frames = frames;
    } else {
        push_related(&mut trace.related, role, title.trim_end_matches(':'), frames);
    }
}

/// Finds a stack's heading among the lines since the previous stack.
fn title_among<'t>(lines: &[&'t str]) -> &'t str {
    lines.iter().rfind(|line| line.ends_with(':')).or(lines.last()).copied().unwrap_or_default()
}

fn role_of(title: &str) -> Role {
    if title.contains("freed by") {
        Role::Freed
    } else if ["allocated by", "allocated from", "heap allocation"].iter().any(|words| title.contains(words))
    {
        Role::Allocated
    } else {
        Role::Other
    }
}

fn kind_of_heading(heading: &str) -> String {
    let word = heading.split([' ', ':']).next().unwrap_or_default();
    if SIGNALS.contains(&word) {
        format!("SIG{word}")
    } else if word.contains('-') {
        field(word)
    } else {
        field(lookup_phrase(&HEADING_KINDS, heading).unwrap_or(word))
    }
}

/// Reads `0x4f2 in function file:line:column (module+0x12) (BuildId: …)`. Every part is optional.
fn frame(text: &str) -> Frame {
    let (address, mut text) = native::split_address(text);
    let mut frame = Frame { address, ..Frame::default() };
    text = text.rsplit_once("(BuildId:").map_or(text, |(rest, _)| rest.trim_end());
    text = text.strip_suffix("(<unknown module>)").unwrap_or(text);
    if let Some(open) = native::opening_parenthesis(text)
        && let Some((module, offset)) = text[open + 1..text.len() - 1].rsplit_once('+')
        && let Some(offset) = native::parse_hex(offset)
    {
        frame.module = field(module);
        frame.offset = Some(offset);
        text = &text[..open];
    }
    let (function, location) = split_function(text.trim());
    frame.function = native::function_name(function);
    set_location(&mut frame, location);
    frame
}

/// Splits a text into the function and the path. Both may contain spaces.
fn split_function(text: &str) -> (&str, &str) {
    if is_rooted(text) {
        return ("", text);
    }
    let parameters = PARAMETERS.find_iter(text).last().map_or(0, |found| found.start());
    let starts_location = |space: &usize| {
        let rest = &text[space + 1..];
        let word = rest.split(' ').next().unwrap_or_default();
        let in_function = QUALIFIERS.contains(&word) || word == "[clone";
        is_rooted(rest) || (*space > parameters && !in_function)
    };
    native::outer_spaces(text).find(starts_location).map_or((text, ""), |space| text.split_at(space))
}
