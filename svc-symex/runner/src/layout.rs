//! Starts a program with the same addresses each time, for a search that has to be repeatable.
#![allow(unsafe_code)]

/// The value that only reads the calling thread's personality.
const QUERY: libc::c_ulong = 0xffff_ffff;

/// Calls `start` with the randomisation of addresses switched off for the processes that this thread starts. A
/// system that refuses this still runs the search, which then depends on the addresses.
pub(crate) fn with_fixed_addresses<T>(start: impl FnOnce() -> T) -> T {
    // SAFETY: the call takes a plain number, and changes only how this thread's later children are laid out.
    let set = |personality: libc::c_ulong| unsafe { libc::personality(personality) };
    let Ok(before) = libc::c_ulong::try_from(set(QUERY)) else { return start() };
    set(before | libc::ADDR_NO_RANDOMIZE as libc::c_ulong);
    let started = start();
    set(before);
    started
}
