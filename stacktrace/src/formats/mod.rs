//! One reader for each kind of trace.
//!
//! A reader is offered the lines from some point on, and takes them if the first is one of its frames. It
//! finds its heading in the unread lines before. To add a format, write its `read`, list it in [`READERS`]
//! and add the start of its frames to [`FRAME_START`].

mod gdb;
pub(crate) mod java;
pub(crate) mod native;
mod python;
mod sanitizer;

use std::sync::LazyLock;

use regex::Regex;

use crate::text::{field, pattern};
use crate::{Frame, MAX_FRAMES, MAX_RELATED, RelatedStack, Role, Trace};

/// How many unknown lines may stand between two frames of a stack.
const MAX_GAP_LINES: usize = 12;
/// How many lines a message, or the text between the stacks of a report, may have.
const MAX_MESSAGE_LINES: usize = 200;

type Reader = fn(before: &[&str], lines: &[&str]) -> Option<Found>;

/// gdb comes before the sanitizers, whose frames are the looser pattern.
const READERS: [Reader; 4] = [gdb::read, sanitizer::read, python::read, java::read];

static FRAME_START: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"#[0-9]+[ \t]+(?:0x[0-9a-fA-F]+[ \t]|[^ \t]+ \((?:\)|[A-Za-z_0-9@]+=)|[^ \t]+ .*\+0x[0-9a-f]+\))",
        r#"|File "[^"]+", line [0-9]"#,
        r"|(?-u:\b)at [^ \t(]+\.[^ \t(]+\((?:[^ \t():]+:[0-9]+|Native Method|Unknown Source)\)",
    ))
});

/// A trace, and how many of the offered lines it covers.
pub(crate) struct Found {
    pub(crate) trace: Trace,
    pub(crate) lines: usize,
}

pub(crate) fn read(before: &[&str], lines: &[&str]) -> Option<Found> {
    READERS.iter().find_map(|read| read(before, lines))
}

/// Where in a line a frame of any format begins.
pub(crate) fn frame_start(line: &str) -> Option<usize> {
    FRAME_START.find(line).map(|found| found.start())
}

/// Adds a frame to a stack that is read from the innermost frame on.
fn push_frame(frames: &mut Vec<Frame>, frame: Frame) {
    if frames.len() < MAX_FRAMES {
        frames.push(frame);
    }
}

fn push_related(related: &mut Vec<RelatedStack>, role: Role, title: &str, frames: Vec<Frame>) {
    if related.len() < MAX_RELATED && !frames.is_empty() {
        related.push(RelatedStack { role, title: field(title), frames });
    }
}

/// The last `count` lines.
fn last<'a, 't>(lines: &'a [&'t str], count: usize) -> &'a [&'t str] {
    &lines[lines.len().saturating_sub(count)..]
}
