//! Compares the stacks of two failures.

use super::comparison::{Comparison, Match};
use super::failure::{Call, Failure, cycle};

/// The maximum number of innermost frames that inlining or a tail call may have removed from a trace.
const MAX_HIDDEN_FRAMES: usize = 3;

pub(super) fn compare(expected: &Failure, found: &Failure) -> Comparison {
    let unrelated = || Comparison::unrelated(found.to_string());
    let Some(top) = expected.calls.first() else { return unrelated() };
    let Some(hidden) = position(&found.calls, top) else { return unrelated() };
    let (inner, rest) = found.calls.split_at(hidden);
    if hidden > 0 {
        // If frames are hidden, the top of the expected trace must be the line that calls them.
        let is_new = |call: &Call| position(&expected.calls, call).is_none();
        if hidden > MAX_HIDDEN_FRAMES || !top.is_at(&rest[0]) || !inner.iter().all(is_new) {
            return unrelated();
        }
        if !expected.may_lack_top || top.lines.is_none() {
            return Comparison::similar(format!("{found}, and not in its caller {top}"));
        }
    } else if !top.is_at(&rest[0]) {
        return Comparison::similar(format!("{found}, in place of line {}", top.line.unwrap_or_default()));
    }
    let comparison = compare_callers(&expected.calls, rest, found);
    // An overload that calls another overload looks like a recursion, and a debugger may have hidden the inner call.
    let is_inner = |at: &usize| {
        rest[*at].is_in_function_of(&rest[at + 1]) && position(&rest[at + 2..], &rest[*at]).is_none()
    };
    let inner = (1..rest.len().saturating_sub(1)).find(is_inner).filter(|_| expected.may_lack_top);
    let without_inner =
        inner.map(|at| compare_callers(&expected.calls, &[&rest[..at], &rest[at + 1..]].concat(), found));
    without_inner.filter(|it| it.level == Match::Same).unwrap_or(comparison)
}

/// Compares two hangs. A report may be taken at any moment of the loop, so the frames of the functions that the loop
/// calls are ignored.
pub(super) fn compare_hangs(expected: &Failure, found: &Failure) -> Comparison {
    match found.calls.first().and_then(|top| position(&expected.calls, top)) {
        Some(depth) => compare_callers(&expected.calls[depth..], &found.calls, found),
        None => Comparison::unrelated(found.to_string()),
    }
}

/// Compares two stack overflows. The stack can run out anywhere in the recursion, so only the set of recursive
/// functions is compared.
pub(super) fn compare_recursions(expected: &Failure, found: &Failure) -> Comparison {
    // The stacks may be truncated at different depths. A function is required in the found stack only if the expected
    // stack repeats it within the depth of the shorter stack.
    let window = &expected.calls[..expected.calls.len().min(found.calls.len())];
    let is_required = |function: &&&str| window.iter().filter(|call| call.function == **function).count() > 1;
    let (expected_cycle, found_cycle) = (cycle(&expected.calls), cycle(&found.calls));
    let is_found = |function: &&str| found.calls.iter().any(|call| call.function == *function);
    let similar = || Comparison::similar(format!("{found}, in a recursion through other functions"));
    if expected_cycle.is_empty() {
        // Either one frame is too large for the stack, or the trace shows only the innermost frames.
        let is_in_cycle = |call: &Call| found_cycle.contains(call.function.as_str());
        let plain = compare(expected, found);
        match plain.level {
            Match::Unrelated if expected.calls.iter().take(2).any(is_in_cycle) => similar(),
            _ => plain,
        }
    } else if expected_cycle.is_disjoint(&found_cycle) {
        Comparison::unrelated(found.to_string())
    } else if expected_cycle.iter().filter(is_required).all(is_found) {
        Comparison::SAME
    } else {
        similar()
    }
}

/// Compares the callers in two stacks. Either stack may lack frames because of truncation or inlining, so one stack
/// only has to be a subsequence of the other, with the same lines.
fn compare_callers(expected: &[Call], stack: &[Call], found: &Failure) -> Comparison {
    let (expected, stack) = (callers(expected), callers(stack));
    match (first_missing(&stack, &expected), first_missing(&expected, &stack)) {
        (Some(ours), Some(theirs)) => {
            Comparison::similar(format!("{found}, called from {ours} in place of {theirs}"))
        }
        _ => Comparison::SAME,
    }
}

/// Returns the callers of a stack's first frame. Frames inside a recursion are omitted, because they depend on how
/// deeply the input is nested.
fn callers(stack: &[Call]) -> Vec<&Call> {
    let (mut kept, mut at, mut in_recursion) = (Vec::new(), 0, &stack[..0]);
    while let Some(call) = stack.get(at) {
        if at > 0 && position(in_recursion, call).is_none() {
            kept.push(call);
        }
        let outermost = stack.iter().rposition(|other| other.is_in_function_of(call)).unwrap_or(at);
        // Two unnamed functions in one file are rarely the same function.
        if outermost > at && !call.function.is_empty() {
            in_recursion = &stack[at..outermost];
            at = outermost;
        }
        at += 1;
    }
    kept
}

/// Returns the first call that prevents `part` from being a subsequence of `whole`.
fn first_missing<'a>(part: &[&'a Call], whole: &[&Call]) -> Option<&'a Call> {
    let mut rest = whole.iter();
    part.iter().copied().find(|call| !rest.any(|other| other.is_at(call)))
}

fn position(stack: &[Call], call: &Call) -> Option<usize> {
    stack.iter().position(|other| other.is_in_function_of(call))
}
