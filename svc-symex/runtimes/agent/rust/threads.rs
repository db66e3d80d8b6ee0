//! Detects whether a test's remaining threads have finished.
//!
//! The sandbox hides the process's own entries in `/proc`. This crate therefore interposes the C library's functions
//! that start threads and that sleep: it counts their calls and forwards them.

use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

type Pointer = *mut c_void;
type Start = extern "C" fn(Pointer) -> Pointer;

static RUNNING: AtomicUsize = AtomicUsize::new(0);
static SLEEPING: AtomicUsize = AtomicUsize::new(0);
/// Threads count as idle if their CPU time in the second half of the wait is below the wait divided by this number.
const IDLE_SHARE: u32 = 25;
const SAMPLE: Duration = Duration::from_millis(2);

extern "C" {
    fn dlsym(library: isize, name: *const c_char) -> Pointer;
    fn clock() -> i64;
}

pub(crate) fn running() -> usize {
    RUNNING.load(SeqCst)
}

/// Waits for the threads beyond the first `before`, since they may still panic. Returns whether all of them have ended
/// or are blocked on something other than a timer.
pub(crate) fn settle(before: usize, limit: Duration) -> bool {
    // SAFETY: `clock` takes no arguments. It returns the process's CPU time in microseconds.
    let used = || Duration::from_micros(unsafe { clock() } as u64);
    let (started, mut at_half) = (Instant::now(), used());
    while running() > before {
        std::thread::park_timeout(SAMPLE);
        match started.elapsed() {
            waited if waited > limit => {
                return SLEEPING.load(SeqCst) == 0 && used() - at_half < limit / IDLE_SHARE
            }
            waited if waited < limit / 2 => at_half = used(),
            _ => {}
        }
    }
    true
}

/// Looks up the C library's own function. `name` must end with a NUL, and `F` must be the function's type.
unsafe fn next<F>(name: &str) -> F {
    const RTLD_NEXT: isize = -1;
    std::mem::transmute_copy(&dlsym(RTLD_NEXT, name.as_ptr().cast()))
}

fn while_counted<T>(count: &AtomicUsize, work: impl FnOnce() -> T) -> T {
    count.fetch_add(1, SeqCst);
    let result = work();
    count.fetch_sub(1, SeqCst);
    result
}

#[no_mangle]
unsafe extern "C" fn pthread_create(
    thread: Pointer,
    attributes: Pointer,
    start: Start,
    argument: Pointer,
) -> i32 {
    extern "C" fn counted(boxed: Pointer) -> Pointer {
        // SAFETY: The pointer is the box created below, and only this thread receives it.
        let (start, argument) = *unsafe { Box::from_raw(boxed.cast::<(Start, Pointer)>()) };
        let result = start(argument);
        RUNNING.fetch_sub(1, SeqCst);
        result
    }
    let create: extern "C" fn(Pointer, Pointer, Start, Pointer) -> i32 = next("pthread_create\0");
    RUNNING.fetch_add(1, SeqCst);
    let status = create(thread, attributes, counted, Box::into_raw(Box::new((start, argument))).cast());
    RUNNING.fetch_sub(usize::from(status != 0), SeqCst);
    status
}

#[no_mangle]
unsafe extern "C" fn nanosleep(time: Pointer, left: Pointer) -> i32 {
    while_counted(&SLEEPING, || next::<extern "C" fn(Pointer, Pointer) -> i32>("nanosleep\0")(time, left))
}

#[no_mangle]
unsafe extern "C" fn clock_nanosleep(clock: i32, flags: i32, time: Pointer, left: Pointer) -> i32 {
    let sleep: extern "C" fn(i32, i32, Pointer, Pointer) -> i32 = next("clock_nanosleep\0");
    while_counted(&SLEEPING, || sleep(clock, flags, time, left))
}

/// Counts timed futex waits, which channels, condition variables and parked threads use. The arguments are passed in
/// registers, so reading six is safe however many the caller passed.
#[no_mangle]
unsafe extern "C" fn syscall(number: i64, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> i64 {
    type Call = unsafe extern "C" fn(i64, ...) -> i64;
    const FUTEX: i64 = if cfg!(target_arch = "x86_64") { 202 } else { 98 };
    const WAIT_BITSET: usize = 9;
    static CALL: AtomicUsize = AtomicUsize::new(0);
    if CALL.load(SeqCst) == 0 {
        CALL.store(next("syscall\0"), SeqCst);
    }
    let call = || std::mem::transmute::<usize, Call>(CALL.load(SeqCst))(number, a, b, c, d, e, f);
    let has_time_limit = number == FUTEX && b & 0x7f == WAIT_BITSET && d != 0;
    match has_time_limit {
        true => while_counted(&SLEEPING, call),
        false => call(),
    }
}
