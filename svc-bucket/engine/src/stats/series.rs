//! Counts by hour and by day.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{day_of, hour_of};

/// A week, and the hour under way.
pub const KEPT_HOURS: u32 = 7 * 24 + 1;

/// Counts by step, in order. Steps with none take no room.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Series(Vec<(u32, u64)>);

/// The same hits in two grains.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hits {
    pub hours: Series,
    pub days: Series,
}

impl Series {
    pub fn add(&mut self, step: u32, count: u64) {
        match self.0.binary_search_by_key(&step, |(step, _)| *step) {
            Ok(place) => self.0[place].1 += count,
            Err(place) => self.0.insert(place, (step, count)),
        }
    }

    pub fn merge(&mut self, other: &Series) {
        other.iter().for_each(|(step, count)| self.add(step, count));
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, u64)> {
        self.0.iter().copied()
    }

    /// A count for every step of the range.
    pub fn counts(&self, steps: Range<u32>) -> Vec<u64> {
        let mut counts = vec![0; steps.len()];
        for (step, count) in self.iter().filter(|(step, _)| steps.contains(step)) {
            counts[(step - steps.start) as usize] = count;
        }
        counts
    }

    pub(super) fn sum(&self, steps: Range<u32>) -> u64 {
        self.0[self.place(steps.start)..self.place(steps.end)].iter().map(|(_, count)| count).sum()
    }

    /// Keeps this many steps, up to and with `present`.
    pub(super) fn keep(&mut self, steps: u32, present: u32) {
        self.0.drain(..self.place((present + 1).saturating_sub(steps)));
    }

    fn place(&self, step: u32) -> usize {
        self.0.partition_point(|(other, _)| *other < step)
    }
}

impl Hits {
    pub(super) fn add(&mut self, time: u64) {
        self.hours.add(hour_of(time), 1);
        self.days.add(day_of(time), 1);
    }

    pub fn merge(&mut self, other: &Hits) {
        self.hours.merge(&other.hours);
        self.days.merge(&other.days);
    }

    pub(super) fn keep(&mut self, days: u32, now: u64) {
        self.hours.keep(KEPT_HOURS, hour_of(now));
        self.days.keep(days, day_of(now));
    }
}
