//! Runs the neighbours, which are generated tests close to the reproducer, and compares their output with and without a
//! fix.

use std::collections::BTreeSet;

use inquest_commitsearch_engine::CommitId;
use inquest_proto::v1::job::{self, Work};
use inquest_proto::v1::{RunResult, RunWork, StageOutcome, TestInput, TestResult};

use super::baseline::{Baseline, Neighbour, has_passed};
use super::{Checker, StepResult};
use crate::present::{counted, truncated};
use crate::proof::{Halt, JudgedRun, RunStatus, work_of};

/// A difference counts only if it persists for this many more runs, in which the test's output at `bad` is stable.
const CONFIRMING_ROUNDS: u32 = 3;
/// The most differences that are confirmed by more runs.
const MAX_CONFIRMED: usize = 16;
/// The share of tests that counts as a majority. The culprit and later commits may have changed some output on purpose.
/// So the output from before the bug is a valid reference only if this share of the passing tests still produce it. A
/// fix restores that output if this share of the failing tests produce it.
const MAJORITY: f64 = 2.0 / 3.0;
const EMPTY_VALUES: [&str; 10] = ["", "None", "undefined", "null", "''", "b''", "[]", "{}", "()", "0"];

impl Checker<'_, '_> {
    pub(super) fn check_failing_neighbours(&mut self, fixed: CommitId) -> Result<StepResult, Halt> {
        let (failing, _) = self.run_neighbours(fixed)?;
        let is_comparable = self.baseline.as_ref().is_some_and(|it| it.is_comparable);
        let (mut doubtful, mut refused) = (None, 0);
        for (test, result) in &failing {
            let judged_run = self.judge(fixed, result);
            let step_result = |outcome| StepResult {
                outcome,
                input: Some(test.input.clone()),
                judged_run: Some(judged_run.clone()),
            };
            let lost = test
                .output_before()
                .filter(|_| is_comparable)
                .and_then(|it| lost_value(test.past_failure(it), test.past_failure(&result.output)));
            let summary = match (judged_run.status, lost) {
                (RunStatus::Pass, Some((was, is))) => {
                    let summary =
                        format!("a previously failing test now gives {is}, and gave {was} before the bug");
                    return Ok(step_result(StageOutcome::failed(summary)));
                }
                (RunStatus::Pass, None) => {
                    let before = test.output_before().filter(|_| self.restores_output == Some(false));
                    let now = test.past_failure(&result.output);
                    if let Some((was, is)) =
                        before.and_then(|it| first_difference(test.past_failure(it), now))
                    {
                        let summary = format!(
                            "a previously failing test now gives {is}, and gave {was} before the bug"
                        );
                        doubtful.get_or_insert(step_result(StageOutcome::partial(summary)));
                    }
                    continue;
                }
                _ if self.is_refusal(fixed, &judged_run) => {
                    refused += 1;
                    continue;
                }
                _ if judged_run.shows_bug() => "another input still fails as reported".to_owned(),
                _ => {
                    format!(
                        "another input that showed the bug does not pass; {}",
                        truncated(&judged_run.reason)
                    )
                }
            };
            if test.before.is_some() || !self.has_scripts() {
                return Ok(step_result(StageOutcome::failed(summary)));
            }
            doubtful.get_or_insert(step_result(StageOutcome::partial(format!(
                "{summary}, but it may only misuse the code"
            ))));
        }
        let tests = counted(failing.len(), "failing test");
        Ok(doubtful.unwrap_or_else(|| {
            StepResult::from(match (failing.len(), refused, self.restores_output) {
                (0, ..) => StageOutcome::skipped("there are no generated tests"),
                (_, 1.., _) => {
                    StageOutcome::partial(format!("of {tests}, {refused} now end in an error on purpose"))
                }
                (.., Some(true))
                    if failing.iter().all(|(test, result)| test.output_before() == Some(&result.output)) =>
                {
                    StageOutcome::succeeded(format!(
                        "no failure is left in {tests}, and the output is as before the bug"
                    ))
                }
                _ => StageOutcome::succeeded(format!("no failure is left in {tests}")),
            })
        }))
    }

    pub(super) fn check_passing_neighbours(&mut self, fixed: CommitId) -> Result<StepResult, Halt> {
        let (_, passing) = self.run_neighbours(fixed)?;
        let changed = passing.iter().filter(|(test, result)| behaviour(result) != behaviour(&test.at_bad));
        let is_as_before = |(test, result): &&(Neighbour, TestResult)| {
            test.before.as_ref().is_some_and(|before| behaviour(before) == behaviour(result))
        };
        let (restored, mut changed): (Vec<_>, Vec<_>) = changed.partition(is_as_before);
        let affected = self.take_affected(&mut changed)?;
        let mut earlier = None;
        if !changed.is_empty()
            && let Some(base) = self.later_base(fixed)?
        {
            let inputs: Vec<TestInput> = changed.iter().map(|(test, _)| test.input.clone()).collect();
            let mut at_base = self.run_tests(base, &inputs, 1, false)?.results.into_iter();
            changed.retain(|(_, result)| at_base.next().is_none_or(|it| behaviour(&it) != behaviour(result)));
            earlier = (changed.len() < inputs.len()).then_some((base, inputs.len() - changed.len()));
        }
        changed.truncate(MAX_CONFIRMED);
        let inputs: Vec<TestInput> = changed.iter().map(|(test, _)| test.input.clone()).collect();
        let at_bad = self.run_tests(self.tester.bug.bad, &inputs, CONFIRMING_ROUNDS, false)?.results;
        let again = self.run_tests(fixed, &inputs, CONFIRMING_ROUNDS, false)?.results;
        for (at, (test, result)) in changed.into_iter().enumerate() {
            let own = |results: &[TestResult]| {
                results.iter().skip(at).step_by(inputs.len()).map(behaviour).collect::<BTreeSet<_>>()
            };
            let expected = behaviour(&test.at_bad);
            if own(&at_bad).iter().all(|it| *it == expected) && !own(&again).contains(&expected) {
                let judged_run = self.judge(fixed, result);
                let summary = match first_difference(&test.at_bad.output, &result.output) {
                    Some((was, is)) if has_passed(result) => {
                        format!("a previously passing test now gives {is} instead of {was}")
                    }
                    _ if judged_run.shows_bug() => {
                        "a previously passing test now fails as reported".to_owned()
                    }
                    _ => format!(
                        "a previously passing test no longer passes; {}",
                        truncated(&judged_run.reason)
                    ),
                };
                return Ok(StepResult {
                    outcome: StageOutcome::failed(summary),
                    input: Some(test.input.clone()),
                    judged_run: Some(judged_run),
                });
            }
        }
        let tests = counted(passing.len(), "passing test");
        if let Some((base, count)) = earlier {
            let summary = format!(
                "the output of {count} of {tests} has changed, but it had already changed at {}, which still has the bug",
                base.short()
            );
            return Ok(StageOutcome::partial(summary).into());
        }
        Ok(StepResult::from(match (passing.first(), restored.len()) {
            (None, _) => StageOutcome::skipped("there is no passing test to compare with"),
            (_, count @ 1..) => StageOutcome::partial(format!(
                "the output of {count} of {tests} goes back to what it was before the culprit"
            )),
            _ if affected > 0 => StageOutcome::partial(format!(
                "the output of {affected} of {tests} changes, as it did with the culprit"
            )),
            (Some((test, _)), _) if test.at_bad.output.is_empty() => {
                StageOutcome::succeeded(format!("nothing fails in {tests}"))
            }
            _ => StageOutcome::succeeded(format!("the output of {tests} is unchanged")),
        }))
    }

    /// Removes from `changed` the tests whose output the culprit changed and a later commit changed again, and returns
    /// their number. Their output at `bad` may be wrong, and no commit shows the correct output.
    fn take_affected(&mut self, changed: &mut Vec<&(Neighbour, TestResult)>) -> Result<usize, Halt> {
        let Some(culprit) = self.culprit else { return Ok(0) };
        let inputs: Vec<TestInput> = changed.iter().map(|(test, _)| test.input.clone()).collect();
        let mut at_culprit = self.run_tests(culprit, &inputs, 1, false)?.results.into_iter();
        changed.retain(|(test, result)| {
            let outputs = at_culprit.next().filter(has_passed).zip(test.output_before());
            let is_affected =
                outputs.is_some_and(|(it, before)| it.output != before && it.output != test.at_bad.output);
            !(is_affected && has_passed(result))
        });
        Ok(inputs.len() - changed.len())
    }

    /// Whether the failing tests have output to compare. This is assumed to be so until they have been run.
    pub(super) fn has_output(&self) -> bool {
        let has_output = |it: &Baseline| {
            it.tests.first().and_then(Neighbour::output_before).is_some_and(|it| !it.is_empty())
        };
        self.tester.reproducer_target().is_some() && self.baseline.as_ref().is_none_or(has_output)
    }

    /// Runs the neighbours with a fix, and records whether the failing ones produce their output from before the bug.
    pub(super) fn compare_output(&mut self, fixed: CommitId) -> Result<(), Halt> {
        let (failing, _) = self.run_neighbours(fixed)?;
        let is_comparable = self.baseline.as_ref().is_some_and(|it| it.is_comparable);
        let pairs = failing.iter().filter(|it| has_passed(&it.1));
        let pairs = pairs.filter_map(|(test, result)| {
            Some(
                [test.output_before().filter(|it| !it.is_empty())?, &result.output]
                    .map(|it| test.past_failure(it)),
            )
        });
        let same: Vec<bool> = pairs.map(|[before, now]| before == now).collect();
        // The old output is always correct. A different output is wrong only if the old one is still a valid reference.
        self.restores_output =
            Some(is_mostly(&same)).filter(|is_same| !same.is_empty() && (*is_same || is_comparable));
        Ok(())
    }

    /// Returns the failing and the passing neighbours, each with its result with the fix.
    #[expect(clippy::type_complexity, reason = "two lists of pairs")]
    fn run_neighbours(
        &mut self,
        fixed: CommitId,
    ) -> Result<(Vec<(Neighbour, TestResult)>, Vec<(Neighbour, TestResult)>), Halt> {
        let mut baseline = self.baseline.take().map_or_else(|| self.make_baseline(), Ok)?;
        let results = match baseline.latest.take().filter(|(commit, _)| *commit == fixed) {
            Some((_, results)) => results,
            None => {
                let inputs: Vec<TestInput> = baseline.tests.iter().map(|test| test.input.clone()).collect();
                self.run_tests(fixed, &inputs, 1, false)?.results
            }
        };
        let mut failing: Vec<_> = baseline.tests.iter().cloned().zip(results.iter().cloned()).collect();
        let passing = failing.split_off(baseline.failing_count.min(failing.len()));
        self.baseline = Some(Baseline { latest: Some((fixed, results)), ..baseline });
        Ok((failing, passing))
    }

    fn make_baseline(&mut self) -> Result<Baseline, Halt> {
        let (bad, reproducer) = (self.tester.bug.bad, self.tester.bug.reproducer.as_ref());
        let mut inputs = Vec::new();
        for it in reproducer.filter(|_| self.tester.reproducer_target().is_some()).into_iter() {
            let first = it.result.reproducer.iter().filter_map(|test| test.input.as_ref());
            for input in first.chain(&it.variants).chain(&it.passing) {
                inputs.extend((!inputs.contains(input)).then(|| input.clone()));
            }
        }
        let RunResult { results, regression_files, .. } = self.run_tests(bad, &inputs, 1, true)?;
        let before = self.before.map(|before| self.run_tests(before, &inputs, 1, false)).transpose()?;
        let mut before = before.into_iter().flat_map(|ran| ran.results);
        let all = inputs.into_iter().zip(results).map(|(input, at_bad)| Neighbour {
            input,
            at_bad,
            before: before.next(),
        });
        let (passing, mut tests): (Vec<_>, Vec<_>) = all.partition(|test| has_passed(&test.at_bad));
        // A script that also fails before the bug only misuses the code.
        let is_valid = |test: &Neighbour| !self.has_scripts() || test.before.as_ref().is_none_or(has_passed);
        tests.retain(|test| self.judge(bad, &test.at_bad).shows_bug() && is_valid(test));
        let same: Vec<bool> =
            passing.iter().filter_map(|test| Some(test.output_before()? == test.at_bad.output)).collect();
        let is_comparable = is_mostly(&same);
        let failing_count = tests.len();
        tests.extend(passing);
        Ok(Baseline { tests, failing_count, is_comparable, regression_files, latest: None })
    }

    fn run_tests(
        &mut self,
        commit: CommitId,
        inputs: &[TestInput],
        rounds: u32,
        write_regression_test: bool,
    ) -> Result<RunResult, Halt> {
        let Some((target, crash)) = self.tester.reproducer_target().filter(|_| !inputs.is_empty()) else {
            return Ok(RunResult::default());
        };
        let work = RunWork { record_output: true, write_regression_test, ..work_of(inputs, &crash) };
        match self.tester.run_job(commit, target, Work::Run(work), rounds)? {
            Ok(job::Result::Ran(ran)) => Ok(ran),
            other => {
                let reason = other.err().map(|it| it.reason).unwrap_or_default();
                Err(Halt::Refused(format!("the generated tests cannot be run: {reason}")))
            }
        }
    }

    fn judge(&self, commit: CommitId, result: &TestResult) -> JudgedRun {
        let crash = self.tester.reproducer_target().map(|(_, crash)| crash).unwrap_or_default();
        self.tester.judge_run(&crash, commit, result)
    }
}

fn is_mostly(answers: &[bool]) -> bool {
    answers.iter().filter(|it| **it).count() as f64 >= MAJORITY * answers.len() as f64
}

/// Whether a run passed, and its output.
fn behaviour(result: &TestResult) -> (bool, String) {
    (has_passed(result), result.output.clone())
}

/// The first pair of lines that differ, formatted for a message.
fn first_difference(old: &str, new: &str) -> Option<(String, String)> {
    pairs_of_lines(old, new).find(|(old, new)| old != new).map(quote_pair)
}

/// The first line whose value became empty or disappeared, formatted for a message.
fn lost_value(old: &str, new: &str) -> Option<(String, String)> {
    pairs_of_lines(old, new)
        .find(|(old, new)| EMPTY_VALUES.contains(new) && !EMPTY_VALUES.contains(old))
        .map(quote_pair)
}

fn pairs_of_lines<'t>(old: &'t str, new: &'t str) -> impl Iterator<Item = (&'t str, &'t str)> {
    let padded = |text: &'t str| text.lines().chain(std::iter::repeat(""));
    padded(old).zip(padded(new)).take(old.lines().count().max(new.lines().count()))
}

fn quote_pair((old, new): (&str, &str)) -> (String, String) {
    let word = |line: &str| if line.is_empty() { "nothing".to_owned() } else { format!("`{line}`") };
    (word(old), word(new))
}
