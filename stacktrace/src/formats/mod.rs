//! One reader for each kind of trace.
//!
//! A reader is offered the lines from some point on, and takes them if the first is one of its frames or
//! headings. It decides that from a few bytes, and only then looks for the rest in the unread lines before. To
//! add a format, write its `read`, list it in [`READERS`] and add the start of its frames to `frame_start`.

mod apple;
mod backtrace;
mod beam;
mod browser;
mod coredumpctl;
mod dotnet;
mod eyre;
mod frame_start;
mod gdb;
mod gdb_locks;
mod glog;
mod go;
mod hs_err;
pub(crate) mod ips;
mod java;
mod java_threads;
mod kernel;
mod klee;
pub(crate) mod last_words;
mod lldb;
pub(crate) mod native;
mod node;
pub(crate) mod php;
pub(crate) mod python;
mod rollbar;
mod ruby;
mod rust;
pub(crate) mod sanitizer;
mod signals;
mod thread_stacks;
mod tombstone;
pub(crate) mod valgrind;
mod values;
mod windbg;

pub(crate) use frame_start::frame_start;

use crate::text::{field, indentation};
use crate::{Format, Frame, MAX_FRAMES, MAX_RELATED, RelatedStack, Role, Trace};

/// How many unknown lines may stand between two frames of a stack.
const MAX_GAP_LINES: usize = 12;
/// How many lines a message, or the text between the stacks of a report, may have.
const MAX_MESSAGE_LINES: usize = 200;

pub(crate) type Reader = fn(before: &[&str], lines: &[&str]) -> Option<Found>;

/// Each reader, with the format that it mostly gives. Of two readings that explain as much, the earlier wins.
pub(crate) const READERS: [(Format, Reader); 31] = [
    (Format::Native, tombstone::read),
    (Format::Native, coredumpctl::read),
    (Format::Native, klee::read),
    (Format::Native, hs_err::read),
    (Format::Native, lldb::read),
    (Format::Native, windbg::read),
    (Format::Native, apple::read),
    (Format::Native, glog::read),
    (Format::Native, backtrace::read),
    (Format::Gdb, gdb::read),
    (Format::Sanitizer, sanitizer::read),
    (Format::Valgrind, valgrind::read),
    (Format::Kernel, kernel::read),
    (Format::Node, node::read),
    (Format::Node, browser::read),
    (Format::Dotnet, dotnet::read),
    (Format::Java, java::read),
    (Format::Java, java_threads::read),
    (Format::Python, rollbar::read),
    (Format::Python, python::read),
    (Format::Go, go::read),
    (Format::Go, go::errors::read),
    (Format::Go, go::gin::read),
    (Format::Rust, rust::read),
    (Format::Rust, eyre::read),
    (Format::Ruby, ruby::read),
    (Format::Php, php::read),
    (Format::Php, php::xdebug::read),
    (Format::Erlang, beam::elixir::read),
    (Format::Erlang, beam::erlang::read),
    (Format::Erlang, beam::terms::read),
];

/// A trace, and how many of the offered lines it covers.
pub(crate) struct Found {
    pub(crate) trace: Trace,
    pub(crate) lines: usize,
    /// Some runtimes tell of one failure several times, in different forms and in a fixed order. This is the
    /// form's place in that order.
    pub(crate) telling: u8,
}

/// One exception of a chain.
#[derive(Default)]
struct Raised<'t> {
    kind: &'t str,
    message: &'t str,
    frames: Vec<Frame>,
    /// The blanks before its first frame.
    margin: &'t str,
}

impl Found {
    fn new(trace: Trace, lines: usize) -> Found {
        Found { trace, lines, telling: 0 }
    }
}

impl<'t> Raised<'t> {
    /// A runtime indents all frames alike, so earlier ones with another margin were lines of the message.
    fn add(&mut self, frame: Frame, line: &'t str, after_text: bool) {
        if self.frames.is_empty() || (after_text && indentation(line) != self.margin) {
            self.frames.clear();
            self.margin = indentation(line);
        }
        push_frame(&mut self.frames, frame);
    }
}

/// The trace of the exception that started a chain, which is given outermost first.
fn trace_of_chain(format: Format, mut chain: Vec<Raised>) -> Trace {
    chain.retain(|raised| !raised.frames.is_empty());
    let Raised { kind, message, frames, .. } = chain.pop().unwrap_or_default();
    let mut trace = Trace { format, kind: field(kind), message: field(message), frames, ..Trace::default() };
    for wrapper in chain.into_iter().rev() {
        push_exception(&mut trace.related, Role::Wrapper, wrapper.kind, wrapper.message, wrapper.frames);
    }
    trace
}

/// Reads a frame from the first line, or from the first two where it was wrapped, and counts its lines.
fn unwrapped(lines: &[&str], frame: fn(&str) -> Option<Frame>) -> Option<(Frame, usize)> {
    let line = lines[0].trim_start();
    frame(line).map(|frame| (frame, 1)).or_else(|| {
        let next = lines.get(1)?.trim_start();
        (frame(next).is_none()).then(|| Some((frame(&format!("{line} {next}"))?, 2)))?
    })
}

/// Adds a frame to a stack that is read from the innermost frame on.
fn push_frame(frames: &mut Vec<Frame>, frame: Frame) {
    if frames.len() < MAX_FRAMES {
        frames.push(frame);
    }
}

fn push_related(related: &mut Vec<RelatedStack>, role: Role, title: &str, frames: Vec<Frame>) {
    push_exception(related, role, title, "", frames);
}

fn push_exception(
    related: &mut Vec<RelatedStack>,
    role: Role,
    kind: &str,
    message: &str,
    frames: Vec<Frame>,
) {
    if related.len() < MAX_RELATED && !frames.is_empty() {
        related.push(RelatedStack { role, title: field(kind), message: field(message), frames });
    }
}

fn by_phrase<T: Copy>(table: &[(&str, T)], text: &str) -> Option<T> {
    table.iter().find(|(phrase, _)| text.contains(phrase)).map(|(_, value)| *value)
}

/// A path without the words of a log before it, which end in a colon or a bracket.
fn without_log_words(path: &str) -> &str {
    [": ", "] ", "| "].iter().fold(path, |path, end| path.rsplit(end).next().unwrap_or(path))
}

/// Reads `file:line:column`, of which the numbers may be absent.
fn set_place(frame: &mut Frame, place: &str) {
    let mut file = place.trim();
    for _ in ["column", "line"] {
        if let Some((head, number)) = native::trailing_number(file) {
            (file, frame.column, frame.line) = (head, frame.line, Some(number));
        }
    }
    if !matches!(file, "<null>" | "??") {
        frame.file = field(file);
    }
    frame.line = frame.line.filter(|line| *line > 0);
}

/// Whether the text is a number in decimal.
fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// What follows `label` on the last line that begins with it.
fn labelled<'t>(lines: &[&'t str], label: &str) -> Option<&'t str> {
    lines.iter().rev().find_map(|line| line.trim_start().strip_prefix(label)).map(str::trim)
}

/// The last `count` lines.
fn last<'a, 't>(lines: &'a [&'t str], count: usize) -> &'a [&'t str] {
    &lines[lines.len().saturating_sub(count)..]
}
