//! Finds out from gdb's backtraces which thread waits for which.
//!
//! A backtrace shows who waits for a mutex, and not who holds it. The holder is taken from a printed mutex's
//! `__owner`, or else is the only thread that could be holding it.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::{field, pattern};
use crate::{Frame, Thread};

/// How deep in the C library a waiting thread is at most.
const WAIT_FRAMES: usize = 8;
const LOCKING: [&str; 3] = ["pthread_mutex_lock", "pthread_rwlock_", "pthread_mutex_timedlock"];
/// A thread that waits for work or for another thread is seldom holding a lock.
const IDLING: [&str; 3] = ["pthread_cond_", "pthread_join", "pthread_clockjoin"];
/// With more printed mutexes than this, the rest are passed over.
const MAX_OWNERS: usize = 64;

static MUTEX: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:mutex|rwlock|futex)(?:@entry)?=(0x[0-9a-f]+)(?: <([^>]+)>)?"));
static OWNER: LazyLock<Regex> = LazyLock::new(|| pattern(r"__(?:owner|cur_writer) = ([1-9][0-9]*)"));

/// The address of the mutex among a frame's arguments, and after a space the name of its variable.
pub(super) fn mutex_in(frame: &Frame, text: &str) -> Option<String> {
    let is_locking =
        frame.function.contains("lll_lock_wait") || LOCKING.iter().any(|name| frame.function.contains(name));
    let found = is_locking.then(|| MUTEX.captures(text))??;
    Some(field(&format!("{} {}", &found[1], found.get(2).map_or("", |name| name.as_str()))))
}

pub(super) fn is_locking(thread: &Thread) -> bool {
    is_inside(thread, &LOCKING)
}

pub(super) fn is_idling(thread: &Thread) -> bool {
    is_inside(thread, &IDLING)
}

fn is_inside(thread: &Thread, names: &[&str]) -> bool {
    thread.frames.iter().take(WAIT_FRAMES).any(|frame| names.iter().any(|name| frame.function.contains(name)))
}

/// Sets `blocked_by` where `lines`, the session's output, leave one possible holder.
pub(super) fn link(threads: &mut [Thread], lines: &[&str]) {
    // Each printed owner, with the command that printed it where the session shows its commands.
    let mut command = "";
    let mut owners: Vec<(&str, &str)> = Vec::new();
    for line in lines {
        command = line.split_once("(gdb) ").map_or(command, |(_, command)| command);
        let owner = OWNER.captures(line).and_then(|found| found.get(1)).filter(|_| owners.len() < MAX_OWNERS);
        owners.extend(owner.map(|owner| (command, owner.as_str())));
    }
    let is_owner = |thread: &&Thread| owners.iter().any(|(_, owner)| *owner == thread.state.id);
    let is_possible =
        |thread: &&Thread| if owners.is_empty() { !is_idling(thread) } else { is_owner(thread) };
    let possible: Vec<_> = threads.iter().filter(is_possible).map(|thread| thread.state.clone()).collect();
    for waiter in threads.iter_mut().filter(|thread| is_locking(thread)).map(|thread| &mut thread.state) {
        let names_lock =
            |word: &str| !word.is_empty() && waiter.waits_for.split(' ').any(|name| name == word);
        let printed = owners
            .iter()
            .find(|(command, _)| command.split([' ', '*', '&', '(', ')']).skip(1).any(names_lock));
        let mut others = possible.iter().filter(|other| {
            other.id != waiter.id && (waiter.waits_for.is_empty() || other.waits_for != waiter.waits_for)
        });
        let only = others.next().filter(|_| others.next().is_none()).map(|other| other.id.as_str());
        waiter.blocked_by = field(printed.map(|(_, owner)| *owner).or(only).unwrap_or_default());
    }
}
