//! Reads V8 errors and their causes, as Node and Chrome print them.

use percent_encoding::percent_decode_str;

use super::browser;
use super::heading::{any_class, heading_before, parse_heading};
use crate::paths::is_rooted;
use crate::reader::chain::trace_of_chain;
use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, last_lines};
use crate::reader::location::{set_location, trailing_number};
use crate::reader::{Parsed, native};
use crate::text::field;
use crate::{Format, Frame, MAX_RELATED};

/// Vitest starts a frame with this marker, and omits the parentheses around the location.
const VITEST_MARK: &str = "❯ ";
const CAUSES: [&str; 3] = ["[cause]: ", "cause: ", "Caused by: "];

pub(in crate::formats) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    frame_at(lines)?;
    let mut chain = vec![heading_before(last_lines(before, MAX_MESSAGE_LINES)).unwrap_or_default()];
    let (mut next, mut end) = (0, 0);
    // Node prints an error's properties in braces. They include its cause and the members of an `AggregateError`.
    let (mut in_properties, mut in_members, mut is_past) = (false, false, false);
    while let Some(&line) = lines.get(next) {
        let has_capacity = chain.len() <= MAX_RELATED;
        let current = chain.last_mut()?;
        if let Some((frame, length)) = frame_at(&lines[next..]) {
            if !is_past {
                current.add(frame, line, next > end);
            }
            next += length;
            end = next;
            in_properties |= lines[next - 1].ends_with('{');
            continue;
        }
        next += 1;
        let text = line.trim_start();
        let cause = CAUSES
            .iter()
            .find_map(|mark| text.strip_prefix(mark))
            .and_then(|it| parse_heading(it).or(any_class(it)));
        let max_gap =
            if in_properties || current.frames.is_empty() { MAX_MESSAGE_LINES } else { MAX_GAP_LINES };
        if let Some(cause) = cause.filter(|_| has_capacity && !is_past) {
            chain.push(cause);
            end = next;
        } else if next > end + max_gap || (in_properties && line.len() <= 2 && text == "}") {
            break;
        } else if text.starts_with("[errors]: [") {
            in_members = true;
        } else if let Some(other) = parse_heading(line).filter(|_| !current.frames.is_empty()) {
            if !in_properties || text.len() == line.len() {
                break;
            }
            // Only the first member of an aggregate is used. Any other error here is just a property.
            is_past |= !std::mem::take(&mut in_members);
            chain.extend((!is_past).then_some(other));
        }
    }
    // Below an error's own stack, Chrome's console lists the calls that logged it.
    end += browser::console_calls(&lines[end..]);
    Some(Parsed::new(trace_of_chain(Format::Node, chain), end))
}

fn frame_at(lines: &[&str]) -> Option<(Frame, usize)> {
    if let Some(text) = lines[0].trim().strip_prefix(VITEST_MARK) {
        let (function, location) = text.rsplit_once(' ').unwrap_or(("", text));
        return Some((frame(&format!("at {function} ({location})"))?, 1));
    }
    lines[0].trim_start().starts_with("at ").then(|| join_wrapped_frame(lines, frame))?
}

/// Reads `at function (file:line:column)` or `at file:line:column`.
fn frame(line: &str) -> Option<Frame> {
    let text = line.strip_prefix("at ")?.trim_end_matches([' ', '{', ',', '\'', '"']);
    let text = text.strip_prefix("async ").unwrap_or(text);
    let (function, location) = match native::opening_parenthesis(text) {
        Some(open) => (text[..open].strip_suffix(' ')?, &text[open + 1..text.len() - 1]),
        None if text.contains(' ')
            && !is_rooted(text)
            && !(browser::is_script(text) && trailing_number(text).is_some()) =>
        {
            return None;
        }
        None => ("", text),
    };
    // Hermes prints a location in its bytecode.
    let location = location.strip_prefix("address at ").unwrap_or(location);
    let mut frame = Frame { function: field(function), ..Frame::default() };
    if matches!(location, "<anonymous>" | "native" | "[native code]")
        || location.starts_with("index ")
        || location.starts_with("eval at ")
    {
        return Some(frame);
    }
    match location.strip_prefix("file://") {
        Some(path) => set_location(
            &mut frame,
            &percent_decode_str(path).decode_utf8_lossy().replace(char::is_control, ""),
        ),
        None => set_location(&mut frame, location),
    }
    // The location lines of Rust frames look the same. Chrome's console omits the column.
    let is_location = frame.column.is_some()
        || (browser::is_script(location) && (frame.line.is_some() || !function.is_empty()));
    (is_location && !frame.file.ends_with(".rs")).then_some(frame)
}

/// Parses a frame from the first line, or from the first two if it was wrapped. Also returns the number of lines used.
fn join_wrapped_frame(lines: &[&str], frame: fn(&str) -> Option<Frame>) -> Option<(Frame, usize)> {
    let line = lines[0].trim_start();
    frame(line).map(|frame| (frame, 1)).or_else(|| {
        let next = lines.get(1)?.trim_start();
        (frame(next).is_none()).then(|| Some((frame(&format!("{line} {next}"))?, 2)))?
    })
}
