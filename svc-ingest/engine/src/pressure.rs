//! Notices that more comes than can be stored. For a moment, reports are then refused unchecked, which leaves
//! the processor to those that were taken.

use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_secs(1);
/// A report that waits this long, among this many, shows a queue that grows. One that waits alone shows a hiccup.
const SLOW: Duration = Duration::from_secs(2);
const CROWD: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Strain {
    /// The bus takes no more.
    Full,
    /// Requests come faster than they are stored.
    Slow,
}

#[derive(Default)]
pub struct Pressure(Option<(Strain, Instant)>);

impl Pressure {
    pub fn note_full(&mut self, now: Instant) {
        self.0 = Some((Strain::Full, now + PAUSE));
    }

    /// A report took this long to store, while so many requests were under way.
    pub fn note_stored(&mut self, waited: Duration, under_way: usize, now: Instant) {
        if waited >= SLOW && under_way >= CROWD {
            self.0 = Some((Strain::Slow, now + PAUSE));
        }
    }

    /// Why reports are refused now, and until when.
    pub fn pause(&self, now: Instant) -> Option<(Strain, Instant)> {
        self.0.filter(|(_, end)| now < *end)
    }
}
