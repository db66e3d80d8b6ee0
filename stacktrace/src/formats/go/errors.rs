//! Reads Go stacks that have no goroutine heading: the stacks of pkg/errors, zap and the race detector, and partly
//! pasted panics.

use super::{function, location, mark_recovered_panic, trace_from_heading};
use crate::reader::Parsed;
use crate::reader::lines::{MAX_GAP_LINES, last_lines};
use crate::reader::stack::{push_exception, push_frame};
use crate::text::field;
use crate::{Frame, MAX_RELATED, Role};

const RACE: &str = "WARNING: DATA RACE";

/// The maximum number of frames that pkg/errors records. A shorter stack ends in `runtime.goexit`.
const RECORDED_FRAMES: usize = 32;

pub(in crate::formats) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    frame_at(lines)?;
    // In a fatal error, the scheduler's stack comes before the goroutines, and is not the failure.
    if before.last().is_some_and(|line| line.ends_with("runtime stack:"))
        || frame_at(last_lines(before, 2)).is_some()
    {
        return None;
    }
    let (frames, mut end) = read_stack(lines);
    let mut trace = trace_from_heading(last_lines(before, MAX_GAP_LINES));
    let is_race = last_lines(before, 2).iter().any(|line| line.ends_with(RACE));
    // A single word above a file name is too ambiguous, unless the file name is indented with a tab as Go does it.
    if frames.len() == 1 && !is_race && !lines[1].starts_with('\t') {
        return None;
    }
    trace.frames = frames;
    let head =
        lines[0].trim_start().rsplit_once([' ', '\t']).filter(|_| function(lines[0].trim_start()).is_none());
    let message = head.map(|(head, _)| head).or(before.last().copied()).map(without_log_fields);
    mark_recovered_panic(&mut trace, message);
    // Only the runtime prints arguments. If they are present, this is a panic whose heading was lost, and its kind
    // stays empty.
    if trace.kind.is_empty() && (is_race || function(lines[0].trim_start()).is_none()) {
        (trace.kind, trace.message) =
            (field(if is_race { "data-race" } else { "error" }), field(message.unwrap_or_default()));
    }
    // `Wrap` prints its message and stack below its cause, and zap adds the stack of the log call.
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

/// Whether `wrapper` wraps `cause`. An error is wrapped by a function that is on the stack that created it.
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

/// Reads a function's line and the location on the line below.
fn frame_at(lines: &[&str]) -> Option<Frame> {
    let below = lines.get(1)?.trim_start();
    // zap's log line has the location of the log call too, but among tab-separated fields.
    let is_location = (below.contains(".go:") || below.contains(".s:")) && !below.contains('\t');
    let (file, line) = is_location.then(|| location(below))??;
    let function = function(lines[0].trim_start())
        .or_else(|| name(lines[0]))
        .filter(|_| !lines[0].contains("created by "))?;
    Some(Frame { function: field(function), file: field(file), line: Some(line), ..Frame::default() })
}

/// Returns the function name at the end of a line. Log fields may come before it.
fn name(line: &str) -> Option<&str> {
    let name = line.rsplit([' ', '\t', '=', '"', '}']).next()?;
    let (_, function) = name.rsplit('/').next()?.split_once('.')?;
    (!name.contains(':') && function.starts_with(|first: char| first.is_alphabetic() || "(_".contains(first)))
        .then_some(name)
}

/// Extracts the message from a zap line, which has the time, level, caller, message and a JSON object, separated by
/// tabs.
fn without_log_fields(line: &str) -> &str {
    line.rsplit('\t').find(|part| !part.starts_with('{') && !part.is_empty()).unwrap_or(line)
}
