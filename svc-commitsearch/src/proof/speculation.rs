//! Speculatively starts the jobs that a proof will probably need next, while there are spare workers.
//!
//! The proof still reads one result at a time, in its usual order. So speculation makes it faster, and never changes
//! its conclusion.

use std::collections::VecDeque;

use inquest_commitsearch_engine::{CommitId, MAX_SNAPSHOT_BYTES, Observation, PersistenceSampler, Step};

use super::Proof;

/// The most speculative jobs at a time. Each additional job is less likely to be needed.
const MAX_SPECULATIVE_JOBS: usize = 6;

impl Proof<'_, '_> {
    /// Starts `next`, and the commits that the bisection would test after it, for both possible results.
    pub(super) fn start_next_steps(&mut self, next: CommitId, passes: u32) {
        let room = self.tester.runner.spare_workers().min(MAX_SPECULATIVE_JOBS);
        let (mut commits, mut open) = (vec![next], VecDeque::from([(next, Vec::new())]));
        while let Some((commit, before)) = open.pop_front().filter(|_| commits.len() <= room) {
            for observation in [Observation::Fails, Observation::Passes] {
                let assumed = [&before[..], &[(commit, observation)]].concat();
                let assumption = |commit| assumed.iter().find(|it| it.0 == commit).map(|it| it.1);
                let mut bisection = self.bisection.clone();
                bisection.revise(|commit| {
                    assumption(commit).or_else(|| self.tester.history.observation(commit, passes))
                });
                if let Step::Test(later) = bisection.step()
                    && !commits.contains(&later)
                {
                    commits.push(later);
                    open.push_back((later, assumed));
                }
            }
        }
        commits.truncate(room + 1);
        self.start(&commits, passes);
    }

    /// Starts the next samples for rule 5, which checks that the failure persists.
    pub(super) fn start_next_samples(&mut self, sampler: &PersistenceSampler) {
        let (room, mut commits) = (self.tester.runner.spare_workers().min(MAX_SPECULATIVE_JOBS), Vec::new());
        while commits.len() <= room
            && let Some(sample) = sampler.next_sample(|it| {
                commits.contains(&it) || self.tester.history.observation(it, u32::MAX).is_some()
            })
        {
            commits.push(sample);
        }
        self.start(&commits, 1);
    }

    /// Starts a job for each commit. Errors are ignored here, because the proof handles them if it needs the commit.
    fn start(&mut self, commits: &[CommitId], runs: u32) {
        for &commit in commits.iter().filter(|_| commits.len() > 1) {
            if !self.tester.history.has_tried(commit)
                && self.started_speculatively.insert(commit)
                && let Ok(Ok((target, work, rounds))) = self.tester.plan_job(commit, runs)
                && let Ok(snapshot) = self.tester.bug.repository.snapshot(commit, MAX_SNAPSHOT_BYTES)
            {
                let (key, job) = self.tester.job(commit, target, work, rounds);
                self.tester.runner.start(&key, snapshot.tar_gz, job);
            }
        }
    }
}
