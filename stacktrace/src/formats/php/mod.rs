//! Reads PHP's uncaught exceptions and fatal errors, and the traces that its frameworks log.
//!
//! Each line of a PHP trace pairs a function with the location that called it, whereas a [`Frame`] pairs a function
//! with a location inside it. So each location shifts to the next frame, and the first location comes from the heading.

mod frames;
mod heading;
pub(super) mod xdebug;

use frames::{frames_of, function_name};
pub(crate) use heading::WARNING;
use heading::{Heading, unescaped};

use crate::paths::is_rooted;
use crate::reader::Parsed;
use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, last_lines};
use crate::reader::location::set_location;
use crate::reader::stack::{push_exception, push_frame};
use crate::{Frame, MAX_RELATED, Role, Trace};

const MAIN: &str = "{main}";

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    if call(lines[0]).is_none() {
        return read_fatal_error(lines);
    }
    let mut chain: Vec<(Heading, Vec<Frame>)> = Vec::new();
    let (mut above, mut start) = (last_lines(before, MAX_MESSAGE_LINES), 0);
    let mut is_cause_last = false;
    let end = loop {
        let (calls, length) = read_calls(&lines[start..]);
        let mut heading = Heading::among(above);
        let mut end = start + length;
        if let Some(site) = lines.get(end).and_then(|line| heading::thrown_at(line)) {
            (heading.site, end) = (site, end + 1);
        }
        chain.push((heading.clone(), frames_of(heading.site, calls)));
        // PHP prints the root cause first. Monolog and MediaWiki print it last.
        let Some(link) = lines[end..].iter().take(2).position(|line| is_next(line) || is_previous(line))
        else {
            break end;
        };
        let gap = lines[end..].iter().take(MAX_MESSAGE_LINES).position(|line| call(line).is_some());
        let Some(gap) = gap.filter(|gap| *gap > link && chain.len() <= MAX_RELATED) else { break end };
        is_cause_last = is_previous(lines[end + link]);
        (above, start) = (&lines[end + link..end + gap], end + gap);
    };
    if is_cause_last {
        chain.reverse();
    }
    let mut chain = chain.into_iter();
    let (heading, frames) = chain.next()?;
    let mut found = heading.build_trace(frames, end);
    for (wrapper, frames) in chain {
        push_exception(&mut found.trace.related, Role::Wrapper, &wrapper.kind, &wrapper.message, frames);
    }
    Some(found)
}

/// Reads a fatal error that is not an exception. It has a location but no stack.
fn read_fatal_error(lines: &[&str]) -> Option<Parsed> {
    let has_stack = |line: &&str| call(line).is_some() || xdebug::call(line).is_some();
    let heading = Heading::of_error(lines[0]).filter(|heading| !heading.is_warning())?;
    let mut below = lines[1..].iter().take(3).take_while(|line| Heading::of_error(line).is_none());
    (!below.any(has_stack)).then(|| heading.build_trace(vec![heading.site.clone()], 1))
}

/// Reads a warning. A warning does not stop the script, so this is used only if a text has no other trace.
pub(crate) fn read_warning(line: &str) -> Option<Trace> {
    Heading::of_error(line).map(|heading| heading.build_trace(vec![heading.site.clone()], 1).trace)
}

fn is_next(line: &str) -> bool {
    line.trim_start().starts_with("Next ")
}

fn is_previous(line: &str) -> bool {
    ["[previous exception]", "Caused by: "].iter().any(|words| line.trim_start().starts_with(words))
}

fn read_calls(lines: &[&str]) -> (Vec<Frame>, usize) {
    let (mut calls, mut end, mut previous) = (Vec::new(), 0, None);
    for (index, line) in lines.iter().enumerate() {
        match call(line) {
            Some((number, call)) if previous < Some(number) => {
                push_frame(&mut calls, call);
                (previous, end) = (Some(number), index + 1);
            }
            None if index <= end + MAX_GAP_LINES
                && !line.ends_with("trace:")
                && !line.ends_with("[stacktrace]") => {}
            _ => break,
        }
    }
    (calls, end)
}

/// Reads `#0 file(3): function(arguments)`, or `#0 function(arguments) called at [file:3]`.
fn call(line: &str) -> Option<(u32, Frame)> {
    let (number, text) = line.trim_start().strip_prefix('#')?.split_once(' ')?;
    let text = text.trim_start();
    let mut frame = Frame::default();
    let callee = if text.starts_with(MAIN) {
        MAIN
    } else if let Some(callee) =
        ["[internal function]: ", "[internal]: ", "unknown: "].iter().find_map(|it| text.strip_prefix(it))
    {
        callee
    } else if let Some((callee, location)) =
        text.strip_suffix(']').and_then(|text| text.rsplit_once(" called at ["))
    {
        set_location(&mut frame, location);
        callee
    } else {
        let (location, callee) = text.split_once("): ")?;
        let (file, line) = location
            .rsplit_once('(')
            .filter(|(file, _)| !file.starts_with("0x") && (is_rooted(file) || file.contains('.')))?;
        (frame.file, frame.line) = (unescaped(file), Some(line.parse().ok()?));
        callee
    };
    frame.function = function_name(callee);
    Some((number.parse().ok()?, frame))
}
