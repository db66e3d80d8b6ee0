//! Compares failures that are chains of exceptions.
//!
//! The exception that started a chain may be harmless, such as a missed lookup in a cache
//! whose handler then fails, so the exception that came out at the end has to agree too.

use inquest_stacktrace::{Comparison, Role, Trace};

/// The exceptions that were raised because of the trace's own, each as a trace.
pub(super) fn wrappers(trace: &Trace) -> impl Iterator<Item = Trace> {
    trace.related.iter().filter(|stack| stack.role == Role::Wrapper).map(|stack| Trace {
        format: trace.format,
        kind: stack.title.clone(),
        frames: stack.frames.clone(),
        ..Trace::default()
    })
}

/// Each side is a first exception and those wrappers of it that the program itself raised.
pub(super) fn compare_chains(
    (expected, expected_wrappers): (&Trace, &[Trace]),
    (found, found_wrappers): (&Trace, &[Trace]),
    compare: impl Fn(&Trace, &Trace) -> Comparison,
) -> Comparison {
    let (first, level) = (compare(expected, found), |comparison: &Comparison| comparison.level);
    let all = match (expected_wrappers.last(), found_wrappers.last()) {
        (None, None) => return first,
        // One side may have gained or lost a handler, and shows only one end of the other's chain.
        (Some(last), None) => vec![compare(last, found), first],
        (None, Some(last)) => vec![compare(expected, last), first],
        (Some(our_last), Some(their_last)) => {
            // Either side may have gone on through a further handler.
            let ours = found_wrappers.iter().map(|theirs| compare(our_last, theirs));
            let theirs = expected_wrappers.iter().map(|ours| compare(ours, their_last));
            let last = ours.chain(theirs).max_by_key(level);
            return last.filter(|last| last.level < first.level).unwrap_or(first);
        }
    };
    all.into_iter().max_by_key(level).unwrap_or(Comparison::SAME)
}
