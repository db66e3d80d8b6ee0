//! What the runs of a proof have shown at each commit.

use inquest_commitsearch_engine::{CommitId, FailureRate, Observation, Repository};
use inquest_proto::v1::{self, VerificationStep, verification_step};
use inquest_stacktrace::{Match, Trace};

use crate::present::truncated;

/// What one run showed.
#[derive(Clone)]
pub(crate) struct JudgedRun {
    pub(crate) status: RunStatus,
    /// For people: what happened, unless the run passed.
    pub(crate) reason: String,
    /// The end of the output.
    pub(crate) log: String,
    pub(crate) trace: Option<Trace>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RunStatus {
    Pass,
    /// The run declined, could not start or passed a limit.
    Inconclusive,
    BrokenBuild,
    /// Only [`Match::Same`] shows the bug.
    Failure(Match),
}

/// The commits that were tried, in the order of their first runs.
#[derive(Default)]
pub(crate) struct History(Vec<Entry>);

struct Entry {
    commit: CommitId,
    rate: FailureRate,
    /// The run that came closest to the failure.
    closest: JudgedRun,
    /// The proof has taken up a further input since these runs, so they clear nothing.
    is_outdated: bool,
}

impl JudgedRun {
    pub(crate) fn new(status: RunStatus, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into(), log: String::new(), trace: None }
    }

    pub(crate) fn shows_bug(&self) -> bool {
        self.status == RunStatus::Failure(Match::Same)
    }

    pub(crate) fn level(&self) -> v1::Match {
        match self.status {
            RunStatus::Failure(level) => level.into(),
            _ => v1::Match::Unspecified,
        }
    }
}

impl History {
    pub(crate) fn record(&mut self, commit: CommitId, judged_run: JudgedRun) {
        let rate = FailureRate { runs: 1, failures: judged_run.shows_bug().into() };
        match self.0.iter_mut().find(|entry| entry.commit == commit) {
            Some(entry) if !entry.is_outdated => {
                entry.rate = [entry.rate, rate].into_iter().sum();
                if judged_run.status > entry.closest.status {
                    entry.closest = judged_run;
                }
            }
            Some(entry) => *entry = Entry { commit, rate, closest: judged_run, is_outdated: false },
            None => self.0.push(Entry { commit, rate, closest: judged_run, is_outdated: false }),
        }
    }

    /// Keeps only the failures, since a further input may fail where the earlier ones did not.
    pub(crate) fn invalidate_passes(&mut self) {
        self.0.iter_mut().for_each(|entry| entry.is_outdated = entry.rate.failures == 0);
    }

    /// Nothing for a commit that has not passed so many times yet, and has done nothing else.
    pub(crate) fn observation(&self, commit: CommitId, passes: u32) -> Option<Observation> {
        let entry = self.entry(commit)?;
        match entry.closest.status {
            RunStatus::Failure(Match::Same) => Some(Observation::Fails),
            RunStatus::Pass => (entry.rate.runs >= passes).then_some(Observation::Passes),
            _ => Some(Observation::Untestable),
        }
    }

    pub(crate) fn has_tried(&self, commit: CommitId) -> bool {
        self.entry(commit).is_some()
    }

    pub(crate) fn closest(&self, commit: CommitId) -> Option<&JudgedRun> {
        self.entry(commit).map(|entry| &entry.closest)
    }

    pub(crate) fn rate(&self, commit: CommitId) -> FailureRate {
        self.entry(commit).map(|entry| entry.rate).unwrap_or_default()
    }

    /// The rate over all commits that are known to have the bug.
    pub(crate) fn pooled_rate(&self) -> FailureRate {
        self.0.iter().map(|entry| entry.rate).filter(|rate| rate.failures > 0).sum()
    }

    pub(crate) fn commit_count(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn skipped_count(&self) -> usize {
        self.0
            .iter()
            .filter(|entry| self.observation(entry.commit, 1) == Some(Observation::Untestable))
            .count()
    }

    pub(crate) fn steps(&self, repository: &Repository) -> Vec<VerificationStep> {
        let step = |Entry { commit, rate, closest, .. }: &Entry| {
            let result = match closest.status {
                RunStatus::Failure(Match::Same) => verification_step::Result::Fails,
                RunStatus::Pass => verification_step::Result::Passes,
                _ => verification_step::Result::Skipped,
            };
            VerificationStep {
                sha: commit.to_string(),
                subject: repository.commit(*commit).map(|it| truncated(&it.subject)).unwrap_or_default(),
                result: result.into(),
                reason: truncated(&closest.reason),
                run_count: rate.runs,
                failure_count: rate.failures,
                r#match: closest.level().into(),
            }
        };
        self.0.iter().map(step).collect()
    }

    fn entry(&self, commit: CommitId) -> Option<&Entry> {
        self.0.iter().find(|entry| entry.commit == commit && !entry.is_outdated)
    }
}
