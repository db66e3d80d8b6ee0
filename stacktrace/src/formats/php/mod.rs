//! PHP's uncaught exceptions and fatal errors, and the traces in the logs of its frameworks.
//!
//! Each line of a trace names a function with the place that called it. A frame here is a function with the place
//! that it had reached, so the places move up by one, and the first comes from the heading.

mod heading;
pub(super) mod xdebug;

use heading::Heading;

use super::{Found, MAX_GAP_LINES, MAX_MESSAGE_LINES, last, native, push_exception, push_frame, set_place};
use crate::text::field;
use crate::{Frame, MAX_RELATED, Role, Trace};

/// The kind of a warning, a notice or a deprecation.
pub(crate) const WARNING: &str = "warning";
const MAIN: &str = "{main}";
/// How many calls an error handler adds when it turns a warning into an exception.
const MAX_HANDLER_CALLS: usize = 3;

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Found> {
    if call(lines[0]).is_none() {
        return read_fatal_error(lines);
    }
    let mut chain: Vec<(Heading, Vec<Frame>)> = Vec::new();
    let (mut above, mut start) = (last(before, MAX_MESSAGE_LINES), 0);
    let mut is_cause_last = false;
    let end = loop {
        let (calls, length) = read_calls(&lines[start..]);
        let mut heading = Heading::among(above);
        let mut end = start + length;
        if let Some(site) = lines.get(end).and_then(|line| heading::thrown_at(line)) {
            (heading.site, end) = (site, end + 1);
        }
        chain.push((heading.clone(), frames_of(heading.site, calls)));
        // PHP prints the first cause first. Monolog and MediaWiki print it last.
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
    let mut found = heading.found(frames, end);
    for (wrapper, frames) in chain {
        push_exception(&mut found.trace.related, Role::Wrapper, &wrapper.kind, &wrapper.message, frames);
    }
    Some(found)
}

/// A fatal error that is no exception has only a place.
fn read_fatal_error(lines: &[&str]) -> Option<Found> {
    let has_stack = |line: &&str| call(line).is_some() || xdebug::call(line).is_some();
    let heading = Heading::of_error(lines[0]).filter(|heading| !heading.is_warning())?;
    let mut below = lines[1..].iter().take(3).take_while(|line| Heading::of_error(line).is_none());
    (!below.any(has_stack)).then(|| heading.found(vec![heading.site.clone()], 1))
}

/// A warning does not stop the script, so it counts only in a text that has no failure.
pub(crate) fn read_warning(line: &str) -> Option<Trace> {
    Heading::of_error(line).map(|heading| heading.found(vec![heading.site.clone()], 1).trace)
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

/// Gives each function the place that it had reached.
fn frames_of(site: Frame, calls: Vec<Frame>) -> Vec<Frame> {
    // A built-in function or an error handler has no place of its own. PHP then names the place that called it.
    let is_site = |call: &Frame| call.line.is_some() && (&call.file, call.line) == (&site.file, site.line);
    let outside = calls.iter().take(MAX_HANDLER_CALLS).position(is_site).map_or(0, |last| last + 1);
    let mut place = if outside > 0 { Frame::default() } else { site };
    let mut frames = Vec::new();
    for (depth, call) in calls.into_iter().enumerate() {
        let is_runtime = depth < outside || (depth > 0 && place.file.is_empty());
        let frame = Frame {
            function: call.function.clone(),
            in_app: is_runtime.then_some(false),
            ..std::mem::replace(&mut place, call)
        };
        push_frame(&mut frames, frame);
    }
    // The trace was cut off, or is of a kind that leaves out `{main}`.
    if !place.file.is_empty() {
        push_frame(&mut frames, Frame { function: String::new(), ..place });
    }
    frames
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
    } else if let Some((callee, place)) =
        text.strip_suffix(']').and_then(|text| text.rsplit_once(" called at ["))
    {
        set_place(&mut frame, place);
        callee
    } else {
        let (place, callee) = text.split_once("): ")?;
        let (file, line) = place
            .rsplit_once('(')
            .filter(|(file, _)| !file.starts_with("0x") && (native::is_rooted(file) || file.contains('.')))?;
        (frame.file, frame.line) = (unescaped(file), Some(line.parse().ok()?));
        callee
    };
    frame.function = function_name(callee);
    Some((number.parse().ok()?, frame))
}

/// Writes `Class->method(arguments)` as `Class::method`, which is how SDKs send it.
fn function_name(callee: &str) -> String {
    // Since PHP 8.4, a closure's name has the function and the line that define it.
    let name = match callee.split_once("{closure").filter(|(head, _)| !head.contains('(')) {
        Some((head, _)) => format!("{head}{{closure}}"),
        None => callee.split('(').next().unwrap_or(callee).to_owned(),
    };
    unescaped(&name.replace("->", "::"))
}

/// Logs double each backslash, and JSON may put one before each slash.
fn unescaped(text: &str) -> String {
    field(&text.replace("\\\\", "\\").replace("\\/", "/"))
}
