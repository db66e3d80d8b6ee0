//! Disables address space randomisation, for a search that must be repeatable.
#![allow(unsafe_code)]

/// The argument that makes `personality` return the current value without changing it.
const QUERY: libc::c_ulong = 0xffff_ffff;

/// Calls `start` with address space randomisation disabled for the processes that this thread starts. If the system
/// refuses, `start` is still called, and the search then depends on the addresses.
pub(crate) fn with_fixed_addresses<T>(start: impl FnOnce() -> T) -> T {
    // SAFETY: the call takes a plain number, and changes only how this thread's later children are laid out.
    let set = |personality: libc::c_ulong| unsafe { libc::personality(personality) };
    let Ok(before) = libc::c_ulong::try_from(set(QUERY)) else { return start() };
    set(before | libc::ADDR_NO_RANDOMIZE as libc::c_ulong);
    let started = start();
    set(before);
    started
}
