//! Reads Ruby's uncaught exceptions with their causes, and backtraces in logs.

use std::collections::VecDeque;

use super::python;
use crate::reader::Parsed;
use crate::reader::chain::{ChainLink, trace_of_chain};
use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES};
use crate::reader::location::{trailing_number, without_log_prefix};
use crate::reader::stack::push_frame;
use crate::text::field;
use crate::{Format, Frame, MAX_FRAMES, MAX_RELATED};

/// A line with a frame. On an exception's first line, `rest` is the message and the class.
struct Line<'t> {
    frame: Frame,
    rest: &'t str,
}

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    line(lines[0])?;
    if before.last().is_some_and(|line| line.contains(python::HEADING)) {
        return Some(read_reversed(lines));
    }
    let (mut first, mut end) = read_exception(lines)?;
    if first.kind.is_empty() {
        // A single such line is a warning, or the location of a log call.
        if first.frames.len() == 1 {
            return None;
        }
        (first.kind, first.message) = before.last().and_then(|line| logged_heading(line)).unwrap_or_default();
    }
    let mut chain = vec![first];
    while chain.len() <= MAX_RELATED
        && let Some((cause, length)) = read_exception(&lines[end..])
        && chain.last().is_some_and(|wrapper| is_cause(&cause, wrapper))
    {
        chain.push(cause);
        end += length;
    }
    Some(Parsed::new(trace_of_chain(Format::Ruby, chain), end))
}

/// Reads the reversed order that Ruby 2.5 to 2.7 print on a terminal: the root cause first, and each stack from its
/// outermost frame.
fn read_reversed(lines: &[&str]) -> Parsed {
    let (mut chain, mut frames, mut end) = (Vec::new(), VecDeque::new(), 0);
    for (index, text) in lines.iter().enumerate() {
        let Some(Line { frame, rest }) = line(text) else {
            if index > end + MAX_GAP_LINES || text.contains(python::HEADING) {
                break;
            }
            continue;
        };
        frames.push_front(frame);
        frames.truncate(MAX_FRAMES);
        end = index + 1;
        if !rest.is_empty() {
            let (kind, message) = class_last(rest).unwrap_or(("", rest));
            chain.push(ChainLink {
                kind,
                message,
                frames: std::mem::take(&mut frames).into(),
                ..ChainLink::default()
            });
            if chain.len() > MAX_RELATED || !lines.get(end).is_some_and(|next| next.contains("from ")) {
                break;
            }
        }
    }
    chain.reverse();
    // The text was truncated before the innermost frame.
    chain.extend(chain.is_empty().then(|| ChainLink { frames: frames.into(), ..ChainLink::default() }));
    Parsed::new(trace_of_chain(Format::Ruby, chain), end)
}

/// Whether `next` is the cause of `wrapper`. Ruby does not mark a cause, but the method that rescued it is on its
/// stack.
fn is_cause(next: &ChainLink, wrapper: &ChainLink) -> bool {
    let rescuer = wrapper.frames.iter().find_map(|frame| frame.function.strip_prefix("rescue in "));
    let is_repeat = next.frames.first() == wrapper.frames.first();
    let raiser = &wrapper.frames[0];
    let is_rescuer = |frame: &Frame| frame.function == raiser.function && frame.file == raiser.file;
    !next.kind.is_empty() && !is_repeat && (rescuer.is_some() || next.frames[1..].iter().any(is_rescuer))
}

fn read_exception<'t>(lines: &[&'t str]) -> Option<(ChainLink<'t>, usize)> {
    let Line { frame, rest } = line(lines.first()?)?;
    let mut raised = ChainLink { frames: vec![frame], ..ChainLink::default() };
    (raised.kind, raised.message) = class_last(rest).unwrap_or(("", rest));
    let mut end = 1;
    for (index, text) in lines.iter().enumerate().skip(1) {
        let max_gap = if end == 1 && !rest.is_empty() { MAX_MESSAGE_LINES } else { MAX_GAP_LINES };
        match line(text) {
            Some(Line { frame, rest: "" }) => {
                push_frame(&mut raised.frames, frame);
                end = index + 1;
            }
            None if index <= end + max_gap && (!rest.is_empty() || logged_heading(text).is_none()) => {}
            _ => break,
        }
    }
    Some((raised, end))
}

/// Splits `message (Class)` into the class and the message.
fn class_last(text: &str) -> Option<(&str, &str)> {
    let (message, class) = text.strip_suffix(')')?.rsplit_once('(')?;
    is_class(class).then_some((class, message))
}

/// Reads Rails's `Class (message):`, Logger's `message (Class)` or `Class: message`.
fn logged_heading(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start();
    let rails = line.strip_suffix("):").and_then(|line| line.split_once(" ("));
    let is_exception =
        |(class, _): &(&str, &str)| is_class(class) && (class.ends_with("Error") || class.contains("::"));
    (rails.filter(|(class, _)| is_class(class)))
        .or(line.split_once(": ").filter(is_exception))
        .or(class_last(line))
}

fn is_class(text: &str) -> bool {
    text.starts_with(char::is_uppercase) && text.chars().all(|c| c.is_alphanumeric() || c == ':' || c == '_')
}

/// Reads ``from file:3:in `method'``. Since Ruby 3.4 both quotes are straight.
fn line(text: &str) -> Option<Line<'_>> {
    let (location, rest) = text.contains(":in ").then(|| text.split_once(":in "))??;
    let (function, rest) = rest.strip_prefix(['`', '\''])?.split_once('\'')?;
    let (file, line) = trailing_number(location)?;
    let file = without_log_prefix(file).trim_start();
    let file = field(file.strip_prefix("from ").unwrap_or(file));
    let frame = Frame {
        function: field(function),
        file,
        line: Some(line).filter(|line| *line > 0),
        ..Frame::default()
    };
    Some(Line { frame, rest: rest.strip_prefix(": ").unwrap_or_default() })
}
