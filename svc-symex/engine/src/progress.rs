//! How a caller bounds a search, watches it and learns what it cost.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use inquest_symex_runner::Input;

use crate::Crash;

#[derive(Clone, Copy)]
pub struct Control<'a> {
    /// The time for the search. Shrinking a reproducer and varying it add a few seconds.
    pub budget: Duration,
    /// Set this to end the work early and get what was found.
    pub cancel: &'a AtomicBool,
    /// Called about four times a second.
    pub progress: &'a (dyn Fn(&Progress) + Sync),
    /// Called for each test and each distinct crash as soon as it is kept, on the thread that found it.
    pub found: &'a (dyn Fn(Finding) + Sync),
}

/// Its input starts with the fixed arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// An input on which the program exits, and that adds coverage.
    Test(Input),
    /// It is shrunk, unless the search is after a report's crash.
    Crash(Crash),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Running the examples of the report and the repository.
    TryingExamples,
    Searching,
    Shrinking,
    /// Making the reproducer's failing and passing neighbours.
    Varying,
}

#[derive(Clone, Debug)]
pub struct Progress {
    pub phase: Phase,
    pub elapsed: Duration,
    pub runs: u64,
    pub tests: usize,
    /// Distinct crashes.
    pub crashes: usize,
    pub covered_lines: usize,
    pub total_lines: usize,
}

#[derive(Clone, Debug)]
pub struct Summary {
    pub elapsed: Duration,
    pub runs: u64,
    pub traced_runs: u64,
    pub timeouts: u64,
    pub covered_lines: usize,
    pub total_lines: usize,
    pub cancelled: bool,
    /// The branches and checks that the solvers were asked about.
    pub queries: u64,
    /// For each solver, the number of its answers that a replay confirmed.
    pub solved: Vec<(&'static str, u64)>,
    /// Sentences for the user.
    pub notes: Vec<String>,
    /// The time that all threads have spent on each activity of the search.
    pub times: Vec<(&'static str, Duration)>,
}

impl Summary {
    pub fn time_for(&self, activity: &str) -> Duration {
        self.times.iter().find(|(name, _)| *name == activity).map(|(_, time)| *time).unwrap_or_default()
    }
}
