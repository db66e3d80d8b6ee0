//! Counts by hour and by day.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// One week, plus the current hour.
pub const KEPT_HOURS: u32 = 7 * 24 + 1;

/// Counts by step, in order. Steps without hits are not stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Series(Vec<(u32, u64)>);

/// The same hits counted by hour and by day, as format 1 stores them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct HitsOfFormat1 {
    pub(super) hours: Series,
    pub(super) days: Series,
}

impl Series {
    pub(super) fn add(&mut self, step: u32, count: u64) {
        match self.0.binary_search_by_key(&step, |(step, _)| *step) {
            Ok(position) => self.0[position].1 += count,
            Err(position) => self.0.insert(position, (step, count)),
        }
    }

    pub(super) fn merge(&mut self, other: &Series) {
        other.iter().for_each(|(step, count)| self.add(step, count));
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, u64)> {
        self.0.iter().copied()
    }

    pub(super) fn sum(&self, steps: Range<u32>) -> u64 {
        self.0[self.position(steps.start)..self.position(steps.end)].iter().map(|(_, count)| count).sum()
    }

    /// Keeps only this many steps, up to and including `present`.
    pub(super) fn keep_last(&mut self, steps: u32, present: u32) {
        self.0.drain(..self.position((present + 1).saturating_sub(steps)));
    }

    fn position(&self, step: u32) -> usize {
        self.0.partition_point(|(other, _)| *other < step)
    }
}
