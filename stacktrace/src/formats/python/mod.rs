//! Python's tracebacks, as the interpreter, pytest, IPython, rich and Django print them.
//!
//! Each of those has a module that reads one exception. They all join exceptions with the same sentences, which
//! `chain` follows.

mod chain;
mod django;
mod dump;
mod ipython;
pub(crate) mod pytest;
mod rich;
mod standard;

use std::collections::VecDeque;

use chain::{Chain, Link};
pub(super) use standard::frame as standard_frame;

use super::{Found, MAX_GAP_LINES, MAX_MESSAGE_LINES, last};
use crate::text::field;
use crate::{Frame, MAX_FIELD_BYTES, MAX_FRAMES};

/// A narrow terminal cuts the end off rich's heading.
pub(super) const HEADING: &str = "Traceback (most rec";
const USUAL_ENDINGS: [&str; 7] = ["Error", "Exception", "Exit", "Interrupt", "Warning", "Group", "Iteration"];

/// Reads one exception from its first frame on, and counts the lines.
type ExceptionReader = fn(before: &[&str], lines: &[&str]) -> Option<(Exception, usize)>;

/// One exception of a chain or a group.
#[derive(Default)]
struct Exception {
    kind: String,
    message: String,
    /// Innermost first, each with the code that is printed for it.
    frames: VecDeque<(Frame, String)>,
}

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Found> {
    if standard::frame_at(lines).is_some()
        && before.last().is_some_and(|line| line.contains(dump::THREAD_HEADING))
    {
        return Some(dump::read(before, lines));
    }
    let (first, mut end) = read_exception(before, lines)?;
    let mut chain = Chain::new(first);
    let (mut next, mut link) = (end, None);
    while next < lines.len() && next <= end + pytest::MAX_SOURCE_LINES {
        let line = lines[next];
        if let Some(found) = Link::of(line) {
            link = chain.follow(found);
            end = next + 1;
        } else if let Some(how) = link {
            if pytest::is_heading(line) {
                break;
            } else if let Some((exception, length)) = read_exception(&lines[end..next], &lines[next..]) {
                chain.push(how, exception);
                (link, next, end) = (None, next + length - 1, next + length);
            } else if let Some(exception) = bare_exception(&lines[end..next], &lines[next..]) {
                chain.push(how, exception);
                (link, end) = (None, next + 1);
            }
        } else if next > end + MAX_MESSAGE_LINES || line.contains("(most rec") || pytest::is_heading(line) {
            break;
        } else if standard::frame_at(&lines[next..]).is_some() {
            // A frame that no link announces is a line of the message, unless an exception's name stands above it.
            let is_named = exception_line(lines[next - 1]).is_some_and(|(kind, _)| is_usual(kind));
            if next > end && (is_named || super::rollbar::language_of(&lines[next..]).is_some()) {
                break;
            }
            end = next + 1;
        }
        next += 1;
    }
    let mut trace = chain.into_trace();
    if trace.kind.is_empty() {
        // Django's page, and the tickets that error trackers write, name the exception above its frames.
        let above = last(before, MAX_GAP_LINES).iter().rev().take_while(|line| !line.contains(HEADING));
        let named = || above.filter_map(|line| exception_line(line)).find(|(kind, _)| is_usual(kind));
        let (kind, message) =
            django::summary(last(before, MAX_MESSAGE_LINES)).or_else(named).unwrap_or_default();
        (trace.kind, trace.message) = (field(kind), field(message));
    }
    Some(Found::new(trace, end))
}

fn read_exception(before: &[&str], lines: &[&str]) -> Option<(Exception, usize)> {
    let readers: [ExceptionReader; 5] =
        [standard::read, django::read, ipython::read, pytest::read, rich::read];
    readers.iter().find_map(|read| read(before, lines))
}

/// An exception that was never raised has no traceback, and its name follows the link at once.
fn bare_exception(since_link: &[&str], lines: &[&str]) -> Option<Exception> {
    let is_named = since_link.is_empty() && standard::frame_at(&lines[1..]).is_none();
    let (kind, message) = exception_line(rich::inside(lines[0]).unwrap_or(lines[0])).filter(|_| is_named)?;
    kind.rsplit('.').next().filter(|class| class.contains(char::is_uppercase) && *class != "Traceback")?;
    Some(Exception { kind: field(kind), message: field(message), ..Exception::default() })
}

impl Exception {
    /// Frames are printed outermost first, and the innermost ones are kept.
    fn push(&mut self, frame: Frame) {
        self.frames.push_front((frame, String::new()));
        self.frames.truncate(MAX_FRAMES);
    }

    /// Adds a line to the last frame's code. Since version 3.13, Python prints all lines of a statement.
    fn add_source(&mut self, line: &str) {
        let Some((_, source)) = self.frames.front_mut() else { return };
        let line = line.trim();
        let is_code = !line.chars().all(|it| "^~? ".contains(it)) && !line.starts_with("[Previous line");
        if is_code && source.len() + line.len() < MAX_FIELD_BYTES {
            source.push_str(if source.is_empty() { "" } else { "\n" });
            source.push_str(line);
        }
    }

    /// Gives the last frame its line, for the forms that print it below the frame.
    fn set_line(&mut self, number: &str) {
        if let Some((frame, _)) = self.frames.front_mut() {
            frame.line = frame.line.or(number.parse().ok());
        }
    }

    fn name(&mut self, (kind, message): (&str, &str)) {
        (self.kind, self.message) = (field(kind), field(message));
    }
}

fn frame(function: &str, file: &str, line: &str) -> Frame {
    Frame { function: field(function), file: field(file), line: line.parse().ok(), ..Frame::default() }
}

fn starts_another(line: &str) -> bool {
    line.contains(HEADING) || Link::of(line).is_some()
}

/// Removes the bar that an exception group draws before its lines.
fn without_margin(line: &str) -> &str {
    line.trim_start().strip_prefix('|').unwrap_or(line)
}

/// Splits `package.Name: message`.
fn exception_line(line: &str) -> Option<(&str, &str)> {
    let line = without_margin(line).trim_start();
    let (kind, message) = line.split_once(": ").unwrap_or((line.trim_end_matches(':'), ""));
    let is_name = kind.chars().all(|c| c.is_alphanumeric() || "_.<>".contains(c))
        && kind.starts_with(|c: char| c.is_alphabetic() || c == '_');
    let is_log_level = matches!(kind, "DEBUG" | "INFO" | "WARN" | "WARNING" | "ERROR");
    (is_name && !is_log_level).then(|| (kind.strip_prefix("__main__.").unwrap_or(kind), message))
}

fn is_usual(kind: &str) -> bool {
    let is_qualified_class =
        kind.rsplit_once('.').is_some_and(|(_, class)| class.starts_with(char::is_uppercase));
    is_qualified_class || USUAL_ENDINGS.iter().any(|ending| kind.ends_with(ending))
}

/// Whether a path may be that of Python code, which is also compiled from strings and by Cython.
fn is_source(file: &str) -> bool {
    [".py", ".pyx", ".pxi", ".pyw", ".pyc", ".pxd", ">"].iter().any(|ending| file.ends_with(ending))
}
