//! The clock by which a search divides its time.
//!
//! It is the system's clock, unless the thread has asked for a [`Simulation`]. Then time passes only with the
//! work that is done, so a search with the same seed makes the same choices however busy the machine is.

use std::cell::Cell;
use std::ops::{Add, Sub};
use std::sync::LazyLock;
use std::time::Duration;

/// Each look at a simulated clock takes this long, so that a loop which only computes reaches its deadline.
const READING_TIME: Duration = Duration::from_micros(1);

static START: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);

thread_local! {
    static SIMULATED: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// A moment on this clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(Duration);

/// Simulates time on this thread until it is dropped.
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

/// Counts the usual cost of a piece of work, if time is simulated.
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

    /// It is zero if `earlier` is in fact later.
    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}
