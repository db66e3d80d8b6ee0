//! What went wrong, for the failures whose own stacks only say where that was noticed.

use inquest_stacktrace::{Format, Role, Trace};

use crate::hash::Hasher;
use crate::naming;

/// How many words of each part of a Go error's message count. Data tends to come after these.
const LEADING_WORDS: usize = 2;

pub(crate) fn reason(trace: &Trace) -> Option<u32> {
    let hasher = if is_recorded_error(trace) { go_error(&trace.message) } else { handled(trace)? };
    Some(hasher.finish() as u32)
}

/// A Go error has no stack of its own, so it comes with that of the code that recorded it. Most have one type.
pub(crate) fn is_recorded_error(trace: &Trace) -> bool {
    let is_type = trace.kind.contains('.') && !trace.kind.trim_start_matches('*').starts_with("runtime.");
    trace.format == Format::Go && (is_type || trace.kind == "error")
}

/// Each function that passes an error on puts its own words and a colon before the message.
fn go_error(message: &str) -> Hasher {
    message.split(": ").fold(Hasher::default(), |hasher, part| {
        hasher.texts(naming::fixed_words(part).into_iter().take(LEADING_WORDS))
    })
}

/// A handler that raises an exception of its own hides the one that it caught, whatever that was.
fn handled(trace: &Trace) -> Option<Hasher> {
    let raised_in = trace.frames.first().filter(|_| trace.format == Format::Python)?;
    let caught = trace.related.iter().find(|stack| {
        let catcher = stack.frames.last().filter(|_| stack.role == Role::Other);
        catcher.is_some_and(|it| it.function == raised_in.function && it.file == raised_in.file)
    })?;
    Some(Hasher::default().text(&caught.title).text(&caught.frames[0].function))
}
