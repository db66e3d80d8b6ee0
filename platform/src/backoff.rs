//! Exponential backoff between attempts, with jitter so that replicas do not all retry at the same moment.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// The first base delay. Jitter makes each delay between one and two times its base, so this averages about 0.1 s.
const MIN_BASE_DELAY: Duration = Duration::from_millis(70);
/// The longest base delay. With jitter, it averages about 5 s.
const MAX_BASE_DELAY: Duration = Duration::from_millis(3400);

/// An endless series of delays. The base delay doubles each time, up to a limit.
pub(crate) struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        let policy = ExponentialBuilder::new().with_min_delay(MIN_BASE_DELAY).with_max_delay(MAX_BASE_DELAY);
        Self(policy.with_jitter().without_max_times().build())
    }
}

impl Backoff {
    pub(crate) async fn wait(&mut self) {
        tokio::time::sleep(self.next_delay()).await;
    }

    fn next_delay(&mut self) -> Duration {
        self.0.next().unwrap_or(MAX_BASE_DELAY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_to_a_limit_and_differ_between_callers() {
        let delays = || {
            let mut backoff = Backoff::default();
            (0..100).map(|_| backoff.next_delay()).collect::<Vec<_>>()
        };
        let (first, second) = (delays(), delays());
        assert!((MIN_BASE_DELAY..=2 * MIN_BASE_DELAY).contains(&first[0]));
        assert!(first[10..].iter().all(|delay| (MAX_BASE_DELAY..=2 * MAX_BASE_DELAY).contains(delay)));
        assert_ne!(first[10..], second[10..]);
    }
}
