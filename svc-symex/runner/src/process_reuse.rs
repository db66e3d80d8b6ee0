//! Decides whether to reuse a process for the next run.
//!
//! A process is reused by rewinding it: restoring a snapshot of its state at the start of `main`. A run whose effects
//! cannot be undone costs 50% more than a plain fork, so reuse pays only if most runs can be undone.

use inquest_symex_abi::shared::Order;

use crate::RunnerConfig;

const BREAK_EVEN: f64 = 0.7;
/// The failure share is a moving average over about this many attempts.
const WINDOW: f64 = 32.0;
/// While reuse does not pay, one run in this many still tries it.
const RETRY_INTERVAL: u64 = 16;

#[derive(Default)]
pub(crate) struct ProcessReuse {
    pub(crate) successes: u64,
    runs: u64,
    failure_share: f64,
}

impl ProcessReuse {
    pub(crate) fn next_order(&mut self, config: &RunnerConfig) -> Order {
        self.runs += 1;
        let is_worth_trying = self.failure_share < BREAK_EVEN || self.runs.is_multiple_of(RETRY_INTERVAL);
        if config.reuses_process && is_worth_trying { Order::Rewind } else { Order::Fork }
    }

    pub(crate) fn record(&mut self, is_rewound: bool) {
        self.successes += u64::from(is_rewound);
        self.failure_share += (f64::from(!is_rewound) - self.failure_share) / WINDOW;
    }
}
