//! Runs work that takes long or needs much memory for a moment, such as unpacking, parsing and scrubbing.
//!
//! Work waits until the memory that it may need is free. It holds that memory only while it runs, so the wait
//! always ends.

use std::{ops::RangeInclusive, sync::Arc};

use inquest_platform::blocking;
use tokio::sync::Semaphore;

use crate::admission::Owner;

/// Work on fewer bytes takes less time than handing it to another thread.
pub(crate) const INLINE_BYTES: usize = 32 << 10;
/// The light lane has one part in this many of the memory.
const LIGHT_DIVISOR: usize = 4;
/// The most work that runs in a lane at once.
const MAX_JOBS: u32 = 8;
/// How much of it may be of one project. Another project then never waits behind more than this.
const PROJECT_JOBS: RangeInclusive<usize> = 2..=4;
const PROJECT_GROUPS: usize = 64;
const KIB: usize = 1 << 10;

/// What a piece of work takes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    /// The bytes that it goes through, which its time grows with.
    pub(crate) bytes: usize,
    /// The most memory that it may need beside its input.
    pub(crate) memory: usize,
}

/// Large work has a lane of its own, so that dumps cannot hold up traces.
pub(crate) struct Workers {
    light: Pool,
    heavy: Pool,
}

struct Pool {
    kib: u32,
    memory: Arc<Semaphore>,
    projects: [Arc<Semaphore>; PROJECT_GROUPS],
}

impl Cost {
    /// Of work that needs up to `factor` times its input.
    pub(crate) fn times(factor: usize, bytes: usize) -> Self {
        Self { bytes, memory: bytes.saturating_mul(factor) }
    }
}

impl std::ops::Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, memory: self.memory + other.memory }
    }
}

impl Workers {
    pub(crate) fn new(memory: usize) -> Self {
        Self { light: Pool::new(memory / LIGHT_DIVISOR), heavy: Pool::new(memory - memory / LIGHT_DIVISOR) }
    }

    /// Work that may need more than its lane has runs there alone.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        project: Owner,
        cost: Cost,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        if cost.bytes <= INLINE_BYTES {
            return work();
        }
        let kib = u32::try_from(cost.memory / KIB).unwrap_or(u32::MAX);
        let pool = if kib <= self.light.kib / 2 { &self.light } else { &self.heavy };
        let slot = pool.projects[project.0 as usize % PROJECT_GROUPS].clone().acquire_owned().await;
        let memory = pool.memory.clone().acquire_many_owned(kib.clamp(pool.kib / MAX_JOBS, pool.kib)).await;
        // The work goes on if its caller hangs up, so it is the work that holds the permits.
        blocking(move || {
            let _permits = (slot, memory);
            work()
        })
        .await
    }
}

impl Pool {
    fn new(memory: usize) -> Self {
        let kib = u32::try_from(memory / KIB).unwrap_or(u32::MAX).max(MAX_JOBS);
        // More threads than cores would only take time from the counting of the reports that are accepted already.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let jobs = cores.clamp(*PROJECT_JOBS.start(), *PROJECT_JOBS.end());
        let projects = std::array::from_fn(|_| Arc::new(Semaphore::new(jobs)));
        Self { kib, memory: Arc::new(Semaphore::new(kib as usize)), projects }
    }
}
