//! Infers from gdb's backtraces which thread waits for which.
//!
//! A backtrace shows that a thread waits for a mutex, but not which thread holds it. The holder is taken from the
//! `__owner` field of a printed mutex, or else is the only thread that could be holding it.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::{field, pattern};
use crate::{Frame, Thread};

/// How many innermost frames are searched for a waiting function.
const WAIT_FRAMES: usize = 8;
const LOCKING: [&str; 3] = ["pthread_mutex_lock", "pthread_rwlock_", "pthread_mutex_timedlock"];
/// Functions that wait for work or for another thread. A thread in one of them rarely holds a lock.
const IDLING: [&str; 3] = ["pthread_cond_", "pthread_join", "pthread_clockjoin"];
/// The maximum number of printed mutexes that are read.
const MAX_OWNERS: usize = 64;

static MUTEX: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:mutex|rwlock|futex)(?:@entry)?=(0x[0-9a-f]+)(?: <([^>]+)>)?"));
static OWNER: LazyLock<Regex> = LazyLock::new(|| pattern(r"__(?:owner|cur_writer) = ([1-9][0-9]*)"));

/// Finds the mutex among a frame's arguments. Returns its address, a space and the name of its variable.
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

/// Sets `blocked_by` for each waiting thread whose blocker can be determined. `lines` is the output of the gdb session.
pub(super) fn link(threads: &mut [Thread], lines: &[&str]) {
    // Each printed owner, with the command that printed it if the session shows its commands.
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
