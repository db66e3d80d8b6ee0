//! Pins a runner's thread and its program to one core.
//!
//! The thread and the program take turns, and waking an idle core takes longer than most runs do. By default the kernel
//! would put them on different cores.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

/// After this time the kernel may choose the core again, so that two runners do not stay on the same core.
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
    /// Returns the core that the next run should use. `None` lets the kernel wake this thread on any free core.
    pub(crate) fn renew(&mut self) -> Option<u32> {
        match &self.0 {
            Some(bound) if bound.since.elapsed() >= BINDING_DURATION => self.release(),
            Some(_) => {}
            None => self.0 = Bound::here(),
        }
        self.0.as_ref().map(|bound| bound.core)
    }

    /// Unpins the thread. Call this before starting a thread or process, which would otherwise inherit the pinning.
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
