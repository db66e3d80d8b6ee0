//! The allocator. Under load, glibc's takes a fifth of a server's time, and its arenas hold on to what was freed.

use std::ffi::c_long;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// mimalloc's `mi_option_purge_delay`, for which its bindings have no name.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
/// With mimalloc's own second, a server's peak is a quarter higher.
const PURGE_DELAY_MILLISECONDS: c_long = 200;

/// Has freed memory go back to the system sooner. Call it before any thread is started.
#[allow(unsafe_code, reason = "a foreign call")]
pub(crate) fn tune() {
    // SAFETY: it takes no pointer, and no other thread reads the options yet.
    unsafe { libmimalloc_sys::mi_option_set_default(PURGE_DELAY, PURGE_DELAY_MILLISECONDS) };
}
