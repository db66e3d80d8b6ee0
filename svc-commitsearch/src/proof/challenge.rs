//! Rule 4: tries to make a suspect's parents show the failure with other inputs.
//!
//! A shrunk or generated input may rely on something that the suspect added, such as a new spelling of an old
//! command. The suspect then only changed what that one input does, and the bug is older. The same goes for
//! a suspect that added or changed the failing test.
//!
//! Wrong arguments raise many exceptions at every commit. So a generated script challenges only if it does as well at the
//! good revision as the reproducer does.
//!
//! A test with the report's own values shows that the suspect broke the reported call. If another script fails both before
//! and at the suspect, two commits lead to the failure, and neither is verified. If it fails only before, the suspect has
//! just changed how the call is written. Where the suspect has also rewritten the failing line, that may be another bug,
//! and neither is verified. The same holds for any first test, if the other script gives another message than the report.

use std::time::Duration;

use inquest_commitsearch_engine::CommitId;
use inquest_proto::v1::job::{self, Work};
use inquest_proto::v1::{GenerateWork, TestInput};
use inquest_stacktrace::Trace;

use super::expected::Expected;
use super::history::{JudgedRun, RunStatus};
use super::summary::without_addresses;
use super::{Halt, Proof};

/// A short search gets this part of the time that test generation had, within these bounds.
const SEARCH_TIME: (u32, Duration, Duration) = (6, Duration::from_secs(2), Duration::from_secs(10));
const MAX_INPUTS: usize = 12;

impl Proof<'_, '_> {
    /// If a parent shows the failure, the proof takes up the input that did it.
    pub(super) fn survives_challenge(&mut self, commit: CommitId) -> Result<bool, Halt> {
        if self.tester.inputs.is_empty() && self.carry_back_tests(commit)? {
            self.tester.history.invalidate_passes();
            return Ok(false);
        }
        // A test that fails by its own assertion is about something that generated inputs know nothing of.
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

    /// Whether a script that challenges the first suspect fails there too, and with another message than the report's.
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

    /// Whether the commit changed the failing test itself, so that its parents have yet to run that test.
    fn carry_back_tests(&mut self, commit: CommitId) -> Result<bool, Halt> {
        let traces = self.tester.expected.as_ref().map_or(&[][..], Expected::traces);
        let log = self.tester.history.closest(commit).map_or("", |judged_run| &judged_run.log);
        self.tester
            .matcher
            .carry_back_tests(commit, traces, log)
            .map_err(|error| Halt::Refused(error.to_string()))
    }

    /// An input on which this parent of the suspect crashes as reported.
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
        // The suspect's own crash is the nearest to what its parent would show.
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
        // Where the crashing line has been rewritten since, only a run at `bad` shows that it is the same bug.
        let is_certain = judged_run.shows_bug()
            && (has_line
                || self.tester.run_inputs(self.range.bad, std::slice::from_ref(&input), 1)?[0].shows_bug());
        // Even without that, an exception with the same message in the same function casts doubt on the suspect.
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

    /// The first of these failing inputs that is no misuse of the program.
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
        // A revision that cannot be run gives one sighting for all, and rules nothing out.
        let is_valid = |it: JudgedRun| if must_pass { it.status == RunStatus::Pass } else { !it.shows_bug() };
        Ok(failing.into_iter().find(|_| at_good.next().is_none_or(is_valid)))
    }
}

/// A search for the same failure near some inputs, in a part of the time that test generation had.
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

/// Of a chain of exceptions, the one that came out at the end. The first may be harmless.
pub(crate) fn last_exception(trace: &Trace) -> Trace {
    trace.exceptions().skip(1).last().map_or_else(|| trace.clone(), |(_, wrapper)| wrapper)
}
