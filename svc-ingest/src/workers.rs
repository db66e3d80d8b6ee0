//! Runs work that is slow or briefly needs much memory, such as decompressing, parsing and scrubbing.
//!
//! A job waits until the memory that it may need is free. It holds that memory only while it runs, so the wait always
//! ends.

use std::{ops::RangeInclusive, sync::Arc};

use inquest_platform::blocking;
use tokio::sync::Semaphore;

use crate::admission::Owner;

/// Work on at most this many bytes runs inline, because that is faster than handing it to another thread.
pub(crate) const INLINE_BYTES: usize = 32 << 10;
/// The pool for light jobs gets the total memory divided by this number.
const LIGHT_DIVISOR: usize = 4;
/// The most jobs that run in one pool at a time.
const MAX_JOBS: u32 = 8;
/// How many of a pool's running jobs may belong to one project. Another project never waits behind more than this.
const PROJECT_JOBS: RangeInclusive<usize> = 2..=4;
const PROJECT_GROUPS: usize = 64;
const KIB: usize = 1 << 10;

/// The estimated cost of a job.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    /// The number of bytes that the job processes, which determines its duration.
    pub(crate) bytes: usize,
    /// The most memory that the job may need in addition to its input.
    pub(crate) memory: usize,
}

/// Two pools of blocking jobs. Heavy jobs have their own pool, so that dumps cannot delay text reports.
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
    /// The cost of a job that needs up to `factor` times its input in memory.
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

    /// Runs a job once its pool has capacity. A job that may need more than the pool's whole memory runs alone.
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
        // The job continues if its caller disconnects, so the job itself holds the permits.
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
        // More threads than cores would only slow down the counting of reports that were already accepted.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let jobs = cores.clamp(*PROJECT_JOBS.start(), *PROJECT_JOBS.end());
        let projects = std::array::from_fn(|_| Arc::new(Semaphore::new(jobs)));
        Self { kib, memory: Arc::new(Semaphore::new(kib as usize)), projects }
    }
}
