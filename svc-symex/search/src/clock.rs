//! The clock by which a search divides its time.
//!
//! It is the system clock, unless the thread has started a [`Simulation`]. In a simulation, time advances only when
//! work is charged to it, so a search with the same seed makes the same choices however busy the machine is.

use std::cell::Cell;
use std::ops::{Add, Sub};
use std::sync::LazyLock;
use std::time::Duration;

/// Each reading advances a simulated clock by this much, so that a loop which only computes reaches its deadline.
const READING_TIME: Duration = Duration::from_micros(1);

static START: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);

thread_local! {
    static SIMULATED: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// A moment on this clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(Duration);

/// A guard that simulates time on this thread until it is dropped.
pub struct Simulation(());

impl Simulation {
    pub fn start() -> Self {
        SIMULATED.set(Some(Duration::ZERO));
        Self(())
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        SIMULATED.set(None);
    }
}

pub fn is_simulated() -> bool {
    SIMULATED.get().is_some()
}

/// Advances a simulated clock by the typical cost of some work. Does nothing to the real clock.
pub fn charge(cost: impl FnOnce() -> Duration) {
    SIMULATED.set(SIMULATED.get().map(|now| now + cost()));
}

impl Instant {
    pub fn now() -> Self {
        charge(|| READING_TIME);
        Self(SIMULATED.get().unwrap_or_else(|| START.elapsed()))
    }

    pub fn elapsed(self) -> Duration {
        Self::now() - self
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, time: Duration) -> Self {
        Self(self.0.saturating_add(time))
    }
}

impl Sub for Instant {
    type Output = Duration;

    /// Returns zero if `earlier` is in fact later.
    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}
