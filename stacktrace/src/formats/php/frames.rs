//! Turns PHP's list of calls into frames.

use super::heading::unescaped;
use crate::Frame;
use crate::reader::stack::push_frame;

/// The maximum number of calls that an error handler adds when it turns a warning into an exception.
const MAX_HANDLER_CALLS: usize = 3;

/// Pairs each called function with the location inside it. `site` is the location from the heading.
pub(super) fn frames_of(site: Frame, calls: Vec<Frame>) -> Vec<Frame> {
    // A built-in function or an error handler has no location of its own, so the heading has its caller's location.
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
    // The trace is truncated, or its format omits `{main}`.
    if !location.file.is_empty() {
        push_frame(&mut frames, Frame { function: String::new(), ..location });
    }
    frames
}

/// Converts `Class->method(arguments)` to `Class::method`, the form that SDKs send.
pub(super) fn function_name(callee: &str) -> String {
    // Since PHP 8.4, a closure's name includes the function and the line that define it.
    let name = match callee.split_once("{closure").filter(|(head, _)| !head.contains('(')) {
        Some((head, _)) => format!("{head}{{closure}}"),
        None => callee.split('(').next().unwrap_or(callee).to_owned(),
    };
    unescaped(&name.replace("->", "::"))
}
