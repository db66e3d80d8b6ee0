//! Runs a new search on the fixed program for another input that triggers the same failure.

use inquest_commitsearch_engine::{CommitId, MAX_SNAPSHOT_BYTES};
use inquest_proto::v1::job::{self, Work};
use inquest_proto::v1::{self, RunWork, StageOutcome, Target, test_result};
use inquest_stacktrace::{Match, Trace};

use super::{Checker, StepResult};
use crate::present::truncated;
use crate::proof::{Expected, Halt, JudgedRun, RunStatus, last_exception, short_search};

impl Checker<'_, '_> {
    pub(super) fn check_by_search(&mut self, fixed: CommitId) -> Result<StepResult, Halt> {
        let bug = &self.tester.bug;
        let (mut target, crash) = match (self.tester.reproducer_target(), &self.tester.expected, bug.report) {
            (Some(known), ..) => known,
            (None, Some(Expected::Reported { trace, .. }), Some(report)) => {
                let (manifest, report) = (bug.manifest.clone(), Some(v1::Trace::from(report).abridged()));
                (Target { manifest, report, ..Target::default() }, trace.clone())
            }
            _ => return Ok(StageOutcome::skipped("the test shows no stack trace to search for").into()),
        };
        let expected = self.tester.matcher.translate(&last_exception(&crash), bug.bad, fixed);
        let seeds = self
            .tester
            .inputs
            .iter()
            .chain(bug.reproducer.iter().flat_map(|it| &it.variants))
            .cloned()
            .collect();
        let work = short_search(
            &expected,
            seeds,
            self.budget,
            bug.reproducer.as_ref().and_then(|it| it.random_seed),
        );
        // Wrong arguments raise many exceptions at every commit, so a script counts only if it passes before the bug.
        let before = self.before.filter(|_| self.has_scripts());
        let source = before.and_then(|before| bug.repository.snapshot(before, MAX_SNAPSHOT_BYTES).ok());
        target.baseline = source.and_then(|source| self.tester.runner.store(source.tar_gz));
        let found = match self.tester.run_job(fixed, target.clone(), Work::Generate(work), 1) {
            Ok(Ok(job::Result::Generated(found))) => found,
            Ok(Err(JudgedRun { reason, .. })) | Err(Halt::Refused(reason)) => {
                return Ok(StageOutcome::skipped(format!(
                    "the search could not run: {}",
                    truncated(&reason)
                ))
                .into());
            }
            other => return other.map(|_| StageOutcome::skipped("the search gave no result").into()),
        };
        let nothing = StageOutcome::succeeded("a fresh search finds no way to the failure");
        let Some(test) = found.reproducer.clone().filter(|_| found.r#match() == v1::Match::Same) else {
            return Ok(nothing.into());
        };
        if let Some(before) = before {
            let work =
                Work::Run(RunWork { inputs: Vec::from_iter(test.input.clone()), ..RunWork::default() });
            let passes = |ran: &v1::RunResult| {
                ran.results.iter().all(|it| it.outcome() == test_result::Outcome::Passed)
            };
            if !matches!(self.tester.run_job(before, target, work, 1)?, Ok(job::Result::Ran(ran)) if passes(&ran))
            {
                return Ok(nothing.into());
            }
        }
        let summary = "a fresh search finds another input that fails as reported";
        let outcome = match self.has_scripts() && before.is_none() {
            true => StageOutcome::partial(format!("{summary}, but it may only misuse the code")),
            false => StageOutcome::failed(summary),
        };
        let trace = test.result.and_then(|result| result.crash).map(|crash| Trace::from(&crash));
        Ok(StepResult {
            outcome,
            input: test.input,
            judged_run: Some(JudgedRun { trace, ..JudgedRun::new(RunStatus::Failure(Match::Same), "") }),
        })
    }
}
