//! The last phase of the search: shrinks the best script, and finds its failing and passing neighbours.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use inquest_stacktrace::Match;
use inquest_symex_search::Outcome;

use super::evaluator::Trial;
use super::{BaselineOutcome, Candidate, Found, Rank, Reproduction, Search, TestRun};
use crate::mutate::MutationLimits;
use crate::shrink::{Shrinker, Upcoming};
use crate::{Error, RunOptions, Script};

const SHRINKING_TIME: Duration = Duration::from_secs(6);
const NEIGHBOURS_TIME: Duration = Duration::from_secs(2);
const MAX_NEIGHBOUR_ATTEMPTS: usize = 1500;
const MAX_FAILING: usize = 20;
const MAX_PASSING_NEIGHBOURS: usize = 80;
const MAX_PASSING_EXAMPLES: usize = 120;
const RUN_TIMEOUT: Duration = Duration::from_millis(500);

impl Search<'_> {
    pub(super) fn finish(mut self) -> Result<Reproduction, Error> {
        let mut passing = Vec::new();
        let result = match self.best.clone() {
            Some(best) => Ok(self.complete(&best, &mut passing)?),
            None if self.is_cancelled() => Err("the search was cancelled".to_owned()),
            None => Err(self.coverage.explain(
                self.evaluator.target_failure,
                self.evaluator.analysis,
                self.evaluator.runs,
            )),
        };
        if self.options.wants_neighbours {
            self.add_examples(&mut passing)?;
        }
        Ok(Reproduction { result, passing, runs: self.evaluator.runs, elapsed: self.started.elapsed() })
    }

    fn complete(&mut self, best: &Candidate, passing: &mut Vec<String>) -> Result<Found, Error> {
        let unshrunk = self.evaluator.run_fresh(&best.script)?;
        let (script, trial, baseline_outcome) = self.shrunk(best, &unshrunk)?;
        let comparison = trial.comparison.clone();
        let mut failing = Vec::new();
        if self.options.wants_neighbours {
            self.find_neighbours(&script, comparison.level, &mut failing, passing)?;
        }
        let mut own = vec![self.test_run(&script, trial)];
        own.extend((best.script.text != script.text).then(|| self.test_run(&best.script, unshrunk)));
        failing.retain(|neighbour: &TestRun| own.iter().all(|it| it.test != neighbour.test));
        failing.extend(own);
        Ok(Found {
            reproducer: self.evaluator.test_of(&script),
            failing,
            comparison,
            is_replay: best.rank.is_replay,
            baseline_outcome,
            found_after: best.found_after,
        })
    }

    fn test_run(&self, script: &Script, trial: Trial) -> TestRun {
        TestRun { test: self.evaluator.test_of(script), outcome: trial.observation.outcome }
    }

    /// Shrinks the best script.
    ///
    /// The smaller script must not do worse at the baseline, or shrinking could turn it into plain misuse of the code.
    /// A replay must not do better there either, because it would then test a later change.
    ///
    /// Checking every step in a new process is slow. So the first pass checks only its result in that way, and a
    /// careful second pass runs only if that check fails.
    fn shrunk(&mut self, best: &Candidate, first: &Trial) -> Result<(Script, Trial, BaselineOutcome), Error> {
        let is_as_good =
            |trial: &Trial| trial.comparison.level >= best.rank.level && trial.similarity >= first.similarity;
        let is_acceptable = |baseline_outcome: BaselineOutcome| match best.rank {
            Rank { is_replay: true, .. } => baseline_outcome == best.rank.baseline_outcome,
            _ => baseline_outcome >= best.rank.baseline_outcome,
        };
        let needs_baseline =
            best.rank.is_replay || best.rank.baseline_outcome != BaselineOutcome::FailsSameWay;
        let (dialect, timeout) = (self.evaluator.dialect, (first.time * 4).max(RUN_TIMEOUT));
        for is_careful in [false, true] {
            let started = Instant::now();
            let check = &mut |smaller: &Script, upcoming: Upcoming| {
                self.report_progress("shrinking");
                // Most attempts are rejected, and a reused process is enough to show that.
                Ok(started.elapsed() < SHRINKING_TIME
                    && is_as_good(&self.evaluator.run_in_series(
                        smaller,
                        upcoming,
                        RunOptions { timeout, ..RunOptions::default() },
                    )?)
                    && (!is_careful || is_as_good(&self.evaluator.run_exactly(smaller)?))
                    && (!needs_baseline
                        || (!is_careful && dialect.is_compiled())
                        || is_acceptable(self.evaluator.run_at_baseline(smaller, is_careful)?)))
            };
            let mut shrinker = Shrinker { best: (*best.script).clone(), dialect, check };
            shrinker.shrink()?;
            let script = shrinker.best;
            let trial = self.evaluator.run_exactly(&script)?;
            let baseline_outcome = if trial.comparison.level == Match::Same {
                self.evaluator.baseline_outcome(&script)?
            } else {
                best.rank.baseline_outcome
            };
            if is_as_good(&trial) && is_acceptable(baseline_outcome) {
                return Ok((script, trial, baseline_outcome));
            }
        }
        Ok(((*best.script).clone(), self.evaluator.run_exactly(&best.script)?, best.rank.baseline_outcome))
    }

    /// Mutates the reproducer to find neighbours, each with different coverage. A passing neighbour is one edit away
    /// from a failing test.
    fn find_neighbours(
        &mut self,
        script: &Script,
        level: Match,
        failing: &mut Vec<TestRun>,
        passing: &mut Vec<String>,
    ) -> Result<(), Error> {
        const COMPILED_NEIGHBOURS: usize = 150;
        let (types, limits) = (BTreeMap::new(), MutationLimits { is_single: true, keeps_shape: false });
        let count = if self.evaluator.dialect.is_compiled() { COMPILED_NEIGHBOURS } else { 0 };
        let mut compiled: Vec<Script> =
            (0..count).filter_map(|_| self.mutator.mutate(script, script, &types, limits)).collect();
        self.evaluator.compile(compiled.iter())?;
        let started = Instant::now();
        let (mut parents, mut seen) = (vec![script.clone()], HashSet::new());
        for _ in 0..MAX_NEIGHBOUR_ATTEMPTS {
            let is_full = failing.len() >= MAX_FAILING && passing.len() >= MAX_PASSING_NEIGHBOURS;
            if is_full || started.elapsed() > NEIGHBOURS_TIME || self.is_cancelled() {
                break;
            }
            self.report_progress("varying the reproducer");
            let parent = &parents[if self.rng.bool() { 0 } else { self.rng.usize(..parents.len()) }];
            let Some(child) = compiled.pop().or_else(|| self.mutator.mutate(parent, script, &types, limits))
            else {
                continue;
            };
            if !self.evaluator.is_ready(&child) {
                continue;
            }
            let trial =
                self.evaluator.run(&child, RunOptions { timeout: RUN_TIMEOUT, ..RunOptions::default() })?;
            let (has_passed, features) =
                (trial.observation.outcome == Outcome::Exited(0), &trial.observation.features);
            if features.is_empty() || !seen.insert((has_passed, features.clone())) {
                continue;
            }
            if has_passed && passing.len() < MAX_PASSING_NEIGHBOURS {
                passing.push(self.evaluator.test_of(&child));
            } else if trial.comparison.level >= level && failing.len() < MAX_FAILING {
                failing.push(self.test_run(&child, trial));
                parents.push(child);
            }
        }
        Ok(())
    }

    /// Adds the project's passing examples that come closest. If the search ended before it ran the examples, the most
    /// relevant ones run now.
    fn add_examples(&mut self, passing: &mut Vec<String>) -> Result<(), Error> {
        let (started, examples) = (Instant::now(), self.mutator.project.examples.clone());
        for script in examples
            .into_iter()
            .filter(|_| self.passing_examples.len() < MAX_PASSING_EXAMPLES)
            .collect::<Vec<_>>()
        {
            if self.passing_examples.len() >= MAX_PASSING_EXAMPLES || started.elapsed() > NEIGHBOURS_TIME / 2
            {
                break;
            }
            if self.evaluator.is_ready(&script)
                && self.tried.1.insert(std::hash::BuildHasher::hash_one(&self.tried.0, &script.text))
            {
                let trial = self
                    .evaluator
                    .run(&script, RunOptions { timeout: RUN_TIMEOUT, ..RunOptions::default() })?;
                self.passing_examples.extend(
                    (trial.observation.outcome == Outcome::Exited(0)).then_some((trial.closeness, script)),
                );
            }
        }
        self.passing_examples.sort_by(|a, b| b.0.total_cmp(&a.0));
        let nearest =
            self.passing_examples.iter().filter(|(closeness, _)| *closeness > 0.0).take(MAX_PASSING_EXAMPLES);
        passing.extend(nearest.map(|(_, script)| self.evaluator.test_of(script)));
        Ok(())
    }
}
