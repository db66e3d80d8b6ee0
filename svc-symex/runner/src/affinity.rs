//! Keeping a runner's thread and its program on one core.
//!
//! The two take turns, and waking a core that sleeps costs more than most runs do. Left alone, the kernel puts
//! each on a core of its own.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

/// After this long the kernel may choose again, so that two runners do not stay on one core.
const BINDING_DURATION: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(crate) struct CoreBinding(Option<Bound>);

struct Bound {
    thread: libc::pid_t,
    allowed: libc::cpu_set_t,
    core: u32,
    since: Instant,
}

impl CoreBinding {
    /// The core that the next run should use. `None` lets this thread be woken wherever there is room.
    pub(crate) fn renew(&mut self) -> Option<u32> {
        match &self.0 {
            Some(bound) if bound.since.elapsed() >= BINDING_DURATION => self.release(),
            Some(_) => {}
            None => self.0 = Bound::here(),
        }
        self.0.as_ref().map(|bound| bound.core)
    }

    /// Threads and processes that start while it is bound would stay on that core for good.
    pub(crate) fn release(&mut self) {
        self.0 = None;
    }
}

impl Bound {
    fn here() -> Option<Self> {
        // SAFETY: Zeros are an empty set, each call is given a set with its size, and `CPU_SET` checks its index.
        unsafe {
            let (mut allowed, mut only) = (std::mem::zeroed(), std::mem::zeroed());
            let core =
                u32::try_from(libc::sched_getcpu()).ok().filter(|core| *core < libc::CPU_SETSIZE as u32)?;
            libc::CPU_SET(core as usize, &mut only);
            let is_bound = libc::sched_getaffinity(0, size_of_val(&allowed), &mut allowed) == 0
                && libc::sched_setaffinity(0, size_of_val(&only), &only) == 0;
            is_bound.then(|| Self { thread: libc::gettid(), allowed, core, since: Instant::now() })
        }
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        // SAFETY: The call is given a set with its size.
        unsafe { libc::sched_setaffinity(self.thread, size_of_val(&self.allowed), &self.allowed) };
    }
}
