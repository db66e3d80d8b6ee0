//! Works out what went wrong, for failures whose stacks show only where the problem was detected.

use inquest_stacktrace::{Format, RelatedStack, Role, Trace};
use serde::{Deserialize, Serialize};

use crate::hash::Hasher;
use crate::messages;

/// How many words are used from each part of a recorded error's message. Later words tend to be data.
const LEADING_WORDS: usize = 2;
/// Words that only say that something failed.
const FILLER_WORDS: [&str; 14] = [
    "failed", "to", "could", "not", "couldn't", "cannot", "can't", "unable", "error", "while", "when", "the",
    "a", "an",
];
/// Python raises these errors for programming mistakes, which are unrelated to the exception being handled.
const PYTHON_PROGRAMMING_ERRORS: [&str; 7] = [
    "AttributeError",
    "IndexError",
    "KeyError",
    "NameError",
    "TypeError",
    "UnboundLocalError",
    "ZeroDivisionError",
];

/// The exception that a handler caught before it raised its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Caught {
    /// How many lines above the handler the failed call is. This stays the same when the whole function moves.
    pub(crate) lines_above: u32,
    pub(crate) message: u32,
}

pub(crate) fn reason(trace: &Trace) -> Option<u32> {
    let hasher = if is_recorded_error(trace) {
        recorded_error(&trace.message)
    } else {
        let (caught, _) = handled(trace)?;
        Hasher::default().text(&caught.title).text(&caught.frames[0].function)
    };
    Some(hasher.finish() as u32)
}

/// Whether the trace is a Go or Rust error value. Such an error has the stack of the code that recorded it, and most
/// have the same type, so the message must distinguish them.
pub(crate) fn is_recorded_error(trace: &Trace) -> bool {
    let is_type = trace.kind.contains('.') && !trace.kind.trim_start_matches('*').starts_with("runtime.");
    match trace.format {
        Format::Go => is_type || trace.kind == "error",
        Format::Rust => trace.kind == "error",
        _ => false,
    }
}

/// Hashes the start of each part of a message. Each function that wraps an error prepends its own words and a colon.
fn recorded_error(message: &str) -> Hasher {
    let is_meaningful = |word: &&str| !FILLER_WORDS.iter().any(|empty| empty.eq_ignore_ascii_case(word));
    message.split(": ").fold(Hasher::default(), |hasher, part| {
        hasher.texts(messages::fixed_words(part).into_iter().filter(is_meaningful).take(LEADING_WORDS))
    })
}

impl Caught {
    pub(crate) fn of(trace: &Trace) -> Option<Caught> {
        let (caught, handler) = handled(trace)?;
        Some(Caught {
            lines_above: trace.frames[handler].line?.abs_diff(caught.frames.last()?.line?),
            message: Hasher::default().text(&caught.message).finish() as u32,
        })
    }
}

/// Finds the exception that a handler caught before it raised its own, directly or through a helper. Returns that
/// exception, and the handler's position in the stack.
fn handled(trace: &Trace) -> Option<(&RelatedStack, usize)> {
    let depth = match trace.format {
        Format::Python if PYTHON_PROGRAMMING_ERRORS.contains(&trace.kind.as_str()) => 1,
        Format::Python => trace.frames.len(),
        _ => return None,
    };
    trace.related.iter().filter(|stack| stack.role == Role::Other).find_map(|stack| {
        let catcher = stack.frames.last()?;
        let mut frames = trace.frames.iter().take(depth);
        Some((stack, frames.position(|it| it.function == catcher.function && it.file == catcher.file)?))
    })
}
