//! The search: threads that share one corpus, each dividing its time between mutation and solving.

mod campaign;
mod corpus;
mod corpus_evaluator;
mod entry;
mod example_phase;
mod example_runner;
mod faults;
mod frontier;
mod input_template;
mod missing_resources;
mod near_miss;
mod plain_build;
mod template_selection;
mod timed_runner;
mod worker;

use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use inquest_symex_runner::Input;

pub(crate) use self::campaign::{Campaign, Candidate, Target};
pub(crate) use self::corpus::Corpus;
pub(crate) use self::entry::RunKind;
pub(crate) use self::timed_runner::TimedRunner;
use self::worker::Worker;
use crate::Error;

impl<'a> Campaign<'a> {
    /// Searches until the time is up or the report is reproduced. Returns this thread's executor.
    pub(crate) fn search(&'a self) -> Result<TimedRunner<'a>, Error> {
        let seeds = self.options.seeds.iter().map(|seed| self.options.without_fixed_args(seed));
        let first_inputs: Vec<Input> = seeds.chain(self.options.limits.first_inputs()).collect();
        let work = |job: usize| {
            let share = first_inputs.iter().skip(job).step_by(self.options.jobs);
            let result = TimedRunner::start(self)
                .and_then(|executor| Worker::new(executor, self.rng(job)).work(share, job == 0));
            self.has_failed.fetch_or(result.is_err(), Relaxed);
            result
        };
        thread::scope(|scope| {
            let others: Vec<_> =
                (1..self.options.jobs).map(|job| scope.spawn(move || work(job).map(drop))).collect();
            let executor = work(0)?;
            for other in others {
                other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            }
            Ok(executor)
        })
    }
}
