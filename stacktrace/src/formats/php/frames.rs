//! Turns PHP's list of calls into frames.

use super::heading::unescaped;
use crate::Frame;
use crate::reader::stack::push_frame;

/// How many calls an error handler adds when it turns a warning into an exception.
const MAX_HANDLER_CALLS: usize = 3;

/// Gives each function the place that it had reached.
pub(super) fn frames_of(site: Frame, calls: Vec<Frame>) -> Vec<Frame> {
    // A built-in function or an error handler has no place of its own. PHP then names the place that called it.
    let is_site = |call: &Frame| call.line.is_some() && (&call.file, call.line) == (&site.file, site.line);
    let outside = calls.iter().take(MAX_HANDLER_CALLS).position(is_site).map_or(0, |last| last + 1);
    let mut location = if outside > 0 { Frame::default() } else { site };
    let mut frames = Vec::new();
    for (depth, call) in calls.into_iter().enumerate() {
        let is_runtime = depth < outside || (depth > 0 && location.file.is_empty());
        let frame = Frame {
            function: call.function.clone(),
            in_app: is_runtime.then_some(false),
            ..std::mem::replace(&mut location, call)
        };
        push_frame(&mut frames, frame);
    }
    // The trace was cut off, or is of a kind that leaves out `{main}`.
    if !location.file.is_empty() {
        push_frame(&mut frames, Frame { function: String::new(), ..location });
    }
    frames
}

/// Writes `Class->method(arguments)` as `Class::method`, which is how SDKs send it.
pub(super) fn function_name(callee: &str) -> String {
    // Since PHP 8.4, a closure's name has the function and the line that define it.
    let name = match callee.split_once("{closure").filter(|(head, _)| !head.contains('(')) {
        Some((head, _)) => format!("{head}{{closure}}"),
        None => callee.split('(').next().unwrap_or(callee).to_owned(),
    };
    unescaped(&name.replace("->", "::"))
}
