//! Tells whether the threads that a test has left are done.
//!
//! The sandbox hides the process's own entries in `/proc`. So this crate defines the C library's functions that start a
//! thread and that sleep, counts their calls, and passes them on.

use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

type Pointer = *mut c_void;
type Start = extern "C" fn(Pointer) -> Pointer;

static RUNNING: AtomicUsize = AtomicUsize::new(0);
static SLEEPING: AtomicUsize = AtomicUsize::new(0);
/// Threads that use less processor time than this share are waiting.
const IDLE_SHARE: u32 = 5;
const SAMPLE: Duration = Duration::from_millis(2);

extern "C" {
    fn dlsym(library: isize, name: *const c_char) -> Pointer;
    fn clock() -> i64;
}

pub(crate) fn running() -> usize {
    RUNNING.load(SeqCst)
}

/// Waits for the threads beyond `before`, since they may still panic. Tells whether all have ended, or at least wait for
/// something other than time.
pub(crate) fn settle(before: usize, limit: Duration) -> bool {
    let started = Instant::now();
    while running() > before {
        // SAFETY: It takes no arguments. It gives the microseconds of processor time that the process has used.
        let used = || Duration::from_micros(unsafe { clock() } as u64);
        let earlier = used();
        std::thread::park_timeout(SAMPLE);
        if started.elapsed() > limit {
            return SLEEPING.load(SeqCst) == 0 && used() - earlier < SAMPLE / IDLE_SHARE;
        }
    }
    true
}

/// The C library's own function. The name must end with a zero, and `F` must be the function's type.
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
unsafe extern "C" fn pthread_create(thread: Pointer, attributes: Pointer, start: Start, argument: Pointer) -> i32 {
    extern "C" fn counted(boxed: Pointer) -> Pointer {
        // SAFETY: It is the box that was made below, for this thread alone.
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
