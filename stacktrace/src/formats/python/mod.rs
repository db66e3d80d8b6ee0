//! Reads Python tracebacks as printed by the interpreter, pytest, IPython, rich and Django.
//!
//! Each of these tools has a module that reads a single exception. All of them link exceptions with the same sentences,
//! which `chain` handles.

mod chain;
mod django;
mod dump;
mod exception;
mod frames;
mod ipython;
pub(crate) mod pytest;
mod rich;
mod standard;

use chain::{Chain, Link};
pub(super) use exception::HEADING;
use exception::{Exception, exception_line, is_exception_class};
pub(super) use frames::standard_frame;

use crate::reader::Parsed;
use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, last_lines};
use crate::text::field;

/// Reads one exception starting at its first frame, and counts its lines.
type ExceptionReader = fn(before: &[&str], lines: &[&str]) -> Option<(Exception, usize)>;

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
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
            // A frame without a preceding link is part of the message, unless the line above it names an exception.
            let is_named = exception_line(lines[next - 1]).is_some_and(|(kind, _)| is_exception_class(kind));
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
        let above = last_lines(before, MAX_GAP_LINES).iter().rev().take_while(|line| !line.contains(HEADING));
        let named =
            || above.filter_map(|line| exception_line(line)).find(|(kind, _)| is_exception_class(kind));
        let (kind, message) =
            django::summary(last_lines(before, MAX_MESSAGE_LINES)).or_else(named).unwrap_or_default();
        (trace.kind, trace.message) = (field(kind), field(message));
    }
    Some(Parsed::new(trace, end))
}

fn read_exception(before: &[&str], lines: &[&str]) -> Option<(Exception, usize)> {
    let readers: [ExceptionReader; 5] =
        [standard::read, django::read, ipython::read, pytest::read, rich::read];
    readers.iter().find_map(|read| read(before, lines))
}

/// Reads an exception that was never raised. It has no traceback, so its name directly follows the link.
fn bare_exception(since_link: &[&str], lines: &[&str]) -> Option<Exception> {
    let is_named = since_link.is_empty() && standard::frame_at(&lines[1..]).is_none();
    let (kind, message) = exception_line(rich::inside(lines[0]).unwrap_or(lines[0])).filter(|_| is_named)?;
    kind.rsplit('.').next().filter(|class| class.contains(char::is_uppercase) && *class != "Traceback")?;
    Some(Exception { kind: field(kind), message: field(message), ..Exception::default() })
}
