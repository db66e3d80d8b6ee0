//! How many passing runs it takes to clear a commit, when the failure may not show in every run.
//!
//! A run that shows the failure proves that the commit has the bug, but a run that passes may be luck. As in
//! Henderson et al., "Flake Aware Culprit Finding" (ICST 2023), that luck is weighed by how often the test fails
//! where the bug is known to be. The rate is not taken as known: every rate from 0 to 1 starts as equally likely.

use std::iter::Sum;

/// The runs at commits that have the bug.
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

    /// The fewest passing runs that a commit with the bug has at most `chance` to give, unless that is more
    /// than `limit`.
    pub fn passes_needed(self, chance: f64, limit: u32) -> Option<u32> {
        let mut chance_of_passing = 1.0;
        (1..=limit).find(|&passes| {
            // Laplace's rule of succession gives the chance of one more pass.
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
