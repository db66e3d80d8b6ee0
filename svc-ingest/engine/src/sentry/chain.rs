//! Orders an event's exceptions into a chain of causes.

use inquest_stacktrace::{Format, MAX_RELATED};
use serde_json::Value;

use crate::json::{items, number, text};

/// How many lines a `raise` statement is assumed to span at most.
const STATEMENT_LINES: usize = 5;

#[derive(Default)]
pub(super) struct Chain<'e> {
    /// The exceptions from the root cause to the one raised last. In an exception group, the first member is followed.
    pub(super) causes: Vec<&'e Value>,
    /// The exception that was being handled when the root cause was raised. It is not a cause itself.
    pub(super) handled: Option<&'e Value>,
}

impl<'e> Chain<'e> {
    pub(super) fn of(exceptions: &'e [Value], format: Format) -> Chain<'e> {
        let exceptions: Vec<&Value> = exceptions.iter().filter(|exception| exception.is_object()).collect();
        let Some((&last, earlier)) = exceptions.split_last() else { return Chain::default() };
        let mut chain = Chain { causes: vec![last], handled: None };
        let mut listed_before = earlier.iter().rev().copied().filter(|it| !is_suppressed(it));
        while chain.causes.len() <= MAX_RELATED {
            let wrapper = chain.causes[0];
            let before = match id(last, "exception_id") {
                Some(_) => first_child(earlier, wrapper),
                None => listed_before.next(),
            };
            let Some(before) = before else { break };
            if format == Format::Python && is_context(before, wrapper) {
                chain.handled = Some(before);
                break;
            }
            chain.causes.insert(0, before);
        }
        chain
    }
}

fn id(exception: &Value, key: &str) -> Option<u64> {
    number(&exception["mechanism"][key])
}

/// Returns the next exception below `parent`. A group's member takes priority over an exception that was being handled
/// when the group was raised.
fn first_child<'e>(exceptions: &[&'e Value], parent: &Value) -> Option<&'e Value> {
    let parent = id(parent, "exception_id");
    let is_child = |it: &&Value| id(it, "parent_id") == parent && id(it, "exception_id") > parent;
    let children = exceptions.iter().copied().filter(is_child).filter(|it| !is_suppressed(it));
    children.min_by_key(|child| (child["mechanism"]["source"] == "__context__", id(child, "exception_id")))
}

/// Whether an exception is one that Java suppressed, because it was thrown while cleaning up after another.
fn is_suppressed(exception: &Value) -> bool {
    exception["mechanism"]["type"] == "suppressed"
}

/// Whether `before` was merely being handled when `wrapper` was raised. Older versions of Python's SDK do not send the
/// link between two exceptions, so the source line that raised `wrapper` decides.
fn is_context(before: &Value, wrapper: &Value) -> bool {
    match before["mechanism"]["source"].as_str() {
        Some(source) => source == "__context__",
        None => items(&wrapper["stacktrace"]["frames"]).last().is_some_and(|frame| {
            let line = text(&frame["context_line"]);
            if line.is_empty() { !has_caught(frame, before) } else { !raises_from(&line, frame) }
        }),
    }
}

/// Whether this frame caught the exception. An exception's stack starts in the function that caught it.
fn has_caught(frame: &Value, exception: &Value) -> bool {
    let catcher = items(&exception["stacktrace"]["frames"]).first();
    catcher.is_none_or(|catcher| {
        ["function", "filename", "abs_path"].iter().all(|key| catcher[key] == frame[key])
    })
}

fn raises_from(line: &str, frame: &Value) -> bool {
    let is_open = line.matches('(').count() > line.matches(')').count();
    let mut rest = items(&frame["post_context"]).iter().take(STATEMENT_LINES).map(text);
    line.trim_start().starts_with("raise ")
        && if is_open { rest.any(|line| line.contains(") from ")) } else { ends_with_cause(line) }
}

/// Whether a `raise` line ends in `from CAUSE`. The word "from" may also be part of the message.
fn ends_with_cause(line: &str) -> bool {
    line.rsplit_once(" from ").is_some_and(|(_, cause)| !cause.contains(['"', '\'']))
}
