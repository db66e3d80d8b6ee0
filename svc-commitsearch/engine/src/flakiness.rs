//! Computes how many passing runs are needed to clear a commit, when the failure may be flaky.
//!
//! A run that shows the failure proves that the commit has the bug, but a passing run may be luck. As in Henderson et
//! al., "Flake Aware Culprit Finding" (ICST 2023), the probability of that luck is estimated from how often the test
//! fails at commits that have the bug. The failure rate is treated as unknown, with a uniform prior from 0 to 1.

use std::iter::Sum;

/// Counts of the runs at commits that have the bug.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FailureRate {
    pub runs: u32,
    pub failures: u32,
}

impl FailureRate {
    /// Whether some run did not show the failure.
    pub fn is_flaky(self) -> bool {
        self.failures < self.runs
    }

    /// The smallest number of runs that a commit with the bug would all pass with a probability of at most `chance`.
    /// Returns `None` if that number exceeds `limit`.
    pub fn passes_needed(self, chance: f64, limit: u32) -> Option<u32> {
        let mut chance_of_passing = 1.0;
        (1..=limit).find(|&passes| {
            // The probability of one more pass, by Laplace's rule of succession.
            chance_of_passing *=
                f64::from(self.runs - self.failures + passes) / f64::from(self.runs + passes + 1);
            chance_of_passing <= chance
        })
    }
}

impl Sum for FailureRate {
    fn sum<I: Iterator<Item = Self>>(rates: I) -> Self {
        rates.fold(Self::default(), |a, b| Self { runs: a.runs + b.runs, failures: a.failures + b.failures })
    }
}
