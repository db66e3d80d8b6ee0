//! Works out which threads wait for each other, to explain a hang.

use std::collections::HashMap;
use std::iter;

use crate::{ReportKind, Thread, ThreadState, Trace};

/// The maximum number of threads followed in a chain of waits.
const MAX_CHAIN_THREADS: usize = 16;

impl Thread {
    /// Returns the index of the thread that best shows a hang: a deadlocked thread, or else a thread that waits for
    /// another, or else `default_index`.
    pub(crate) fn most_blocked(threads: &[Thread], default_index: usize) -> usize {
        let states = || threads.iter().map(|thread| &thread.state).enumerate();
        let by_id: HashMap<&String, usize> =
            states().map(|(position, state)| (&state.id, position)).collect();
        let by_lock: HashMap<&String, usize> = states()
            .flat_map(|(position, state)| state.holds.iter().map(move |lock| (lock, position)))
            .collect();
        let blocker = |position: &usize| {
            let state = &threads.get(*position)?.state;
            by_id
                .get(&state.blocked_by)
                .filter(|_| !state.blocked_by.is_empty())
                .or(by_lock.get(&state.waits_for))
                .copied()
        };
        let in_order = || iter::once(default_index).chain(0..threads.len());
        let is_deadlocked = |start: &usize| {
            iter::successors(blocker(start), blocker)
                .take(MAX_CHAIN_THREADS)
                .any(|position| position == *start)
        };
        in_order()
            .find(is_deadlocked)
            .or_else(|| in_order().find(|position| blocker(position).is_some()))
            .unwrap_or(default_index)
    }
}

impl ThreadState {
    pub(crate) fn is_blocked_by(&self, other: &ThreadState) -> bool {
        (!self.blocked_by.is_empty() && self.blocked_by == other.id)
            || (!self.waits_for.is_empty() && other.holds.contains(&self.waits_for))
    }
}

/// The threads that a trace's thread waits for, directly or indirectly.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WaitChain {
    /// Indexes into [`Trace::threads`]. The first thread blocks the trace's thread, the second blocks the first, and so
    /// on.
    pub holders: Vec<usize>,
    /// In a deadlock, the number of threads at the end of the chain that form the cycle. The trace's own thread counts
    /// as the start of the chain.
    pub cycle: Option<usize>,
}

impl Trace {
    /// Uses `threads[own]` as the trace's own stack, and stores the rest as its other threads.
    pub(crate) fn set_threads(&mut self, mut threads: Vec<Thread>, own: usize) {
        if own < threads.len() {
            Thread { state: self.thread, frames: self.frames } = threads.remove(own);
        }
        self.threads = threads;
    }

    /// Returns the threads that a hang waits for, starting from the end of the chain.
    pub fn blockers(&self) -> impl Iterator<Item = &Thread> {
        let is_wait = matches!(self.report_kind, ReportKind::Hang | ReportKind::UiDelay);
        let holders = if is_wait { self.wait_chain().holders } else { Vec::new() };
        holders.into_iter().rev().map(|position| &self.threads[position])
    }

    /// Follows the waits from the trace's thread until they reach a thread that is not blocked, or form a cycle.
    pub fn wait_chain(&self) -> WaitChain {
        let mut chain = WaitChain::default();
        let mut waiter = &self.thread;
        while chain.holders.len() < MAX_CHAIN_THREADS {
            let Some(holder) = self.threads.iter().position(|other| waiter.is_blocked_by(&other.state))
            else {
                chain.cycle = waiter.is_blocked_by(&self.thread).then_some(chain.holders.len() + 1);
                break;
            };
            if let Some(earlier) = chain.holders.iter().position(|known| *known == holder) {
                chain.cycle = Some(chain.holders.len() - earlier);
                break;
            }
            chain.holders.push(holder);
            waiter = &self.threads[holder].state;
        }
        chain
    }
}
