//! Threads and their locks, which explain a hang.

use serde::{Deserialize, Serialize};

use crate::{Frame, Trace};

/// How many threads a chain of waits is followed through.
const MAX_CHAIN_THREADS: usize = 16;

/// A thread other than the one that failed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    pub state: ThreadState,
    /// Innermost first.
    pub frames: Vec<Frame>,
}

/// Which thread this is, and what it waits for. A text is empty when the report does not give it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadState {
    /// Unique within the report, such as the kernel's number for the thread.
    pub id: String,
    pub name: String,
    /// The locks that it holds, by any names that are unique within the report, such as addresses.
    pub holds: Vec<String>,
    /// The lock that it waits to take.
    pub waits_for: String,
    /// The id of the thread that it waits for, where the report says so outright.
    pub blocked_by: String,
}

impl ThreadState {
    pub(crate) fn is_blocked_by(&self, other: &ThreadState) -> bool {
        (!self.blocked_by.is_empty() && self.blocked_by == other.id)
            || (!self.waits_for.is_empty() && other.holds.contains(&self.waits_for))
    }
}

/// Whom a trace's thread waits for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WaitChain {
    /// Positions in [`Trace::threads`]. The first blocks the trace's thread, the second the first, and so on.
    pub holders: Vec<usize>,
    /// In a deadlock, how many of the chain's last threads wait for each other. The trace's own thread counts
    /// as the one before the first holder.
    pub cycle: Option<usize>,
}

impl Trace {
    /// Follows locks from the trace's thread to the thread that waits for none, or around a deadlock.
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
