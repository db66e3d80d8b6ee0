//! Errors of V8, as Node and Chrome print them, with their causes.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;

use super::{
    Found, MAX_GAP_LINES, MAX_MESSAGE_LINES, Raised, browser, last, native, set_place, trace_of_chain,
    unwrapped,
};
use crate::text::{field, pattern};
use crate::{Format, Frame, MAX_RELATED};

/// Vitest begins a frame with this, and leaves out the brackets around its place.
pub(super) const VITEST_MARK: &str = "❯ ";
const CAUSES: [&str; 3] = ["[cause]: ", "cause: ", "Caused by: "];

/// An error's class, the code that Node may add, and the message.
static HEADING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:^|[ \t\[']|: \x22)((?:[A-Z][A-Za-z0-9_$]*)?(?:Error|Exception))(?: \[[A-Za-z_0-9]+\])?(?:: ?(.*))?$",
    )
});

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Found> {
    frame_at(lines)?;
    let mut chain = vec![heading_before(last(before, MAX_MESSAGE_LINES)).unwrap_or_default()];
    let (mut next, mut end) = (0, 0);
    // Node prints an error's properties in braces. Its cause, or the errors that it gathers, are among them.
    let (mut in_properties, mut in_members, mut is_past) = (false, false, false);
    while let Some(&line) = lines.get(next) {
        let has_room = chain.len() <= MAX_RELATED;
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
            .and_then(|it| heading(it).or(any_class(it)));
        let reach =
            if in_properties || current.frames.is_empty() { MAX_MESSAGE_LINES } else { MAX_GAP_LINES };
        if let Some(cause) = cause.filter(|_| has_room && !is_past) {
            chain.push(cause);
            end = next;
        } else if next > end + reach || (in_properties && line.len() <= 2 && text == "}") {
            break;
        } else if text.starts_with("[errors]: [") {
            in_members = true;
        } else if let Some(other) = heading(line).filter(|_| !current.frames.is_empty()) {
            if !in_properties || text.len() == line.len() {
                break;
            }
            // Of gathered errors the first counts. Any other is only a property.
            is_past |= !std::mem::take(&mut in_members);
            chain.extend((!is_past).then_some(other));
        }
    }
    // Below an error's own stack, Chrome's console lists the calls that logged it.
    end += browser::console_calls(&lines[end..]);
    Some(Found::new(trace_of_chain(Format::Node, chain), end))
}

/// Finds the line that names the error, above a message of any number of lines.
pub(super) fn heading_before<'t>(before: &[&'t str]) -> Option<Raised<'t>> {
    before.iter().rev().find_map(|line| heading(line)).or_else(|| any_class(before.last()?))
}

pub(super) fn heading(line: &str) -> Option<Raised<'_>> {
    let found = HEADING.captures(line)?;
    let message = found.get(2).map_or("", |message| message.as_str());
    Some(Raised { kind: found.get(1)?.as_str(), message, ..Raised::default() })
}

/// A class need not be named as an error.
fn any_class(line: &str) -> Option<Raised<'_>> {
    let (kind, message) = line.trim_start().split_once(": ")?;
    let is_class = kind.starts_with(char::is_uppercase) && kind.chars().all(char::is_alphanumeric);
    is_class.then(|| Raised { kind, message, ..Raised::default() })
}

fn frame_at(lines: &[&str]) -> Option<(Frame, usize)> {
    if let Some(text) = lines[0].trim().strip_prefix(VITEST_MARK) {
        let (function, place) = text.rsplit_once(' ').unwrap_or(("", text));
        return Some((frame(&format!("at {function} ({place})"))?, 1));
    }
    lines[0].trim_start().starts_with("at ").then(|| unwrapped(lines, frame))?
}

/// Reads `at function (file:line:column)` or `at file:line:column`.
fn frame(line: &str) -> Option<Frame> {
    let text = line.strip_prefix("at ")?.trim_end_matches([' ', '{', ',', '\'', '"']);
    let text = text.strip_prefix("async ").unwrap_or(text);
    let (function, place) = match native::opening_parenthesis(text) {
        Some(open) => (text[..open].strip_suffix(' ')?, &text[open + 1..text.len() - 1]),
        None if text.contains(' ')
            && !native::is_rooted(text)
            && !(browser::is_script(text) && native::trailing_number(text).is_some()) =>
        {
            return None;
        }
        None => ("", text),
    };
    // Hermes gives a place in its bytecode.
    let place = place.strip_prefix("address at ").unwrap_or(place);
    let mut frame = Frame { function: field(function), ..Frame::default() };
    if matches!(place, "<anonymous>" | "native" | "[native code]")
        || place.starts_with("index ")
        || place.starts_with("eval at ")
    {
        return Some(frame);
    }
    match place.strip_prefix("file://") {
        Some(path) => {
            set_place(&mut frame, &percent_decode_str(path).decode_utf8_lossy().replace(char::is_control, ""))
        }
        None => set_place(&mut frame, place),
    }
    // The second lines of Rust's frames look the same. Chrome's console leaves out the column.
    let is_place = frame.column.is_some()
        || (browser::is_script(place) && (frame.line.is_some() || !function.is_empty()));
    (is_place && !frame.file.ends_with(".rs")).then_some(frame)
}
