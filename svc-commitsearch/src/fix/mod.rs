//! Checks a fix, and searches for one. A fix is accepted only if none of these checks fails:
//!
//! 1. The reproducer, or the user's test, passes.
//! 2. The fix does not merely mask the failure (`masking`).
//! 3. The failing `neighbours` pass too, and lose no result that they had before the bug.
//! 4. The output of the passing neighbours is unchanged.
//! 5. A new `search` finds no other input that triggers the failure.
//! 6. The `project_tests` have no new failures.
//!
//! "Before the bug" means at the parent of the culprit, if one is verified. Like a proof, the checks block their
//! thread.

mod baseline;
mod candidates;
mod masking;
mod neighbours;
mod project_tests;
mod propose;
mod repairs;
mod search;

use std::time::Duration;

use inquest_commitsearch_engine::{CommitId, FailureRate};
use inquest_proto::time;
use inquest_proto::v1::stage_outcome::Status;
use inquest_proto::v1::{
    CheckResult, FixCheck, FixCheckStep, Investigation, StageOutcome, TestInput, fix_check,
};
use inquest_stacktrace::Match;
pub(crate) use propose::propose;

use self::baseline::Baseline;
use crate::present::truncated;
use crate::proof::{Bug, Halt, JobRunner, JudgedRun, Reproducer, RunStatus, Tester};

/// How many times the reproducer must pass if it is not flaky.
const PASSES: u32 = 2;
/// For a flaky reproducer: the highest acceptable probability that it passes by luck, and the most runs.
const FLAKY_PASSES: (f64, u32) = (0.01, 100);
/// The most runs at `bad` to wait for a failure.
const RUNS_AT_BAD: u32 = 16;

pub(crate) struct Checker<'a, 'r> {
    tester: Tester<'a, 'r>,
    culprit: Option<CommitId>,
    /// The parent of the verified culprit.
    before: Option<CommitId>,
    /// The failure rate that the proof measured at commits with the bug.
    rate: FailureRate,
    /// The time budget of test generation.
    budget: Duration,
    baseline: Option<Baseline>,
    /// The cached result of the project's tests at `bad`.
    tests_at_bad: Option<CheckResult>,
    /// Whether the latest fix makes the failing tests produce their output from before the bug, or `None` if that is
    /// unknown.
    restores_output: Option<bool>,
}

/// Which checks to run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    Reproducer,
    All,
    /// All checks, for a generated patch that nobody has reviewed. A partial result counts as a failure.
    Candidate {
        /// Whether the failing tests must also produce their output from before the bug.
        needs_output: bool,
        /// Whether the output of the passing tests may return to what it was before the culprit.
        may_restore_output: bool,
    },
}

/// The result of one check.
struct StepResult {
    outcome: StageOutcome,
    /// The input and the run to show to the user, if the check did not succeed.
    input: Option<TestInput>,
    judged_run: Option<JudgedRun>,
}

impl From<StageOutcome> for StepResult {
    fn from(outcome: StageOutcome) -> Self {
        Self { outcome, input: None, judged_run: None }
    }
}

impl<'a, 'r> Checker<'a, 'r> {
    pub(crate) fn new(bug: Bug<'a>, investigation: &Investigation, runner: &'r mut dyn JobRunner) -> Self {
        let verification = investigation.verification.clone().unwrap_or_default();
        let culprit = verification.culprit.and_then(|culprit| CommitId::from_hex(&culprit.sha));
        let before =
            culprit.and_then(|culprit| bug.repository.commit(culprit).ok()?.parents.first().copied());
        let failing = verification.steps.iter().filter(|step| step.failure_count > 0);
        let rate =
            failing.map(|step| FailureRate { runs: step.run_count, failures: step.failure_count }).sum();
        let budget =
            investigation.options.as_ref().and_then(|it| time::duration(it.budget?)).unwrap_or_default();
        let mut tester = Tester::new(bug, runner);
        // The baseline snapshot may have expired, and the `search` check stores its own.
        tester.bug.reproducer.iter_mut().for_each(|reproducer| reproducer.target.baseline = None);
        if tester.bug.test.is_none() && tester.adopt_reproducer() {
            tester.inputs.extend(verification.further_inputs);
        }
        Self {
            tester,
            culprit,
            before,
            rate,
            budget,
            baseline: None,
            tests_at_bad: None,
            restores_output: None,
        }
    }

    /// Checks a commit or a draft. Calls `progress` after each check that does not reject the fix.
    pub(crate) fn check(
        &mut self,
        fixed: CommitId,
        scope: Scope,
        progress: &mut dyn FnMut(&FixCheck),
    ) -> FixCheck {
        let mut check = FixCheck::default();
        let (result, summary) = self.run_checks(fixed, scope, &mut check, progress).unwrap_or_else(|halt| {
            let cause = match halt {
                Halt::Refused(cause) => cause,
                Halt::OutOfTime => "they ran out of time".to_owned(),
                Halt::Interrupted => "they were interrupted".to_owned(),
                Halt::TooLong => "they reached their limit on builds".to_owned(),
            };
            (fix_check::Result::Inconclusive, format!("The checks are inconclusive: {cause}."))
        });
        FixCheck { result: result.into(), summary, ..check }
    }

    fn run_checks(
        &mut self,
        fixed: CommitId,
        scope: Scope,
        check: &mut FixCheck,
        progress: &mut dyn FnMut(&FixCheck),
    ) -> Result<(fix_check::Result, String), Halt> {
        let Bug { repository, bad, .. } = self.tester.bug;
        if fixed != bad && repository.is_ancestor(fixed, bad) {
            return Err(Halt::Refused(format!(
                "{} is older than {}, which has the bug",
                fixed.short(),
                bad.short()
            )));
        }
        // The user's test has to fail once, so that its expected failure is known.
        if scope != Scope::Reproducer || self.tester.expected.is_none() {
            self.confirm_failure()?;
        }
        type Check<'a, 'r> = fn(&mut Checker<'a, 'r>, CommitId) -> Result<StepResult, Halt>;
        let checks: [(&str, Check<'a, 'r>); 6] = [
            ("repro", Self::check_reproducer),
            ("hiding", Self::check_masking),
            ("failing", Self::check_failing_neighbours),
            ("passing", Self::check_passing_neighbours),
            ("search", Self::check_by_search),
            ("tests", Self::check_project_tests),
        ];
        for (name, run) in checks.into_iter().take(if scope == Scope::Reproducer { 1 } else { usize::MAX }) {
            let StepResult { mut outcome, input, judged_run } = run(self, fixed)?;
            if let Scope::Candidate { needs_output, may_restore_output } = scope {
                if outcome.status() == Status::Partial && !(may_restore_output && name == "passing") {
                    outcome.set_status(Status::Failed);
                } else if name == "failing"
                    && needs_output
                    && outcome.status() != Status::Failed
                    && self.restores_output != Some(true)
                {
                    outcome =
                        StageOutcome::failed("the failing tests do not give what they gave before the bug");
                }
            }
            check.steps.push(FixCheckStep { name: name.to_owned(), outcome: Some(outcome.clone()) });
            if outcome.status() == Status::Failed || input.is_some() {
                check.failing_input = input;
                check.test_file = self.test_file_of(check.failing_input.as_ref());
                check.set_match(judged_run.as_ref().map(JudgedRun::level).unwrap_or_default());
                check.failure = judged_run
                    .and_then(|it| it.trace)
                    .map(|it| inquest_proto::v1::Trace::from(&it).abridged());
            }
            if outcome.status() == Status::Failed {
                return Ok((
                    fix_check::Result::Rejected,
                    format!("The fix is rejected: {}.", outcome.summary),
                ));
            }
            progress(check);
        }
        let is_weak =
            |it: &&FixCheckStep| it.outcome.as_ref().is_none_or(|it| it.status() != Status::Succeeded);
        let weak: Vec<String> =
            check.steps.iter().filter(is_weak).map(|it| format!("`{}`", it.name)).collect();
        let summary = match weak.is_empty() {
            true => "The fix is accepted: it passes every check.".to_owned(),
            false => format!(
                "The fix is accepted: it fails no check, but some were skipped or have a weaker result ({}).",
                weak.join(", ")
            ),
        };
        Ok((fix_check::Result::Accepted, summary))
    }

    /// Checks that the failure still occurs without the fix, because otherwise a pass would mean nothing.
    fn confirm_failure(&mut self) -> Result<(), Halt> {
        let bad = self.tester.bug.bad;
        self.tester.run_until_decided(bad, PASSES)?;
        let JudgedRun { status, reason, .. } = self.tester.run_until_decided(bad, RUNS_AT_BAD)?;
        let instead = if status == RunStatus::Pass { "it passes".to_owned() } else { reason };
        match status {
            RunStatus::Failure(Match::Same) => Ok(()),
            _ => Err(Halt::Refused(format!(
                "the {} does not show the bug at {} here; {instead}",
                self.noun(),
                bad.short()
            ))),
        }
    }

    fn check_reproducer(&mut self, fixed: CommitId) -> Result<StepResult, Halt> {
        let (judged_run, noun) = (self.tester.run_until_decided(fixed, self.passes_needed())?, self.noun());
        let summary = match judged_run.status {
            RunStatus::Pass => return Ok(StageOutcome::succeeded(format!("the {noun} passes")).into()),
            // No commit is verified, so the input has never been seen to pass, and it may be invalid.
            _ if self.before.is_none()
                && !self.tester.inputs.is_empty()
                && self.is_refusal(fixed, &judged_run) =>
            {
                return Ok(StageOutcome::partial(format!(
                    "the {noun} is refused on purpose; {}",
                    judged_run.reason
                ))
                .into());
            }
            RunStatus::Failure(Match::Same) => format!("the {noun} still fails as reported"),
            RunStatus::BrokenBuild => {
                let summary = format!("it cannot be built: {}", truncated(&judged_run.reason));
                return Ok(StageOutcome { detail: judged_run.log, ..StageOutcome::failed(summary) }.into());
            }
            RunStatus::Failure(_) | RunStatus::Inconclusive => {
                format!("the {noun} does not pass; {}", truncated(&judged_run.reason))
            }
        };
        let inputs = self.tester.inputs.clone();
        let each = if inputs.len() > 1 { self.tester.run_inputs(fixed, &inputs, 1)? } else { Vec::new() };
        let input =
            inputs.into_iter().nth(each.iter().position(|it| it.status != RunStatus::Pass).unwrap_or(0));
        let outcome = StageOutcome { detail: judged_run.log.clone(), ..StageOutcome::failed(summary) };
        Ok(StepResult { outcome, input, judged_run: Some(judged_run) })
    }

    /// The commit on the main branch that `fixed` is based on, if that commit is newer than `bad` and still has the
    /// bug. The fix is not blamed for anything that had already changed there.
    fn later_base(&mut self, fixed: CommitId) -> Result<Option<CommitId>, Halt> {
        let Bug { repository, bad, .. } = self.tester.bug;
        let base = repository.fork_point(fixed).filter(|base| !repository.is_ancestor(*base, bad));
        let Some(base) = base else { return Ok(None) };
        Ok(self.tester.run_until_decided(base, PASSES)?.shows_bug().then_some(base))
    }

    fn passes_needed(&self) -> u32 {
        let rate: FailureRate = [self.rate, self.tester.history.rate(self.tester.bug.bad)].into_iter().sum();
        let (chance, most) = FLAKY_PASSES;
        if rate.is_flaky() { rate.passes_needed(chance, most).unwrap_or(most) } else { PASSES }
    }

    /// Whether a run ends in an error other than the reported one, which the program raises on purpose.
    fn is_refusal(&self, commit: CommitId, judged_run: &JudgedRun) -> bool {
        let raises = || {
            let last = crate::proof::last_exception(judged_run.trace.as_ref()?);
            let top = last.frames.first()?;
            let text = self.tester.bug.repository.text_at(commit, &top.file).ok()??;
            let line = text.lines().nth(top.line?.checked_sub(1)? as usize)?;
            Some(line.split(|it: char| !it.is_alphanumeric()).any(|word| ["raise", "throw"].contains(&word)))
        };
        judged_run.status == RunStatus::Failure(Match::Unrelated) && raises() == Some(true)
    }

    fn noun(&self) -> &'static str {
        if self.tester.inputs.is_empty() { "test" } else { "reproducer" }
    }

    /// Whether the generated tests are scripts. They are, unless the report comes from a C or C++ program.
    fn has_scripts(&self) -> bool {
        let Bug { reproducer, report, .. } = &self.tester.bug;
        reproducer
            .as_ref()
            .map_or(report.is_some_and(|it| !it.format.is_native()), |it| Reproducer::test_file(it).is_some())
    }

    fn test_file_of(&self, input: Option<&TestInput>) -> String {
        input
            .filter(|_| self.has_scripts())
            .and_then(|input| input.files.keys().next().cloned())
            .unwrap_or_default()
    }
}
