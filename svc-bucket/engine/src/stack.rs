//! Finds the call to blame, and the callers that distinguish its bugs from each other.

use std::collections::BTreeMap;

use crate::call::Call;
use crate::rules::Role;

/// A function must appear this often to count as part of an overflowing recursion. Python prints three repeats.
const CYCLE_REPEATS: usize = 3;
/// Node truncates stacks to about this length, in which a longer cycle can appear only twice.
const SHORT_STACK_FRAMES: usize = 12;

/// More consecutive unnamed frames of one module would only push the named callers out of the pattern.
const MAX_UNNAMED_RUN: usize = 4;

/// One thread's calls, split at the blamed call.
pub(crate) struct Stack<'c, 't> {
    /// The calls inside the blamed one, innermost first.
    pub(crate) skipped: &'c [Call<'t>],
    /// The calls from the blamed one outwards. Each appears once, so the depth of a recursion does not matter.
    pub(crate) calls: Vec<&'c Call<'t>>,
    /// The nearest caller that is as suspicious as the blamed call, unless there is a dispatcher between them.
    pub(crate) caller: Option<&'c Call<'t>>,
}

impl<'c, 't> Stack<'c, 't> {
    pub(crate) fn of(all: &'c [Call<'t>]) -> Stack<'c, 't> {
        let suspect = least_trust(all);
        let mut callees = all.iter().take_while(|call| call.role != Role::Dispatcher);
        let blamed = (callees.position(|call| call.role == Role::PlugIn))
            .or_else(|| all.iter().position(|call| trust(call) == suspect))
            .unwrap_or(0);
        let (skipped, mut rest) = all.split_at(blamed);
        if let Some(outermost) = rest.iter().rposition(|call| call.role == Role::PlugIn)
            && rest[0].role == Role::PlugIn
        {
            // The host may reach the plug-in's bug in many ways.
            rest = &rest[..=outermost];
        }
        let mut calls: Vec<&Call> = Vec::new();
        for call in rest {
            let is_uninformative = call.role == Role::Entry
                || (call.name.is_empty() && trust(call) > suspect && call.role.is_trusted());
            let is_alike = |earlier: &&&Call| earlier.name.is_empty() && earlier.module == call.module;
            let is_uninformative = is_uninformative
                || (call.name.is_empty()
                    && call.frame.offset.is_none()
                    && calls.iter().rev().take_while(is_alike).count() >= MAX_UNNAMED_RUN);
            match calls.iter().position(|earlier| earlier.is_same_code(call)) {
                Some(repeat) if trust(call) == suspect => calls.truncate(repeat + 1),
                None if calls.is_empty() || !is_uninformative => calls.push(call),
                _ => {}
            }
        }
        let callers = calls.iter().skip(1).take_while(|call| call.role != Role::Dispatcher);
        let caller = callers.copied().find(|call| trust(call) == suspect);
        Stack { skipped, calls, caller }
    }

    /// The calls of the recursion that fills the stack. They are sorted by name, because any of them may be on top.
    pub(crate) fn cycle(all: &'c [Call<'t>]) -> Option<Stack<'c, 't>> {
        let least = if all.len() <= SHORT_STACK_FRAMES { CYCLE_REPEATS - 1 } else { CYCLE_REPEATS };
        let repeated: Vec<&Call> =
            repeats(all).filter(|(_, count)| *count >= least).map(|(call, _)| call).collect();
        let suspect = least_trust(repeated.iter().copied());
        let calls: Vec<&Call> = repeated.into_iter().filter(|call| trust(call) == suspect).collect();
        // A recursion inside a library, as when printing a structure that contains itself, is blamed on the caller
        // instead.
        (!calls.is_empty() && suspect == least_trust(all)).then(|| Stack {
            skipped: &[],
            caller: calls.get(1).copied(),
            calls,
        })
    }

    pub(crate) fn blamed(&self) -> Option<&'c Call<'t>> {
        self.calls.first().copied()
    }
}

/// The first call of each function, with the number of its calls.
pub(crate) fn repeats<'c, 't>(all: &'c [Call<'t>]) -> impl Iterator<Item = (&'c Call<'t>, usize)> {
    let mut counts = BTreeMap::new();
    for call in all {
        let location = call.name.is_empty().then(|| (call.module, call.location()));
        counts.entry((&call.name, location)).or_insert((call, 0)).1 += 1;
    }
    counts.into_values()
}

/// How unlikely a call's code is to contain the bug.
fn trust(call: &Call) -> u8 {
    match call.role {
        Role::Own | Role::PlugIn => 0,
        Role::Library => 1,
        // If there is nothing else to blame, a named function is more useful than an offset.
        Role::Trusted | Role::Dispatcher | Role::Handler | Role::Signal if !call.name.is_empty() => 2,
        _ => 3,
    }
}

fn least_trust<'c, 't: 'c>(calls: impl IntoIterator<Item = &'c Call<'t>>) -> u8 {
    calls.into_iter().map(trust).min().unwrap_or(0)
}
