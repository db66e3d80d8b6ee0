//! Runs the project's own tests with a fix. If some fail, also runs them without the fix.

use inquest_commitsearch_engine::CommitId;
use inquest_proto::v1::check_result::Outcome;
use inquest_proto::v1::job::{self, Work};
use inquest_proto::v1::{self, CheckResult, StageOutcome, Target, TestCommand};

use super::{Checker, StepResult};
use crate::present::{counted, truncated};
use crate::proof::Halt;

const MAX_NAMED: usize = 3;

impl Checker<'_, '_> {
    pub(super) fn check_project_tests(&mut self, fixed: CommitId) -> Result<StepResult, Halt> {
        let result = self.compare_project_tests(fixed)?;
        if result.outcome.status() != v1::stage_outcome::Status::Succeeded {
            return Ok(result);
        }
        // A fix may rightly correct a test, so this weakens the result and does not reject the fix.
        let names = self.tests_broken_unless_edited(fixed)?;
        if names.is_empty() {
            return Ok(result);
        }
        let summary = format!(
            "it changes or deletes {} that would otherwise fail: {}",
            counted(names.len(), "test"),
            listed(&names)
        );
        Ok(StageOutcome::partial(summary).into())
    }

    /// The tests that the fix would break if it had left the project's test files as they were.
    fn tests_broken_unless_edited(&mut self, fixed: CommitId) -> Result<Vec<String>, Halt> {
        let (repository, bad) = (self.tester.bug.repository, self.tester.bug.bad);
        let edits = repository.edits_restoring_tests(bad, fixed)?;
        if edits.is_empty() {
            return Ok(Vec::new());
        }
        let with_old_tests = self.run_project_tests(repository.draft(fixed, &edits)?, "first")?;
        if with_old_tests.failed_tests.is_empty() {
            return Ok(Vec::new());
        }
        Ok(regressions(&self.project_tests_at_bad()?, &[with_old_tests]).unwrap_or_default())
    }

    fn project_tests_at_bad(&mut self) -> Result<CheckResult, Halt> {
        let result = match self.tests_at_bad.take() {
            Some(known) => known,
            None => self.run_project_tests(self.tester.bug.bad, "first")?,
        };
        Ok(self.tests_at_bad.insert(result).clone())
    }

    fn compare_project_tests(&mut self, fixed: CommitId) -> Result<StepResult, Halt> {
        let mut with_fix = vec![self.run_project_tests(fixed, "first")?];
        if with_fix[0].outcome() == Outcome::Passed {
            return Ok(StageOutcome::succeeded("the project's tests pass").into());
        }
        let at_bad = self.project_tests_at_bad()?;
        if regressions(&at_bad, &with_fix).is_some()
            && let Some(base) = self.later_base(fixed)?
            && regressions(&self.run_project_tests(base, "first")?, &with_fix).is_none()
        {
            let summary = format!(
                "the project's tests do worse than at {}, but no worse than at {}, which still has the bug",
                self.tester.bug.bad.short(),
                base.short()
            );
            return Ok(StageOutcome::partial(summary).into());
        }
        // A flaky test must not reject a fix, so it has to fail twice.
        if regressions(&at_bad, &with_fix).is_some() {
            with_fix.push(self.run_project_tests(fixed, "again")?);
        }
        let last = &with_fix[with_fix.len() - 1];
        let outcome = match regressions(&at_bad, &with_fix).as_deref() {
            Some([]) => {
                StageOutcome::failed(format!("the project's tests do worse with it: {}", last.summary))
            }
            Some(names) => {
                let count = counted(names.len(), "test");
                StageOutcome::failed(format!("it breaks {count} of the project: {}", listed(names)))
            }
            None if at_bad.outcome() == Outcome::Passed => {
                StageOutcome::succeeded("the project's tests pass, though not every time")
            }
            None if at_bad.failed_tests.is_empty() => {
                let cause = [&*at_bad.summary, &at_bad.advice].join(". ");
                return Ok(StageOutcome::skipped(format!(
                    "the project has no tests that run, even without the fix: {}",
                    truncated(cause.trim_end_matches(['.', ' ']))
                ))
                .into());
            }
            None => {
                let failing = counted(at_bad.failed_tests.len(), "failure");
                StageOutcome::succeeded(format!(
                    "the project's tests do no worse than their {failing} without the fix"
                ))
            }
        };
        let detail = if outcome.status() == v1::stage_outcome::Status::Failed {
            last.log.clone()
        } else {
            String::new()
        };
        Ok(StageOutcome { detail, ..outcome }.into())
    }

    /// Runs the project's tests. `attempt` is part of the job's key, so that a repeated run is a new job.
    fn run_project_tests(&mut self, commit: CommitId, attempt: &str) -> Result<CheckResult, Halt> {
        let bug = &self.tester.bug;
        let own = bug.test.clone().unwrap_or_default();
        let test = TestCommand { project_test: true, build: own.build, ..TestCommand::default() };
        let report = bug.report.map(|report| v1::Trace::from(report).abridged());
        let target = Target { manifest: bug.manifest.clone(), report, ..Target::default() };
        let (key, job) = self.tester.job(commit, target, Work::Check(test), 1);
        Ok(match self.tester.submit(commit, &format!("{key} {attempt}"), job)? {
            Ok(job::Result::Checked(check)) => check,
            other => {
                let summary = other.err().map(|it| it.reason).unwrap_or_default();
                CheckResult { outcome: Outcome::Skipped.into(), summary, ..CheckResult::default() }
            }
        })
    }
}

/// Returns `None` if the tests do no worse with the fix. Otherwise returns the names, where known, of the tests that
/// fail in every run with the fix and do not fail without it.
fn regressions(at_bad: &CheckResult, with_fix: &[CheckResult]) -> Option<Vec<String>> {
    let fails_in = |run: &CheckResult, name| run.failed_tests.contains(name);
    let is_new = |name| with_fix.iter().all(|run| fails_in(run, name)) && !fails_in(at_bad, name);
    let names: Vec<String> = with_fix[0].failed_tests.iter().filter(|name| is_new(*name)).cloned().collect();
    let has_passed = |run: &CheckResult| run.outcome() == Outcome::Passed;
    let works = |run: &CheckResult| has_passed(run) || !run.failed_tests.is_empty();
    let is_worse = !names.is_empty() || has_passed(at_bad) || !with_fix.iter().any(works);
    (is_worse && works(at_bad) && !with_fix.iter().any(has_passed)).then_some(names)
}

fn listed(names: &[String]) -> String {
    let more = if names.len() > MAX_NAMED { " and others" } else { "" };
    names[..names.len().min(MAX_NAMED)].join(", ") + more
}
