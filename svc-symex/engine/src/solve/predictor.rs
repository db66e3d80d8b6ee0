//! Guesses whether a costly solver is worth calling, from how it has fared at the same site.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use inquest_symex_runner::SiteId;

/// A site is skipped once it has failed this often in a row.
const SKIPPING_FROM: u8 = 2;
/// The counter saturates here, where one query in 64 is still tried.
const MAX_FAILURES: u8 = 7;
/// Failures everywhere may take this long, and beyond it one part in `WASTED_SHARE` of the time.
const FREE_WASTE: Duration = Duration::from_secs(1);
const WASTED_SHARE: u32 = 12;

pub(super) struct Predictor {
    sites: HashMap<SiteId, Counter>,
    created: Instant,
    wasted: Duration,
}

#[derive(Default)]
struct Counter {
    failures: u8,
    skipped: u32,
}

impl Predictor {
    pub(super) fn new() -> Self {
        Self { sites: HashMap::new(), created: Instant::now(), wasted: Duration::ZERO }
    }

    /// Each further failure doubles the number of queries that are skipped before the next retry.
    pub(super) fn allows(&mut self, site: SiteId) -> bool {
        if self.wasted > FREE_WASTE + self.created.elapsed() / WASTED_SHARE {
            return false;
        }
        let counter = self.sites.entry(site).or_default();
        let to_skip = counter.failures.checked_sub(SKIPPING_FROM).map_or(0, |excess| (2 << excess) - 1);
        let allows = counter.skipped >= to_skip;
        counter.skipped = if allows { 0 } else { counter.skipped + 1 };
        allows
    }

    pub(super) fn record_success(&mut self, site: SiteId) {
        self.sites.remove(&site);
    }

    pub(super) fn record_failure(&mut self, site: SiteId, took: Duration) {
        let counter = self.sites.entry(site).or_default();
        counter.failures = MAX_FAILURES.min(counter.failures + 1);
        self.wasted += took;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failing_site_is_retried_ever_more_rarely_until_it_succeeds() {
        let mut predictor = Predictor::new();
        let mut tried = Vec::new();
        for query in 0..200 {
            if predictor.allows(1) {
                tried.push(query);
                predictor.record_failure(1, Duration::ZERO);
            }
        }
        assert_eq!(tried, [0, 1, 3, 7, 15, 31, 63, 127, 191]);
        assert!(predictor.allows(2));
        predictor.record_success(1);
        assert!(predictor.allows(1));
    }

    #[test]
    fn time_lost_at_one_site_holds_back_the_others() {
        let mut predictor = Predictor::new();
        predictor.record_failure(1, Duration::from_secs(3600));
        assert!(!predictor.allows(2));
    }
}
