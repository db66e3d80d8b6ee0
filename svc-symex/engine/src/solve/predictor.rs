//! Predicts whether an expensive solver is worth calling, and for how long, from its earlier results at the same site.

use std::collections::HashMap;
use std::time::Duration;

use inquest_symex_runner::SiteId;
use inquest_symex_search::clock::Instant;

/// Queries for a key start being skipped after this many consecutive failures.
const SKIPPING_FROM: u8 = 2;
/// The counter saturates here, where one query in 64 is still tried.
const MAX_FAILURES: u8 = 7;
/// The time for a first attempt. Each failure doubles it, up to `MAX_BUDGET`.
const FIRST_BUDGET: Duration = Duration::from_millis(25);
pub(super) const MAX_BUDGET: Duration = Duration::from_millis(800);
/// The initial and maximum credit: the number of seconds that failed attempts may use.
const MAX_CREDIT: f64 = 0.4;
/// A key that has never failed may overdraw the credit by this many seconds.
const OVERDRAFT: f64 = 0.15;
/// The share of the time that failures may take while the search finds things, and once it has stalled.
const SHARES: (f64, f64) = (0.025, 0.33);
const STALLED_AFTER: Duration = Duration::from_secs(1);

/// The solvers that cost more than a few runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Stage {
    Repair,
    Arithmetic,
    Fuzzing,
}

/// Identifies a stage at one alternative of a site.
pub(super) type Key = (Stage, SiteId, u32);

pub(super) struct Predictor {
    counters: HashMap<Key, Counter>,
    credit: f64,
    credited: Instant,
    last_find: Instant,
}

#[derive(Default)]
struct Counter {
    failures: u8,
    skipped: u32,
}

impl Predictor {
    pub(super) fn new() -> Self {
        Self {
            counters: HashMap::new(),
            credit: MAX_CREDIT,
            credited: Instant::now(),
            last_find: Instant::now(),
        }
    }

    /// Returns the time for an attempt, or `None` to skip it. Each further failure doubles the number of skipped
    /// queries.
    pub(super) fn budget(&mut self, key: Key) -> Option<Duration> {
        let share = if self.last_find.elapsed() < STALLED_AFTER { SHARES.0 } else { SHARES.1 };
        let passed = std::mem::replace(&mut self.credited, Instant::now()).elapsed();
        self.credit = MAX_CREDIT.min(self.credit + share * passed.as_secs_f64());
        let counter = self.counters.entry(key).or_default();
        let to_skip = counter.failures.checked_sub(SKIPPING_FROM).map_or(0, |excess| (2 << excess) - 1);
        let is_affordable = self.credit > if counter.failures == 0 { -OVERDRAFT } else { 0.0 };
        let allows = is_affordable && counter.skipped >= to_skip;
        counter.skipped = if allows { 0 } else { counter.skipped.saturating_add(1) };
        allows.then(|| MAX_BUDGET.min(FIRST_BUDGET * (1 << counter.failures)))
    }

    /// Records that a solver or mutation added to the corpus.
    pub(super) fn record_find(&mut self) {
        self.last_find = Instant::now();
    }

    pub(super) fn record_success(&mut self, key: Key) {
        self.counters.remove(&key);
    }

    pub(super) fn record_failure(&mut self, key: Key, took: Duration) {
        let counter = self.counters.entry(key).or_default();
        counter.failures = MAX_FAILURES.min(counter.failures + 1);
        self.credit -= took.as_secs_f64();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: Key = (Stage::Fuzzing, 1, 0);
    const ANOTHER: Key = (Stage::Fuzzing, 2, 0);

    #[test]
    fn a_failing_stage_is_retried_less_often_and_for_longer_until_it_succeeds() {
        let mut predictor = Predictor::new();
        let mut tried = Vec::new();
        for query in 0..200 {
            if let Some(budget) = predictor.budget(KEY) {
                tried.push((query, budget.as_millis()));
                predictor.record_failure(KEY, Duration::ZERO);
            }
        }
        assert_eq!(
            tried,
            [(0, 25), (1, 50), (3, 100), (7, 200), (15, 400), (31, 800), (63, 800), (127, 800), (191, 800)]
        );
        assert_eq!(predictor.budget(ANOTHER), Some(FIRST_BUDGET));
        predictor.record_success(KEY);
        assert_eq!(predictor.budget(KEY), Some(FIRST_BUDGET));
    }

    #[test]
    fn time_lost_at_one_site_delays_the_others() {
        let mut predictor = Predictor::new();
        predictor.record_failure(KEY, Duration::from_secs(3600));
        assert_eq!(predictor.budget(ANOTHER), None);
    }
}
