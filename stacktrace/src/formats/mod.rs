//! One reader for each kind of trace.
//!
//! A reader is offered the lines from some point on, and takes them if the first is one of its frames or
//! headings. It decides that from a few bytes, and only then looks for the rest in the unread lines before. To
//! add a format, write its `read`, list it in [`read`] and add the start of its frames to [`FRAME_START`].

mod backtrace;
mod dotnet;
mod gdb;
mod gdb_locks;
mod go;
pub(crate) mod java;
mod java_threads;
mod kernel;
pub(crate) mod last_words;
pub(crate) mod native;
mod node;
mod python;
mod ruby;
mod rust;
mod sanitizer;
mod tombstone;
pub(crate) mod valgrind;
mod values;

use std::sync::LazyLock;

use regex::Regex;

use crate::text::{field, indentation, pattern};
use crate::{Format, Frame, MAX_FRAMES, MAX_RELATED, RelatedStack, Role, Trace};

/// How many unknown lines may stand between two frames of a stack.
const MAX_GAP_LINES: usize = 12;
/// How many lines a message, or the text between the stacks of a report, may have.
const MAX_MESSAGE_LINES: usize = 200;

type Reader = fn(before: &[&str], lines: &[&str]) -> Option<Found>;

/// What only a trace's own line starts with, so that whatever stands before it is a log's prefix.
static FRAME_START: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        // gdb, the sanitizers and tombstones.
        r"#[0-9]+[ \t]+(?:0x[0-9a-fA-F]+[ \t]|pc [0-9a-f]{8}|[^ \t]+ \((?:\)|[A-Za-z_0-9@]+=)|[^ \t]+ .*\+0x[0-9a-f]+\))",
        r#"|File "[^"]+", line [0-9]"#,
        // The JVM, .NET, Node and Valgrind.
        r"|(?-u:\b)at [^ \t(]+\.[^ \t(]+\((?:[^ \t():]+:[0-9]+|Native Method|Unknown Source)\)",
        r"|(?-u:\b)at [A-Z][^ \t(]*\.[^ \t(]+ ?\([^():]*\)(?: in | \[0x|$)",
        r"|(?-u:\b)at (?:async |new )?(?:[^ \t(]+ (?:\[as [^ \t]+ )?\(.+:[0-9]+:[0-9]+\)|(?:/|file:|node:).+:[0-9]+:[0-9]+)(?: \{)?$",
        r"|(?-u:\b)(?:at|by) 0x[0-9A-F]+: ",
        // Ruby, and `backtrace_symbols`.
        r"|(?:(?-u:\b)from [^:]|(?:^|[ \t])/)[^:]*:[0-9]+:in [`']|^[^ \t]+\.rb:[0-9]+:in ",
        r"|(?:^|[ \t])\.?/[^\[:]*\[0x[0-9a-f]+\]$",
        // The frames of Rust, Go and the kernel have no mark of their own, but their headings do.
        r"|thread '[^']*' (?:\([0-9]+\) )?panicked at |[Ss]tack backtrace:$",
        r"|goroutine [0-9]+ [^\[]*\[.*\]:$",
        r"|Call [Tt]race:|RIP: 0010:|Modules linked in:",
    ))
});

/// A trace, and how many of the offered lines it covers.
pub(crate) struct Found {
    pub(crate) trace: Trace,
    pub(crate) lines: usize,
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

pub(crate) fn read(before: &[&str], lines: &[&str]) -> Option<Found> {
    // Within each list, the stricter patterns come first.
    let readers: &[Reader] = match lines[0].trim_start().as_bytes() {
        [b'#', b'0'..=b'9', ..] => &[tombstone::read, backtrace::read, gdb::read, sanitizer::read],
        [b'a', b't'] | [b'a', b't', b' ' | b'\t', ..] => {
            &[valgrind::read, node::read, dotnet::read, java::read]
        }
        [b'F', b'i', b'l', b'e', ..] | [b'|', ..] => &[python::read],
        line if line.starts_with(node::VITEST_MARK.as_bytes()) => &[node::read],
        [b'"', ..] => &[java_threads::read],
        _ => &[],
    };
    let anywhere: [Reader; 6] =
        [go::read, kernel::read, backtrace::read, rust::read, ruby::read, sanitizer::read];
    readers.iter().chain(&anywhere).find_map(|read| read(before, lines))
}

/// Where in a line a frame of any format begins.
pub(crate) fn frame_start(line: &str) -> Option<usize> {
    FRAME_START.find(line).map(|found| found.start())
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
        push_related(&mut trace.related, Role::Wrapper, wrapper.kind, wrapper.frames);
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
    if related.len() < MAX_RELATED && !frames.is_empty() {
        related.push(RelatedStack { role, title: field(title), message: String::new(), frames });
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

/// The last `count` lines.
fn last<'a, 't>(lines: &'a [&'t str], count: usize) -> &'a [&'t str] {
    &lines[lines.len().saturating_sub(count)..]
}
