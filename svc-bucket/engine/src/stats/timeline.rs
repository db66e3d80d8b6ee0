//! Counts over time. Recent hits are counted by minute, older ones by hour, and the oldest by day.

use serde::{Deserialize, Serialize};

use super::{DAY_SECONDS, HOUR_SECONDS, HitsOfFormat1, KEPT_HOURS};

const MINUTE_SECONDS: u64 = 60;
/// Hits are counted by minute for this long, so that "the last 24 hours" is exact.
const MINUTES_SECONDS: u64 = 25 * HOUR_SECONDS;
const HOURS_SECONDS: u64 = KEPT_HOURS as u64 * HOUR_SECONDS;

/// The start of each step in minutes since 1970, with its count, in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Timeline(Vec<(u32, u32)>);

impl Timeline {
    pub(super) fn add(&mut self, time: u64, count: u64) {
        let (minute, count) = ((time / MINUTE_SECONDS) as u32, u32::try_from(count).unwrap_or(u32::MAX));
        match self.0.binary_search_by_key(&minute, |(minute, _)| *minute) {
            Ok(position) => self.0[position].1 = self.0[position].1.saturating_add(count),
            Err(position) => self.0.insert(position, (minute, count)),
        }
    }

    pub(super) fn merge(&mut self, other: &Timeline) {
        other.iter().for_each(|(time, count)| self.add(time, count));
    }

    /// The start of each step in seconds, and its count.
    fn iter(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.iter().map(|(minute, count)| (u64::from(*minute) * MINUTE_SECONDS, u64::from(*count)))
    }

    /// The step that contains `time`, and all later steps.
    pub(super) fn since(&self, time: u64, now: u64) -> impl Iterator<Item = (u64, u64)> {
        let first = start_of_step(time, now) / MINUTE_SECONDS;
        self.iter().skip(self.0.partition_point(|(minute, _)| u64::from(*minute) < first))
    }

    /// Merges old steps into larger ones, and drops counts that are more than `days` days old.
    pub(super) fn trim(&mut self, days: u32, now: u64) {
        let oldest = (now / DAY_SECONDS + 1).saturating_sub(days.into()) * DAY_SECONDS;
        self.0.retain_mut(|(minute, _)| {
            let time = u64::from(*minute) * MINUTE_SECONDS;
            *minute = (start_of_step(time, now) / MINUTE_SECONDS) as u32;
            time >= oldest.min(now.saturating_sub(HOURS_SECONDS))
        });
        self.0.dedup_by(|later, earlier| {
            let is_one_step = later.0 == earlier.0;
            if is_one_step {
                earlier.1 = earlier.1.saturating_add(later.1);
            }
            is_one_step
        });
    }
}

/// The start of the step that contains `time`. A step is enlarged only once all of it is old enough, so that no hit
/// moves into a range that it was not in.
fn start_of_step(time: u64, now: u64) -> u64 {
    let start = |step: u64| time / step * step;
    let is_older = |step: u64, age: u64| start(step) + step + age <= now;
    start(if is_older(DAY_SECONDS, HOURS_SECONDS) {
        DAY_SECONDS
    } else if is_older(HOUR_SECONDS, MINUTES_SECONDS) {
        HOUR_SECONDS
    } else {
        MINUTE_SECONDS
    })
}

impl From<&HitsOfFormat1> for Timeline {
    /// Hits whose hour is no longer known are placed at the start of their day.
    fn from(hits: &HitsOfFormat1) -> Timeline {
        let mut timeline = Timeline::default();
        hits.hours.iter().for_each(|(hour, count)| timeline.add(u64::from(hour) * HOUR_SECONDS, count));
        for (day, count) in hits.days.iter() {
            let rest = count.saturating_sub(hits.hours.sum(day * 24..(day + 1) * 24));
            if rest > 0 {
                timeline.add(u64::from(day) * DAY_SECONDS, rest);
            }
        }
        timeline
    }
}
