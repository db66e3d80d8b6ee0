//! The types with which a caller limits a search, follows its progress and receives its statistics.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use inquest_symex_runner::Input;

use crate::Crash;

#[derive(Clone, Copy)]
pub struct Control<'a> {
    /// The time for the search. Shrinking a reproducer and generating its neighbours add a few seconds.
    pub budget: Duration,
    /// Set this to end the work early and get what was found.
    pub cancel: &'a AtomicBool,
    /// Called about four times a second.
    pub progress: &'a (dyn Fn(&Progress) + Sync),
    /// Called for each new test and each distinct crash, on the thread that found it.
    pub found: &'a (dyn Fn(Finding) + Sync),
}

/// A test or crash that the search found. Its input starts with the fixed arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// An input on which the program exits, and that adds coverage.
    Test(Input),
    /// A crash. Its input is shrunk, unless the search is directed at a reported crash.
    Crash(Crash),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Running the examples of the report and the repository.
    TryingExamples,
    Searching,
    Shrinking,
    /// Generating the reproducer's failing and passing neighbours.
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
    /// The number of branches and checks that the solvers tried to solve.
    pub queries: u64,
    /// For each solver, the number of its answers that a replay confirmed.
    pub solved: Vec<(&'static str, u64)>,
    /// Messages for the user.
    pub notes: Vec<String>,
    /// The time that all threads have spent on each activity of the search.
    pub times: Vec<(&'static str, Duration)>,
}

impl Summary {
    pub fn time_for(&self, activity: &str) -> Duration {
        self.times.iter().find(|(name, _)| *name == activity).map(|(_, time)| *time).unwrap_or_default()
    }
}
