//! Rule 4: tries to trigger the failure at a suspect's parents with other inputs.
//!
//! A shrunk or generated input may rely on something that the suspect added, such as a new spelling of an old command.
//! In that case the suspect only changed what that one input does, and the bug is older. The same is true of a suspect
//! that added or changed the failing test.
//!
//! Wrong arguments raise many exceptions at every commit. So a generated script counts as a challenger only if it does
//! as well as the reproducer at the good revision.
//!
//! A test with the report's own values shows that the suspect broke the reported call. If another script fails only
//! before the suspect, the suspect merely changed how the call is written. But in these cases two commits may lead to
//! the failure, so the result is contested and neither commit is verified:
//!
//! - The other script also fails at the suspect, and the first test has the report's own values.
//! - The other script also fails at the suspect, and its message differs from the report's.
//! - The failing line has been rewritten and the other script passes at `bad`, so it may show another bug.

use std::time::Duration;

use inquest_commitsearch_engine::CommitId;
use inquest_proto::v1::job::{self, Work};
use inquest_proto::v1::{GenerateWork, TestInput};
use inquest_stacktrace::Trace;

use super::expected::Expected;
use super::history::{JudgedRun, RunStatus};
use super::summary::without_addresses;
use super::{Halt, Proof};

/// The time for a short search: a divisor for test generation's budget, the minimum and the maximum.
const SEARCH_TIME: (u32, Duration, Duration) = (6, Duration::from_secs(2), Duration::from_secs(10));
const MAX_INPUTS: usize = 12;

impl Proof<'_, '_> {
    /// Returns whether the commit survives the challenge. If a parent shows the failure, the input that triggered it is
    /// added to the proof's inputs.
    pub(super) fn survives_challenge(&mut self, commit: CommitId) -> Result<bool, Halt> {
        if self.tester.inputs.is_empty() && self.carry_back_tests(commit)? {
            self.tester.history.invalidate_passes();
            return Ok(false);
        }
        // Generated inputs cannot trigger a failure that is the test's own assertion.
        if !matches!(self.tester.expected, Some(Expected::Reported { .. })) {
            return Ok(true);
        }
        for parent in self.parents(commit) {
            let is_new = self.challenged.insert(parent);
            let Some((input, judged_run)) =
                is_new.then(|| self.challenge(commit, parent)).transpose()?.flatten()
            else {
                continue;
            };
            if self.may_be_another_bug(commit, &input, &judged_run)? {
                self.contested = Some(commit);
            }
            if self.tester.inputs.is_empty() {
                self.tester.adopt_reproducer();
            } else if self.tester.inputs.len() == MAX_INPUTS {
                return Err(Halt::TooLong);
            }
            self.tester.inputs.push(input);
            self.challenged.clear();
            self.tester.history.invalidate_passes();
            self.tester.history.record(parent, judged_run);
            self.report_progress();
            return Ok(false);
        }
        Ok(true)
    }

    /// Whether a script that challenges the first suspect also fails at that suspect, and its message differs from the
    /// report's.
    fn may_be_another_bug(
        &mut self,
        suspect: CommitId,
        input: &TestInput,
        judged_run: &JudgedRun,
    ) -> Result<bool, Halt> {
        let (report, shown) =
            (self.tester.bug.report.filter(|it| !it.format.is_native()), judged_run.trace.as_ref());
        let differs = report.zip(shown).is_some_and(|(report, shown)| {
            without_addresses(&report.message) != without_addresses(&shown.message)
        });
        Ok(differs
            && self.tester.inputs.len() == 1
            && self.tester.run_inputs(suspect, std::slice::from_ref(input), 1)?[0].shows_bug())
    }

    /// Copies the failing test into earlier commits if `commit` changed it. Returns true if so, because the parents
    /// must then run again.
    fn carry_back_tests(&mut self, commit: CommitId) -> Result<bool, Halt> {
        let traces = self.tester.expected.as_ref().map_or(&[][..], Expected::traces);
        let log = self.tester.history.closest(commit).map_or("", |judged_run| &judged_run.log);
        Ok(self.tester.matcher.carry_back_tests(commit, traces, log)?)
    }

    /// Searches for an input that makes `commit`, a parent of the suspect, fail as reported.
    fn challenge(
        &mut self,
        suspect: CommitId,
        commit: CommitId,
    ) -> Result<Option<(TestInput, JudgedRun)>, Halt> {
        let Some(((target, crash), reproducer)) =
            self.tester.reproducer_target().zip(self.tester.bug.reproducer.clone())
        else {
            return Ok(None);
        };
        let first = reproducer.result.reproducer.iter().filter_map(|test| test.input.clone());
        let (is_script, is_replay) = (reproducer.test_file().is_some(), reproducer.result.is_replay);
        // The first variant is the reproducer before it was shrunk.
        let variants = reproducer.variants.into_iter().take(if is_replay { 1 } else { usize::MAX });
        let known: Vec<TestInput> = first.chain(variants).collect();
        // The crash at the suspect is the best prediction of what its parent would show.
        let nearest = self
            .tester
            .history
            .closest(suspect)
            .and_then(|it| it.trace.as_ref())
            .filter(|_| !self.tester.inputs.is_empty());
        let (known_crash, known_at) = nearest.map_or((&crash, self.range.bad), |trace| (trace, suspect));
        let expected = self.tester.matcher.translate(&last_exception(known_crash), known_at, commit);
        let has_line = expected.frames.first().is_some_and(|top| top.line.is_some());
        let judged_runs = self.tester.run_inputs(commit, &known, 1)?;
        let failing = known.iter().cloned().zip(judged_runs).filter(|(_, judged_run)| judged_run.shows_bug());
        let challenger = self.first_valid(failing.collect(), reproducer.result.may_misuse())?;
        if challenger.is_some() {
            return Ok(challenger);
        }

        let seeds = self.tester.inputs.iter().cloned().chain(known).collect();
        let work = GenerateWork {
            attachments: reproducer.attachments,
            ..short_search(&expected, seeds, reproducer.budget, reproducer.random_seed)
        };
        let Ok(job::Result::Generated(found)) =
            self.tester.run_job(commit, target, Work::Generate(work), 1)?
        else {
            return Ok(None);
        };
        let Some((input, result)) = found.reproducer.and_then(|test| test.input.zip(test.result)) else {
            return Ok(None);
        };
        let judged_run = self.tester.judge_run(&crash, commit, &result);
        // If the crashing line has been rewritten since, only a run at `bad` can show that this is the same bug.
        let is_certain = judged_run.shows_bug()
            && (has_line
                || self.tester.run_inputs(self.range.bad, std::slice::from_ref(&input), 1)?[0].shows_bug());
        // Even without that certainty, an exception with the same message in the same function casts doubt on the
        // suspect.
        let is_same = is_certain || (is_script && judged_run.shows_bug());
        let challenger =
            self.first_valid(Vec::from_iter(is_same.then_some((input, judged_run))), is_script)?;
        if challenger.is_some() && !is_certain {
            self.contested = Some(suspect);
        }
        if let Some((input, _)) = challenger.as_ref().filter(|_| is_replay && self.tester.inputs.len() == 1)
            && self.tester.run_inputs(suspect, std::slice::from_ref(input), 1)?[0].shows_bug()
        {
            self.contested = Some(suspect);
        }
        Ok(challenger)
    }

    /// The first of these failing inputs that does not merely misuse the program.
    fn first_valid(
        &mut self,
        failing: Vec<(TestInput, JudgedRun)>,
        may_misuse: bool,
    ) -> Result<Option<(TestInput, JudgedRun)>, Halt> {
        if !may_misuse || failing.is_empty() {
            return Ok(failing.into_iter().next());
        }
        let inputs: Vec<TestInput> =
            self.tester.inputs.first().into_iter().chain(failing.iter().map(|it| &it.0)).cloned().collect();
        let mut at_good = self.tester.run_inputs(self.range.good, &inputs, 1)?.into_iter();
        let must_pass = at_good.next().is_some_and(|reproducer| reproducer.status == RunStatus::Pass);
        // A revision that cannot be run returns a single result for all inputs, which rules out none of them.
        let is_valid = |it: JudgedRun| if must_pass { it.status == RunStatus::Pass } else { !it.shows_bug() };
        Ok(failing.into_iter().find(|_| at_good.next().is_none_or(is_valid)))
    }
}

/// Describes a search for the expected failure near `seeds`, limited to a fraction of test generation's budget.
pub(crate) fn short_search(
    expected: &Trace,
    seeds: Vec<TestInput>,
    budget: Duration,
    random_seed: Option<u64>,
) -> GenerateWork {
    let (share, least, most) = SEARCH_TIME;
    GenerateWork {
        budget: Some((budget / share).clamp(least, most).into()),
        reproduce: Some(expected.into()),
        stay_near_seeds: !seeds.is_empty(),
        seeds,
        random_seed,
        skip_reports: true,
        skip_neighbours: true,
        ..GenerateWork::default()
    }
}

/// The last exception of a chain, which is the one that escaped. The first exception may be harmless.
pub(crate) fn last_exception(trace: &Trace) -> Trace {
    trace.exceptions().skip(1).last().map_or_else(|| trace.clone(), |(_, wrapper)| wrapper)
}
