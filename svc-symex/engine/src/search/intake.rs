//! Judges each run of the search: keeps what is new, trims it, and records crashes.

use std::time::{Duration, Instant};

use inquest_symex_runner::{self as runner, Input, Outcome};

use super::corpus::{Entry, Lane};
use super::{Executor, Match};
use crate::coverage::{Footprint, Gain};
use crate::replay::trace_of;
use crate::report::{base_name, signature};
use crate::shrink::{cut, shrink};
use crate::solve::Host;
use crate::streams::Streams;
use crate::{Crash, Error, Likeness};

const MAX_CRASHES: usize = 256;
const MAX_SHRINK_RUNS: usize = 500;
const MAX_TRIM_RUNS: usize = 12;
/// An input this short is not worth trimming.
const SHORT_INPUT_BYTES: usize = 12;
/// At most one part in this many of the time goes to giving slow runs a second chance.
const SECOND_CHANCE_SHARE: u32 = 20;

pub(super) struct Intake<'a> {
    pub executor: Executor<'a>,
    /// The worth of all that was kept.
    pub worth: f64,
    second_chances: Duration,
}

/// A run that has been counted.
struct Counted {
    footprint: Footprint,
    lane: Lane,
    gain: Gain,
}

impl<'a> Host<'a> for Intake<'a> {
    fn executor(&mut self) -> &mut Executor<'a> {
        &mut self.executor
    }

    fn judge(&mut self, input: &Input, outcome: &Outcome) -> Result<bool, Error> {
        let mut run = self.count(input, outcome)?;
        if run.lane == Lane::Hung
            && !run.gain.is_empty()
            && self.second_chances <= self.executor.campaign.elapsed() / SECOND_CHANCE_SHARE
        {
            let started = Instant::now();
            let outcome = self.executor.run_patiently(input)?;
            self.second_chances += started.elapsed();
            run = self.count(input, &outcome)?;
        }
        if run.gain.blocks.is_empty() || input.size() <= SHORT_INPUT_BYTES || !run.is_worth_keeping() {
            return Ok(self.keep(input.clone(), run));
        }
        let trimmed = self.trim(input, &mut run)?;
        Ok(self.keep(trimmed, run))
    }
}

impl<'a> Intake<'a> {
    pub(super) fn new(executor: Executor<'a>) -> Self {
        Self { executor, worth: 0.0, second_chances: Duration::ZERO }
    }

    /// Keeps an input as it is, since what a user gives has value beyond its coverage.
    pub(super) fn take_seed(&mut self, input: &Input) -> Result<(), Error> {
        let outcome = self.executor.run_patiently(input)?;
        let run = self.count(input, &outcome)?;
        self.keep(input.clone(), run);
        Ok(())
    }

    fn count(&mut self, input: &Input, outcome: &Outcome) -> Result<Counted, Error> {
        let campaign = self.executor.campaign;
        let footprint = self.executor.footprint();
        let lane = match outcome {
            Outcome::Exited(_) if campaign.direction().is_some_and(|it| it.is_reached(&footprint)) => {
                Lane::Reached
            }
            Outcome::Exited(_) => Lane::Exited,
            Outcome::Crashed(crash) => self.record_crash(input, crash)?,
            Outcome::TimedOut | Outcome::Killed(_) => Lane::Hung,
        };
        let gain = campaign.corpus().record(&footprint, lane, campaign.direction());
        Ok(Counted { footprint, lane, gain })
    }

    fn keep(&mut self, input: Input, run: Counted) -> bool {
        if !run.is_worth_keeping() {
            return false;
        }
        let campaign = self.executor.campaign;
        let Counted { footprint, lane, gain } = run;
        let closeness = campaign.direction().map_or(1.0, |direction| direction.closeness(&footprint));
        let is_pioneer = !gain.blocks.is_empty();
        let entry = Entry { input: input.clone(), footprint, lane, is_pioneer, closeness };
        let has_room = campaign.corpus().insert(entry);
        if has_room && matches!(lane, Lane::Exited | Lane::Reached) {
            campaign.announce_test(&input);
        }
        self.worth += gain.worth();
        true
    }

    /// Cuts away what the input does not need for the blocks that it was first to enter.
    fn trim(&mut self, input: &Input, run: &mut Counted) -> Result<Input, Error> {
        cut(input, MAX_TRIM_RUNS, &mut |shorter| {
            if self.executor.is_out_of_time() {
                return Ok(false);
            }
            let outcome = self.executor.run(shorter)?;
            let trial = self.count(shorter, &outcome)?;
            let suffices =
                trial.lane == run.lane && run.gain.blocks.iter().all(|it| trial.footprint.enters(*it));
            if suffices {
                run.footprint = trial.footprint;
                run.gain.include(trial.gain);
            } else {
                self.keep(shorter.clone(), trial);
            }
            Ok(suffices)
        })
    }

    fn record_crash(&mut self, input: &Input, crash: &runner::Crash) -> Result<Lane, Error> {
        let campaign = self.executor.campaign;
        let trace = trace_of(crash);
        let name = signature(&trace);
        let mut findings = campaign.findings();
        let is_new = findings.claimed.len() < MAX_CRASHES && findings.claimed.insert(name.clone());
        let Some(quarry) = &campaign.quarry else {
            drop(findings);
            if is_new {
                let crash = self.shrink_crash(Crash { input: input.clone(), trace }, &name)?;
                campaign.add_crash(name, crash);
            }
            return Ok(Lane::Crashed);
        };
        let likeness = quarry.report.likeness(&trace);
        if likeness > findings.best_match.as_ref().map_or(Likeness::Different, |best| best.likeness) {
            findings.best_match =
                Some(Match { input: input.clone(), likeness, found_after: campaign.elapsed() });
        }
        let wanted = base_name(&quarry.direction.frame.function);
        let is_nearby = trace.frames.first().is_some_and(|top| base_name(&top.function) == wanted);
        if is_nearby {
            findings.nearby_crash.get_or_insert_with(|| trace.clone());
        }
        drop(findings);
        if is_new {
            campaign.add_crash(name, Crash { input: input.clone(), trace });
        }
        Ok(if is_nearby || likeness > Likeness::Different { Lane::CrashedNearby } else { Lane::Crashed })
    }

    fn shrink_crash(&mut self, crash: Crash, name: &str) -> Result<Crash, Error> {
        let Crash { input, mut trace } = crash;
        let input = shrink(&input, MAX_SHRINK_RUNS, &mut |smaller| {
            if self.executor.campaign.is_cancelled() || self.executor.campaign.is_overdue() {
                return Ok(false);
            }
            let Outcome::Crashed(crash) = self.executor.run(smaller)? else { return Ok(false) };
            let found = trace_of(&crash);
            let is_same = signature(&found) == name;
            if is_same {
                trace = found;
            }
            Ok(is_same)
        })?;
        Ok(Crash { input, trace })
    }
}

impl Counted {
    fn is_worth_keeping(&self) -> bool {
        match self.lane {
            Lane::Exited | Lane::Reached => !self.gain.is_empty(),
            Lane::CrashedNearby => !self.gain.blocks.is_empty(),
            Lane::Crashed | Lane::Hung => false,
        }
    }
}
