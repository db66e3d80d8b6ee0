//! Go stacks without a goroutine's heading: those of pkg/errors, zap and the race detector, and panics that
//! were pasted in part.

use super::{function, location, mark_recovered_panic, trace_from_heading};
use crate::reader::Parsed;
use crate::reader::lines::{MAX_GAP_LINES, last_lines};
use crate::reader::stack::{push_exception, push_frame};
use crate::text::field;
use crate::{Frame, MAX_RELATED, Role};

const RACE: &str = "WARNING: DATA RACE";

/// pkg/errors records at most this many frames, and otherwise all up to `runtime.goexit`.
const RECORDED_FRAMES: usize = 32;

pub(in crate::formats) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    frame_at(lines)?;
    // The scheduler's own stack comes before the goroutines of a fatal error.
    if before.last().is_some_and(|line| line.ends_with("runtime stack:"))
        || frame_at(last_lines(before, 2)).is_some()
    {
        return None;
    }
    let (frames, mut end) = read_stack(lines);
    let mut trace = trace_from_heading(last_lines(before, MAX_GAP_LINES));
    let is_race = last_lines(before, 2).iter().any(|line| line.ends_with(RACE));
    // One word above a file's name may be anything, unless the name is indented as Go does it.
    if frames.len() == 1 && !is_race && !lines[1].starts_with('\t') {
        return None;
    }
    trace.frames = frames;
    let head =
        lines[0].trim_start().rsplit_once([' ', '\t']).filter(|_| function(lines[0].trim_start()).is_none());
    let message = head.map(|(head, _)| head).or(before.last().copied()).map(without_log_fields);
    mark_recovered_panic(&mut trace, message);
    // Only the runtime prints arguments, and what it had to say is then lost.
    if trace.kind.is_empty() && (is_race || function(lines[0].trim_start()).is_none()) {
        (trace.kind, trace.message) =
            (field(if is_race { "data-race" } else { "error" }), field(message.unwrap_or_default()));
    }
    // `Wrap` prints its message and its stack below those of its cause, and zap adds the stack of the log call.
    while trace.related.len() < MAX_RELATED {
        let own = |line: &&&str| !line.starts_with(|c: char| c.is_ascii_digit() || "{[=".contains(c));
        let Some(gap) = (0..lines[end..].iter().take(3).take_while(own).count())
            .find(|gap| frame_at(&lines[end + gap..]).is_some())
        else {
            break;
        };
        let (frames, length) = read_stack(&lines[end + gap..]);
        let message = lines[end..end + gap].last().copied().unwrap_or_default();
        if !is_race && !wraps(&frames, &trace.frames) {
            break;
        }
        let (role, title, message) = if is_race {
            (Role::Other, message.trim_end_matches(':'), "")
        } else {
            (Role::Wrapper, "error", message)
        };
        push_exception(&mut trace.related, role, title, message, frames);
        end += gap + length;
    }
    Some(Parsed::new(trace, end))
}

/// An error is wrapped by a function on the stack where it was made.
fn wraps(wrapper: &[Frame], cause: &[Frame]) -> bool {
    let is_whole = cause.len() == RECORDED_FRAMES || cause.last().is_some_and(is_outermost);
    is_whole && wrapper[0] != cause[0] && cause.iter().any(|frame| frame.function == wrapper[0].function)
}

fn is_outermost(frame: &Frame) -> bool {
    frame.function == "runtime.goexit"
}

fn read_stack(lines: &[&str]) -> (Vec<Frame>, usize) {
    let (mut frames, mut end) = (Vec::new(), 0);
    // Text before a function's name shows that the next log record has begun.
    while !frames.last().is_some_and(is_outermost)
        && let Some(frame) = frame_at(&lines[end..]).filter(|_| {
            end == 0
                || name(lines[end]) == Some(lines[end].trim_start())
                || function(lines[end].trim_start()).is_some()
        })
    {
        push_frame(&mut frames, frame);
        end += 2;
    }
    (frames, end)
}

/// Reads a function's line and the place below it.
fn frame_at(lines: &[&str]) -> Option<Frame> {
    let below = lines.get(1)?.trim_start();
    // zap's own line has the place of the log call, among fields that are separated by tabs.
    let is_location = (below.contains(".go:") || below.contains(".s:")) && !below.contains('\t');
    let (file, line) = is_location.then(|| location(below))??;
    let function = function(lines[0].trim_start())
        .or_else(|| name(lines[0]))
        .filter(|_| !lines[0].contains("created by "))?;
    Some(Frame { function: field(function), file: field(file), line: Some(line), ..Frame::default() })
}

/// The name that ends a line. A log may have its own fields before it.
fn name(line: &str) -> Option<&str> {
    let name = line.rsplit([' ', '\t', '=', '"', '}']).next()?;
    let (_, function) = name.rsplit('/').next()?.split_once('.')?;
    (!name.contains(':') && function.starts_with(|first: char| first.is_alphabetic() || "(_".contains(first)))
        .then_some(name)
}

/// zap separates the time, the level, the caller, the message and a JSON object with tabs.
fn without_log_fields(line: &str) -> &str {
    line.rsplit('\t').find(|part| !part.starts_with('{') && !part.is_empty()).unwrap_or(line)
}
