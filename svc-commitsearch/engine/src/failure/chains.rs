//! Compares failures that are chains of exceptions.
//!
//! The first exception of a chain may be harmless, such as a cache miss whose handler then fails. So the last exception
//! has to match too.

use inquest_stacktrace::{Comparison, Role, Trace};

/// The exceptions that wrap the trace's first exception, each as a separate trace.
pub(super) fn wrappers(trace: &Trace) -> impl Iterator<Item = Trace> {
    trace.related.iter().filter(|stack| stack.role == Role::Wrapper).map(|stack| Trace {
        format: trace.format,
        kind: stack.title.clone(),
        frames: stack.frames.clone(),
        ..Trace::default()
    })
}

/// Compares two chains. Each is passed as its first exception and the wrapping exceptions that the program itself
/// raised.
pub(super) fn compare_chains(
    (expected, expected_wrappers): (&Trace, &[Trace]),
    (found, found_wrappers): (&Trace, &[Trace]),
    compare: impl Fn(&Trace, &Trace) -> Comparison,
) -> Comparison {
    let (first, level) = (compare(expected, found), |comparison: &Comparison| comparison.level);
    let all = match (expected_wrappers.last(), found_wrappers.last()) {
        (None, None) => return first,
        // One side may have gained or lost a handler, so its only exception may match either end of the other chain.
        (Some(last), None) => vec![compare(last, found), first],
        (None, Some(last)) => vec![compare(expected, last), first],
        (Some(our_last), Some(their_last)) => {
            // Either side may have passed through an additional handler.
            let ours = found_wrappers.iter().map(|theirs| compare(our_last, theirs));
            let theirs = expected_wrappers.iter().map(|ours| compare(ours, their_last));
            let last = ours.chain(theirs).max_by_key(level);
            return last.filter(|last| last.level < first.level).unwrap_or(first);
        }
    };
    all.into_iter().max_by_key(level).unwrap_or(Comparison::SAME)
}
