//! Determines which thread a blocked thread waits for. It reads the arguments of the `futex` call and glibc's layout of
//! the lock in memory, so it needs no symbols.

use std::iter;

use inquest_stacktrace::{ThreadState, Trace};
use minidump::{MinidumpContext, MinidumpRawContext};

use super::walk::Walker;
use crate::bytes::Fields;

const FUTEX_WAIT: u64 = 0;
const FUTEX_LOCK_PI: u64 = 6;
const FUTEX_WAIT_BITSET: u64 = 9;
const FUTEX_LOCK_PI2: u64 = 13;
/// Masks off the flags of a futex operation.
const OPERATION: u64 = 0x7f;
/// The bits of a lock word that contain the owner, for locks that record one there.
const OWNER: u32 = 0x3fff_ffff;
/// The lock word of a mutex that is held and has waiters.
const CONTENDED: u32 = 2;
/// The values of `rax` during an interrupted `futex` call: the call's number, `EINTR`, or a restart code.
const INTERRUPTED: [i64; 6] = [202, -4, -512, -513, -514, -516];

/// Returns a thread's `waits_for` and `blocked_by` fields, if one of `threads` blocks it.
pub(super) fn wait_of(context: &MinidumpContext, walker: &Walker, threads: &[u32]) -> Option<ThreadState> {
    let (address, operation, expected) = futex_call(context).filter(|_| walker.is_linux())?;
    let lock = walker.memory_from(address);
    let thread = |id: Option<u32>| id.filter(|id| threads.contains(id));
    let word = lock.u32_at(0);
    let (what, owner) = match (operation & OPERATION, expected as u32) {
        (FUTEX_LOCK_PI | FUTEX_LOCK_PI2, _) => ("mutex", thread(word.map(|word| word & OWNER))?),
        (FUTEX_WAIT | FUTEX_WAIT_BITSET, expected) => {
            // In a mutex, the lock word is followed by the count, the owner and the number of users.
            let is_mutex = word == Some(CONTENDED) && lock.u32_at(12).is_some_and(|users| users > 0);
            match thread(lock.u32_at(8).filter(|_| is_mutex)) {
                Some(owner) => ("mutex", owner),
                // A robust mutex stores its owner and a flag in the lock word.
                None if expected > OWNER => ("mutex", thread(Some(expected & OWNER))?),
                // `pthread_join` waits until the kernel clears the thread's id. Other waits use small numbers.
                None if expected > 3 && word.is_none_or(|word| word == expected) => {
                    ("thread", thread(Some(expected))?)
                }
                None => return None,
            }
        }
        _ => return None,
    };
    let waits_for = if what == "mutex" { format!("mutex {address:#x}") } else { String::new() };
    Some(ThreadState { waits_for, blocked_by: owner.to_string(), ..ThreadState::default() })
}

/// Returns the address, the operation and the expected value of the `futex` call that a thread is in.
fn futex_call(context: &MinidumpContext) -> Option<(u64, u64, u64)> {
    match &context.raw {
        MinidumpRawContext::Amd64(it) if INTERRUPTED.contains(&(it.rax as i64)) => {
            Some((it.rdi, it.rsi, it.rdx))
        }
        MinidumpRawContext::Arm64(it) if it.iregs[8] == 98 => Some((it.iregs[0], it.iregs[1], it.iregs[2])),
        _ => None,
    }
}

/// Adds each awaited mutex to the `holds` list of its owner.
pub(super) fn record_holders(trace: &mut Trace) {
    let mut states: Vec<&mut ThreadState> = iter::once(&mut trace.thread)
        .chain(trace.threads.iter_mut().map(|thread| &mut thread.state))
        .collect();
    let waiting = states.iter().filter(|state| !state.waits_for.is_empty());
    let held: std::collections::BTreeSet<_> =
        waiting.map(|it| (it.blocked_by.clone(), it.waits_for.clone())).collect();
    for (owner, lock) in held {
        if let Some(state) = states.iter_mut().find(|state| state.id == owner) {
            state.holds.push(lock);
        }
    }
}
