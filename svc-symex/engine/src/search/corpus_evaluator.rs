//! Evaluates each run of the search, and adds inputs with new coverage to the corpus after trimming them.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use inquest_symex_runner::{BlockId, Input, Outcome};
use inquest_symex_search::clock::Instant;
use inquest_symex_search::cut;

use super::entry::{Entry, RunKind};
use super::{TimedRunner, faults};
use crate::Error;
use crate::coverage::{Footprint, Gain};
use crate::solve::Evaluator;

const MAX_HANG_CANDIDATES: usize = 256;
const MAX_TRIM_RUNS: usize = 48;
/// Examples get more trimming runs, because they were not written to be short.
const MAX_EXAMPLE_TRIM_RUNS: usize = 96;
/// An example or an enlarged input gets this many times the normal timeout.
const LONG_INPUT_FACTOR: u32 = 6;
/// An input this short is not worth trimming.
const SHORT_INPUT_BYTES: usize = 8;
/// A run that had new coverage but timed out is retried with this many times the timeout.
const RETRY_TIMEOUT_FACTOR: u32 = 8;
/// Such retries take at most one part in this many of the time.
const SLOW_RUN_SHARE: u32 = 25;
/// Confirming hangs takes at most one part in this many of the time.
const HANG_CHECK_SHARE: u32 = 12;

/// Runs one thread's inputs, and adds those with new coverage to the corpus.
pub(super) struct CorpusEvaluator<'a> {
    pub executor: TimedRunner<'a>,
    /// The total score of the inputs that were added to the corpus.
    pub score: f64,
    /// The untaken branch that the current turn is for.
    pub branch: Option<BlockId>,
    retry_time: Duration,
    hang_checks: Duration,
    /// Slow inputs that may be hangs, with the most promising last.
    hang_candidates: Vec<Input>,
}

/// A run whose coverage has been recorded.
pub(super) struct RecordedRun {
    pub footprint: Footprint,
    run_kind: RunKind,
    pub gain: Gain,
}

impl<'a> Evaluator<'a> for CorpusEvaluator<'a> {
    fn executor(&mut self) -> &mut TimedRunner<'a> {
        &mut self.executor
    }

    fn evaluate_run(&mut self, input: &Input, outcome: &Outcome) -> Result<bool, Error> {
        let mut run = self.count(input, outcome)?;
        if *outcome == Outcome::TimedOut && !run.gain.is_empty() {
            run = self.give_more_time(input, &run)?.unwrap_or(run);
        }
        if !run.is_worth_keeping() {
            if let Some(branch) =
                self.branch.filter(|branch| run.run_kind.has_exited() && run.footprint.enters(*branch))
            {
                self.executor.campaign.corpus().offer_for_branch(branch, input, run.footprint, run.run_kind);
            }
            return Ok(false);
        }
        if run.gain.blocks.is_empty() || input.size() <= SHORT_INPUT_BYTES {
            return Ok(self.keep(input.clone(), run));
        }
        let trimmed = self.trim(input, &mut run, MAX_TRIM_RUNS)?;
        Ok(self.keep(trimmed, run))
    }
}

impl<'a> CorpusEvaluator<'a> {
    pub(super) fn new(executor: TimedRunner<'a>) -> Self {
        Self {
            executor,
            score: 0.0,
            branch: None,
            retry_time: Duration::ZERO,
            hang_checks: Duration::ZERO,
            hang_candidates: Vec::new(),
        }
    }

    /// Runs a seed and stores it untrimmed, because a user's input is valuable beyond its coverage.
    pub(super) fn take_seed(&mut self, input: &Input) -> Result<(), Error> {
        let (outcome, frames) = self.executor.locate_hang(input)?;
        let run = self.count(input, &outcome)?;
        self.keep(input.clone(), run);
        if outcome == Outcome::TimedOut && self.records_hangs() {
            faults::record_given_hang(&mut self.executor, input, &frames)?;
        }
        Ok(())
    }

    /// Runs an example and records its coverage. The caller decides whether to store it.
    pub(super) fn try_example(&mut self, input: &Input) -> Result<RecordedRun, Error> {
        let outcome = self.executor.run_longer(input, LONG_INPUT_FACTOR)?;
        self.count(input, &outcome)
    }

    pub(super) fn keep_example(
        &mut self,
        input: Input,
        mut run: RecordedRun,
        may_trim: bool,
    ) -> Result<(), Error> {
        let trims = may_trim && !run.gain.blocks.is_empty() && input.size() > SHORT_INPUT_BYTES;
        let input = if trims { self.trim(&input, &mut run, MAX_EXAMPLE_TRIM_RUNS)? } else { input };
        self.keep(input, run);
        Ok(())
    }

    /// Runs an enlarged input. It is stored only if it enters a new block, because a long input slows down all later
    /// work on it.
    pub(super) fn try_enlarged(&mut self, input: &Input, may_be_slow: bool) -> Result<(), Error> {
        let outcome = self.executor.run_longer(input, LONG_INPUT_FACTOR * if may_be_slow { 8 } else { 1 })?;
        let mut run = self.count(input, &outcome)?;
        if !run.gain.blocks.is_empty() && run.is_worth_keeping() {
            let trimmed = self.trim(input, &mut run, MAX_TRIM_RUNS / 4)?;
            self.keep(trimmed, run);
        }
        Ok(())
    }

    /// Whether hangs are recorded. A search for a reported crash does not need them.
    fn records_hangs(&self) -> bool {
        self.executor.campaign.target.is_none() || self.executor.campaign.seeks_hang()
    }

    /// Retries a slow input with a longer timeout. If it still times out, queues it as a hang candidate and returns
    /// `None`.
    fn give_more_time(&mut self, input: &Input, slow: &RecordedRun) -> Result<Option<RecordedRun>, Error> {
        let campaign = self.executor.campaign;
        let time_budget = campaign.elapsed() / SLOW_RUN_SHARE;
        let mut outcome = Outcome::TimedOut;
        if self.retry_time <= time_budget || !slow.gain.blocks.is_empty() {
            let started = Instant::now();
            outcome = self.executor.run_longer(input, RETRY_TIMEOUT_FACTOR)?;
            self.retry_time += started.elapsed();
        }
        if outcome != Outcome::TimedOut {
            return self.count(input, &outcome).map(Some);
        }
        let is_new = slow.gain.blocks.iter().any(|block| !campaign.corpus().covers(*block));
        if self.hang_candidates.len() < MAX_HANG_CANDIDATES {
            self.hang_candidates.insert(if is_new { self.hang_candidates.len() } else { 0 }, input.clone());
        }
        Ok(None)
    }

    /// Runs one hang candidate with the full timeout, if there is time to spare.
    pub(super) fn check_hang_candidate(&mut self) -> Result<(), Error> {
        let campaign = self.executor.campaign;
        // Early runs find the most, so wait until a full timeout is only a small part of the elapsed time.
        let has_time = (campaign.seeks_hang() && self.hang_checks <= campaign.elapsed() / 2)
            || self.hang_checks + campaign.options.run_timeout <= campaign.elapsed() / HANG_CHECK_SHARE
            || (self.hang_checks.is_zero() && campaign.elapsed() >= campaign.control.budget / 2);
        let Some(input) = self.hang_candidates.pop_if(|_| has_time) else { return Ok(()) };
        let started = Instant::now();
        let ended = match self.records_hangs() {
            // A report's crash may simply take long.
            false => Some((input.clone(), self.executor.run_with_full_timeout(&input)?)),
            true => faults::record_if_hang(&mut self.executor, input)?,
        };
        if let Some((input, outcome)) = ended {
            let run = self.count(&input, &outcome)?;
            self.keep(input, run);
        }
        self.hang_checks += started.elapsed();
        Ok(())
    }

    fn count(&mut self, input: &Input, outcome: &Outcome) -> Result<RecordedRun, Error> {
        let campaign = self.executor.campaign;
        let footprint = self.executor.footprint();
        let run_kind = match outcome {
            Outcome::Exited(_) if campaign.direction().is_some_and(|it| it.is_reached(&footprint)) => {
                campaign.has_reached_site.store(true, Relaxed);
                RunKind::Reached
            }
            Outcome::Exited(0) => RunKind::Accepted,
            Outcome::Exited(_) => RunKind::Exited,
            Outcome::Failed(crash) => faults::record_crash(&mut self.executor, input, crash)?,
            Outcome::TimedOut | Outcome::OverLimit(_) | Outcome::Killed(_) => RunKind::Hung,
        };
        let gain = campaign.corpus().record(&footprint, run_kind, campaign.direction());
        Ok(RecordedRun { footprint, run_kind, gain })
    }

    fn keep(&mut self, input: Input, run: RecordedRun) -> bool {
        if !run.is_worth_keeping() {
            return false;
        }
        let campaign = self.executor.campaign;
        let RecordedRun { footprint, run_kind, gain } = run;
        let closeness = campaign.direction().map_or(1.0, |direction| direction.closeness(&footprint));
        let has_new_block = !gain.blocks.is_empty();
        let is_test = gain.is_test;
        let entry = Entry { input: input.clone(), footprint, run_kind, has_new_block, is_test, closeness };
        let has_room = campaign.corpus().insert(entry);
        if has_room && is_test {
            campaign.announce_test(&input);
        }
        self.score += gain.score();
        true
    }

    /// Trims an input while it still enters its new blocks and executes the same lines of the report.
    fn trim(&mut self, input: &Input, run: &mut RecordedRun, max_runs: usize) -> Result<Input, Error> {
        let direction = self.executor.campaign.direction();
        let passed = |run: &RecordedRun| direction.map_or(0, |direction| direction.passed(&run.footprint));
        cut(input, max_runs, &mut |shorter| {
            if self.executor.is_out_of_time() {
                return Ok(false);
            }
            let outcome = self.executor.run(shorter)?;
            let trial = self.count(shorter, &outcome)?;
            let suffices = trial.run_kind == run.run_kind
                && passed(run) & !passed(&trial) == 0
                && run.gain.blocks.iter().all(|it| trial.footprint.enters(*it));
            if suffices {
                run.footprint = trial.footprint;
                run.gain.include(trial.gain);
            } else {
                self.keep(shorter.clone(), trial);
            }
            Ok(suffices)
        })
    }
}

impl RecordedRun {
    pub(super) fn is_worth_keeping(&self) -> bool {
        match self.run_kind {
            RunKind::Exited | RunKind::Accepted | RunKind::Reached => !self.gain.is_empty(),
            RunKind::CrashedNearby => !self.gain.blocks.is_empty(),
            RunKind::Crashed | RunKind::Hung => false,
        }
    }
}
