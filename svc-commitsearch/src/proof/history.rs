//! Records the results of a proof's runs at each commit.

use inquest_commitsearch_engine::{CommitId, FailureRate, Observation, Repository};
use inquest_proto::v1::{self, VerificationStep, verification_step};
use inquest_stacktrace::{Match, Trace};

use crate::present::truncated;

/// One run, after its result has been compared with the expected failure.
#[derive(Clone)]
pub(crate) struct JudgedRun {
    pub(crate) status: RunStatus,
    /// A message for the user about what happened. It is usually empty if the run passed.
    pub(crate) reason: String,
    /// The end of the run's output.
    pub(crate) log: String,
    pub(crate) trace: Option<Trace>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RunStatus {
    Pass,
    /// The run was skipped, could not start or exceeded a limit.
    Inconclusive,
    BrokenBuild,
    /// The run failed. It shows the bug only if the match is [`Match::Same`].
    Failure(Match),
}

/// The tested commits, in the order of their first runs.
#[derive(Default)]
pub(crate) struct History(Vec<Entry>);

struct Entry {
    commit: CommitId,
    rate: FailureRate,
    /// The run that came closest to the expected failure.
    closest: JudgedRun,
    /// Whether the proof has added an input since these runs, so that they no longer clear the commit.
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

    /// Invalidates the runs of all commits that have not shown the bug, because a new input may fail where the earlier
    /// inputs passed.
    pub(crate) fn invalidate_passes(&mut self) {
        self.0.iter_mut().for_each(|entry| entry.is_outdated = entry.rate.failures == 0);
    }

    /// The commit's result for bisection. Returns `None` if the commit has no runs, or has only passed but fewer than
    /// `passes` times.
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

    /// The failure rate over all commits that are known to have the bug.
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
