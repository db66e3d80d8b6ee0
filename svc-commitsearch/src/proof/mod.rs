//! Proves which commit introduced a failure. A commit is verified only if all six rules hold:
//!
//! 1. The failure is the reported one (`expected`).
//! 2. The failure occurs at the bad revision.
//! 3. The commit fails and its parents pass, often enough to rule out luck.
//! 4. The parents survive a `challenge` with other inputs.
//! 5. The failure persists from that commit to the bad revision.
//! 6. If the commits run in a build's container `image`, the failure does not come from that image.
//!
//! A proof blocks its thread, and uses a [`JobRunner`] to build and run each commit.

mod bug;
mod challenge;
mod conclusion;
mod expected;
mod history;
mod image;
mod narrow;
mod output;
mod runner;
mod speculation;
mod summary;
mod tester;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use inquest_commitsearch_engine::{
    Bisection, BisectionResult, CommitId, Knowledge, Observation, PathFilter, PersistenceSampler, Query,
    Range, Ranking, Step,
};
use inquest_proto::v1::Verification;

pub use self::bug::{Bug, Reproducer};
pub(crate) use self::challenge::{last_exception, short_search};
use self::conclusion::Conclusion;
pub(crate) use self::expected::Expected;
pub(crate) use self::history::{JudgedRun, RunStatus};
pub use self::runner::{Halt, ImageChoice, JobRunner};
pub(crate) use self::summary::from_outcome;
pub(crate) use self::tester::{Tester, work_of};

/// The highest acceptable probability that a parent with the bug passes all its runs.
const MAX_ERROR: f64 = 1e-4;
/// The highest acceptable probability of a lucky pass during bisection. A mistake there costs time, but cannot verify
/// the wrong commit.
const MAX_SEARCH_ERROR: f64 = 0.03;
/// A failure is too flaky if more passes than this are needed to rule it out.
const MAX_PASSES: u32 = 100;
/// The number of runs at the culprit: if all runs agree, and if the failure rate has to be measured.
const RUNS_AT_CULPRIT: (u32, u32) = (7, 24);
/// The sizes of the batches of runs at `bad` until a run fails, and the time after which no further batch starts.
const RUNS_AT_BAD: ([u32; 3], Duration) = ([2, 6, 8], Duration::from_secs(60));
/// Limits on the samples for rule 5, as pairs of a count and a time. Sampling continues while it is within both limits
/// of any pair.
const SAMPLES: [(usize, Duration); 3] =
    [(4, Duration::MAX), (8, Duration::from_secs(60)), (40, Duration::from_secs(5))];
const MAX_COMMITS: usize = 120;
/// The number of untestable commits at which a blocked proof gives up. Before a feature existed, every commit fails in
/// some other way, and testing them all would be useless.
const MAX_SKIPPED: usize = 24;
/// The most rounds in a row without a new job. Contradictory results on different branches could otherwise make the
/// proof loop forever.
const MAX_IDLE_ROUNDS: usize = 3;

/// The input of a proof.
pub struct ProofInput<'a> {
    pub bug: Bug<'a>,
    pub range: Range,
    pub ranking: Ranking,
    /// Whether the range may be extended backwards, because the user did not choose its start.
    pub may_widen: bool,
    /// Files that the failure is known to execute, in addition to the files on its stack.
    pub covered_files: Vec<String>,
    /// Whether to narrow a verified culprit to the hunks that cause the failure.
    pub narrows: bool,
}

/// Runs the proof. Also returns the range, which may have been extended.
pub fn prove(case: ProofInput, runner: &mut dyn JobRunner) -> (Verification, Range) {
    let ProofInput { bug, range, ranking, may_widen, covered_files, narrows } = case;
    let mut proof = Proof {
        tester: Tester::new(bug, runner),
        bisection: Bisection::new(&range, &ranking),
        range,
        ranking,
        may_widen,
        covered_files,
        challenged: HashSet::new(),
        started_speculatively: HashSet::new(),
        contested: None,
        widenings: 0,
    };
    let conclusion = proof.conclude().unwrap_or_else(Conclusion::Halted);
    let mut verification = proof.verification(conclusion);
    let culprit = verification.culprit.as_ref().and_then(|it| CommitId::from_hex(&it.sha));
    verification.narrowing = culprit.filter(|_| narrows).and_then(|culprit| proof.narrow(culprit));
    (verification, proof.range)
}

struct Proof<'a, 'r> {
    tester: Tester<'a, 'r>,
    range: Range,
    ranking: Ranking,
    may_widen: bool,
    covered_files: Vec<String>,
    bisection: Bisection,
    challenged: HashSet<CommitId>,
    started_speculatively: HashSet<CommitId>,
    /// The commit that broke the reproducer, if other calls failed in the same way before that commit.
    contested: Option<CommitId>,
    widenings: u32,
}

impl Proof<'_, '_> {
    fn conclude(&mut self) -> Result<Conclusion, Halt> {
        if self.tester.bug.test.is_none() && !self.tester.adopt_reproducer() {
            return Ok(Conclusion::SimilarReproducer);
        }
        if let Some(conclusion) = self.try_bad()? {
            return Ok(conclusion);
        }
        let mut idle_rounds = 0;
        while idle_rounds < MAX_IDLE_ROUNDS {
            let work = (self.tester.jobs, self.widenings);
            if let Some(conclusion) = self.advance()? {
                return Ok(conclusion);
            }
            idle_rounds = if work == (self.tester.jobs, self.widenings) { idle_rounds + 1 } else { 0 };
        }
        Ok(Conclusion::Undecided)
    }

    /// Tests the next commit, or checks the bisection's result against the other rules. Returns `None` if the proof
    /// continues.
    fn advance(&mut self) -> Result<Option<Conclusion>, Halt> {
        Ok(match self.next_step() {
            Step::Test(_) if self.tester.history.skipped_count() >= MAX_SKIPPED && self.is_blocked() => {
                Some(Conclusion::Undecided)
            }
            Step::Test(commit) => {
                self.start_next_steps(commit, self.passes_for_search());
                self.try_until(commit, self.passes_for_search()).map(|_| None)?
            }
            Step::Done(BisectionResult::Undecided(_)) => Some(Conclusion::Undecided),
            Step::Done(BisectionResult::OlderThanGood(commit)) => {
                (self.has_lasted(commit)? && !self.widen()).then_some(Conclusion::OlderThanGood(commit))
            }
            Step::Done(BisectionResult::Verified(commit)) => {
                let Some(is_confirmed) = self.confirm(commit)? else { return Ok(Some(Conclusion::Flaky)) };
                // The samples may reveal that the test is flaky, so rule 3 is checked again after them.
                let holds = is_confirmed
                    && self.survives_challenge(commit)?
                    && self.has_lasted(commit)?
                    && self.confirm(commit)? == Some(true);
                match holds {
                    true => self.check_image(commit)?.or(Some(Conclusion::Culprit(commit))),
                    false => None,
                }
            }
        })
    }

    /// Rule 2: runs the bad revision. Returns `None` if the proof can continue.
    fn try_bad(&mut self) -> Result<Option<Conclusion>, Halt> {
        let (bad, started, (batches, time_limit)) = (self.range.bad, Instant::now(), RUNS_AT_BAD);
        for runs in batches {
            let has_passed =
                self.tester.history.observation(bad, 0).is_none_or(|it| it == Observation::Passes);
            if has_passed && started.elapsed() < time_limit {
                self.try_commit(bad, runs)?;
            }
        }
        if self.tester.history.observation(bad, 0) != Some(Observation::Fails) {
            return Ok(Some(Conclusion::NotAtBad));
        }
        if !self.is_flaky() {
            return Ok(None);
        }
        self.repeat_until(bad, RUNS_AT_CULPRIT.1)?;
        Ok(self.passes_needed().is_none().then_some(Conclusion::Flaky))
    }

    fn next_step(&mut self) -> Step {
        let passes = self.passes_for_search();
        self.bisection.revise(|commit| self.tester.history.observation(commit, passes));
        // A default good revision is often too recent. Testing it first finds that out with one build.
        let good = self.range.good;
        match self.bisection.step() {
            Step::Test(_) if self.may_widen && !self.tester.history.has_tried(good) => Step::Test(good),
            step => step,
        }
    }

    /// Whether a parent of the first commit known to fail cannot be tested.
    fn is_blocked(&self) -> bool {
        let is_skipped = |parent| self.tester.history.observation(parent, 1) == Some(Observation::Untestable);
        self.parents(self.bisection.first_failure()).into_iter().any(is_skipped)
    }

    fn is_flaky(&self) -> bool {
        self.tester.history.pooled_rate().is_flaky()
    }

    /// How many passes are needed to clear a commit, given all runs so far. Returns `None` if that exceeds the limit.
    fn passes_needed(&self) -> Option<u32> {
        self.tester.history.pooled_rate().passes_needed(MAX_ERROR, MAX_PASSES)
    }

    /// How many passes clear a commit during bisection. One pass is enough as long as the failure has not been flaky.
    fn passes_for_search(&self) -> u32 {
        let needed = self.tester.history.pooled_rate().passes_needed(MAX_SEARCH_ERROR, MAX_PASSES);
        if self.is_flaky() { needed.unwrap_or(MAX_PASSES) } else { 1 }
    }

    /// Rule 3: whether the commit's parents pass often enough. Returns `None` if the failure is too rare to decide.
    fn confirm(&mut self, commit: CommitId) -> Result<Option<bool>, Halt> {
        self.repeat_until(commit, RUNS_AT_CULPRIT.0)?;
        if self.is_flaky() {
            self.repeat_until(commit, RUNS_AT_CULPRIT.1)?;
        }
        // Use the commit's own failure rate too, because a later commit may have made the failure more frequent.
        let own = self.tester.history.rate(commit).passes_needed(MAX_ERROR, MAX_PASSES);
        let Some((own, pooled)) = own.zip(self.passes_needed()) else { return Ok(None) };
        for parent in self.parents(commit) {
            if self.try_until(parent, own.max(pooled))? != Observation::Passes {
                return Ok(Some(false));
            }
        }
        Ok(Some(true))
    }

    /// Rule 5: whether the failure reached `bad` from `first`, and no sampled commit between them passes.
    fn has_lasted(&mut self, first: CommitId) -> Result<bool, Halt> {
        let sampler = PersistenceSampler::new(
            self.tester.bug.repository,
            (&self.range, &self.ranking),
            first,
            self.failing_files(),
        )?;
        for other_parent in sampler.other_parents() {
            let passes = if self.is_flaky() { self.passes_needed().unwrap_or(MAX_PASSES) } else { 1 };
            match self.try_until(other_parent.commit, passes)? {
                Observation::Fails => {
                    self.bisection.follow(other_parent.commit);
                    return Ok(false);
                }
                Observation::Untestable if other_parent.supplied_files => return Ok(false),
                Observation::Untestable | Observation::Passes => {}
            }
        }
        let started = Instant::now();
        for count in 0.. {
            let has_room = SAMPLES.iter().any(|(most, time)| count < *most && started.elapsed() < *time);
            // A commit that has only passed so far is not evidence that the failure persists.
            let is_settled = |commit| self.tester.history.observation(commit, u32::MAX).is_some();
            let Some(sample) = sampler.next_sample(is_settled).filter(|_| has_room) else { break };
            self.start_next_samples(&sampler);
            // One run usually fails and decides the sample. The many runs that rule out luck are needed only after a
            // pass.
            if self.try_until(sample, 1)? == Observation::Passes {
                self.repeat_until(self.range.bad, RUNS_AT_CULPRIT.0)?;
                if self.try_until(sample, self.passes_needed().unwrap_or(MAX_PASSES))? == Observation::Passes
                {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Extends the range backwards, by twice as many tags as the previous time. Returns whether the range grew.
    fn widen(&mut self) -> bool {
        let Bug { repository, symptom, report, .. } = &self.tester.bug;
        let Some(wider) =
            self.may_widen.then(|| repository.widen(&self.range, 1 << self.widenings)).flatten()
        else {
            return false;
        };
        let (filter, knowledge) = (&PathFilter::default(), &Knowledge::default());
        let Ok(ranking) =
            repository.rank(&wider, &Query { symptom, trace: *report, lines: &[], filter, knowledge })
        else {
            return false;
        };
        self.bisection = Bisection::new(&wider, &ranking);
        (self.range, self.ranking) = (wider, ranking);
        self.widenings += 1;
        true
    }

    /// The files that the failure is known to execute.
    fn failing_files(&self) -> Vec<String> {
        let traces = self.tester.expected.iter().flat_map(Expected::traces);
        traces
            .flat_map(|trace| self.tester.matcher.files_of(trace))
            .chain(self.covered_files.iter().cloned())
            .collect()
    }

    fn try_commit(&mut self, commit: CommitId, runs: u32) -> Result<(), Halt> {
        if self.tester.history.commit_count() >= MAX_COMMITS && !self.tester.history.has_tried(commit) {
            return Err(Halt::TooLong);
        }
        self.tester.record(commit, runs)?;
        self.report_progress();
        Ok(())
    }

    /// Runs a commit until it fails, turns out to be untestable, or has passed `passes` times.
    fn try_until(&mut self, commit: CommitId, passes: u32) -> Result<Observation, Halt> {
        loop {
            if let Some(observation) = self.tester.history.observation(commit, passes) {
                return Ok(observation);
            }
            self.try_commit(commit, passes - self.tester.history.rate(commit).runs)?;
        }
    }

    /// Runs a commit until it has `runs` runs in total, whatever their results.
    fn repeat_until(&mut self, commit: CommitId, runs: u32) -> Result<(), Halt> {
        while let missing @ 1.. = runs.saturating_sub(self.tester.history.rate(commit).runs) {
            self.try_commit(commit, missing)?;
        }
        Ok(())
    }

    fn parents(&self, commit: CommitId) -> Vec<CommitId> {
        let found = self.range.commits.iter().find(|it| it.id == commit);
        found.map(|it| it.parents.clone()).unwrap_or_default()
    }
}
