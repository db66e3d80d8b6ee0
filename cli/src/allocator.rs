//! Selects mimalloc as the allocator. Under load, glibc's allocator takes a fifth of a server's time, and its arenas do
//! not return freed memory.

use std::ffi::c_long;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The number of mimalloc's `mi_option_purge_delay`, for which its bindings have no constant.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
/// With mimalloc's default of one second, a server's peak memory use is a quarter higher.
const PURGE_DELAY_MILLISECONDS: c_long = 200;

/// Makes the allocator return freed memory to the system sooner. Call it before any thread is started.
#[allow(unsafe_code, reason = "a foreign call")]
pub(crate) fn tune() {
    // SAFETY: the call takes no pointer, and no other thread reads the options yet.
    unsafe { libmimalloc_sys::mi_option_set_default(PURGE_DELAY, PURGE_DELAY_MILLISECONDS) };
}
