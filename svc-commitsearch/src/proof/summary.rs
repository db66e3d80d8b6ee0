//! Converts a proof's conclusion to the API's `Verification`, including its summary for the user.

use inquest_commitsearch_engine::{CommitId, Observation};
use inquest_proto::v1::verification::Finding;
use inquest_proto::v1::{StageOutcome, Suspect, Verification};
use inquest_stacktrace::Trace;
use prost::Message;

use super::conclusion::Conclusion;
use super::expected::Expected;
use super::history::RunStatus;
use super::{Halt, Proof};
use crate::present::{self, commits, truncated};

/// The most remaining commits that are listed, and the most that the summary names.
const MAX_LISTED: usize = 50;
const MAX_NAMED_IN_SUMMARY: usize = 5;
/// The size limit for each additional input, since these inputs are sent in the investigation's events.
const MAX_INPUT_BYTES: usize = 8 << 10;

pub(crate) fn from_outcome(outcome: StageOutcome) -> Verification {
    Verification { outcome: Some(outcome), ..Verification::default() }
}

/// The words of a message without object addresses, which differ from run to run.
pub(super) fn without_addresses(message: &str) -> Vec<&str> {
    message.split_whitespace().filter(|word| !word.contains("0x")).collect()
}

impl Proof<'_, '_> {
    pub(super) fn report_progress(&mut self) {
        self.next_step();
        let so_far = Verification {
            steps: self.tester.history.steps(self.tester.bug.repository),
            remaining: self.remaining(),
            ..Default::default()
        };
        self.tester.runner.progress(&so_far);
    }

    pub(super) fn verification(&self, conclusion: Conclusion) -> Verification {
        let at_bad = self.tester.history.closest(self.range.bad);
        let failure = self.tester.expected.iter().flat_map(Expected::traces).next();
        let further_inputs =
            self.tester.inputs.iter().skip(1).filter(|input| input.encoded_len() <= MAX_INPUT_BYTES);
        let mut verification = Verification {
            steps: self.tester.history.steps(self.tester.bug.repository),
            r#match: at_bad.map(|it| it.level()).unwrap_or_default().into(),
            failure: failure
                .or(at_bad.and_then(|it| it.trace.as_ref()))
                .map(|it| inquest_proto::v1::Trace::from(it).abridged()),
            follows_test: self.follows_test(),
            earlier_good: if self.widenings > 0 { self.range.good_name.clone() } else { String::new() },
            further_inputs: further_inputs.cloned().collect(),
            ..Verification::default()
        };
        let (finding, outcome) = match conclusion {
            Conclusion::Culprit(commit) if let Some(later) = self.contested => {
                let (first, second) = (later.short(), commit.short());
                let summary = format!(
                    "the reported call fails from {first} on, but other calls have failed in the same way since {second}, \
                     so the culprit is not proved (still possible: {first}, {second})"
                );
                (Finding::Ambiguous, StageOutcome::partial(summary))
            }
            Conclusion::Culprit(commit) => {
                let (culprit, outcome) = self.culprit(commit);
                verification.culprit = Some(culprit);
                (Finding::Culprit, outcome)
            }
            Conclusion::PassesInEarlierImage(commit) => {
                let good = &self.range.good_name;
                self.blame_image(commit, &format!("it passes in the image of {good}"))
            }
            Conclusion::FirstToNeedImageFiles(commit) => {
                self.blame_image(commit, "it is also the first to need a file that only the image has")
            }
            Conclusion::OlderThanGood(commit) => {
                (Finding::OlderThanGood, self.older(commit, verification.is_test_in_doubt()))
            }
            Conclusion::NotAtBad => self.not_at_bad(),
            Conclusion::SimilarReproducer => {
                let result =
                    self.tester.bug.reproducer.as_ref().map(|it| it.result.clone()).unwrap_or_default();
                verification.r#match = result.r#match;
                verification.failure = result.reproducer.and_then(|test| test.result?.crash);
                let summary = format!(
                    "the input found only a similar crash, which proves nothing: {}",
                    result.difference
                );
                (Finding::FailsDifferently, StageOutcome::partial(summary))
            }
            Conclusion::Flaky => {
                let rate = self.tester.history.pooled_rate();
                let cause = format!(
                    "the {} is flaky: it fails in only {} of {} runs where the bug is. Make it fail more often, \
                     for example by repeating it in a loop",
                    self.noun(),
                    rate.failures,
                    rate.runs
                );
                (Finding::Flaky, StageOutcome::partial(cause))
            }
            Conclusion::Undecided => (Finding::Ambiguous, self.undecided()),
            Conclusion::Halted(halt) => self.halted(halt),
        };
        if matches!(finding, Finding::Ambiguous | Finding::Flaky) {
            verification.remaining = self.remaining();
        }
        Verification { finding: finding.into(), outcome: Some(outcome), ..verification }
    }

    fn blame_image(&self, commit: CommitId, doubt: &str) -> (Finding, StageOutcome) {
        let summary = format!(
            "in the build's image the {} fails from {} on, but {doubt}, so the culprit is not proved. Look also at \
             what changed in the image, such as its packages and generated files",
            self.noun(),
            commit.short()
        );
        (Finding::Ambiguous, self.with_log(commit, StageOutcome::partial(summary)))
    }

    fn noun(&self) -> &'static str {
        if self.tester.bug.test.is_some() && self.tester.inputs.is_empty() { "test" } else { "reproducer" }
    }

    fn follows_test(&self) -> bool {
        matches!(self.tester.expected, Some(Expected::OwnTraces(_) | Expected::OwnOutput(_)))
    }

    fn culprit(&self, commit: CommitId) -> (Suspect, StageOutcome) {
        let (noun, parents, own) = (self.noun(), self.parents(commit), self.tester.history.rate(commit));
        let passes =
            parents.iter().map(|parent| self.tester.history.rate(*parent).runs).min().unwrap_or_default();
        let fails = if self.follows_test() { "fails" } else { "fails as reported" };
        let parents = if parents.len() == 1 { "its parent" } else { "each of its parents" };
        let runs =
            format!("in {} of {} runs, and passes {passes} times at {parents}", own.failures, own.runs);
        let mut culprit = Suspect { verified: true, ..self.suspect(commit) };
        culprit.reasons.insert(0, format!("the {noun} {fails} at this commit {runs}"));
        let mut summary = format!("the {noun} {fails} at {} {runs}", commit.short());
        summary += &format!("; {} tried", commits(self.tester.history.commit_count()));
        if self.widenings > 0 {
            summary += &format!(", going back to {}", self.range.good_name);
        }
        if self.tester.inputs.len() > 1 {
            summary +=
                ". A later commit only changed what the first input does, so the proof went on with another";
        }
        if self.follows_test() && self.tester.bug.report.is_some() {
            summary += ". The test does not show the report's stack, so make sure that it tests this bug";
        }
        let message = |trace: Option<&Trace>| trace.and_then(|it| it.message.lines().next()).map(truncated);
        let at_culprit = self.tester.history.closest(commit).and_then(|judged_run| judged_run.trace.as_ref());
        let at_bad = self.tester.expected.iter().flat_map(Expected::traces).next();
        let (expected, location) = match self.tester.bug.report.filter(|_| !self.follows_test()) {
            Some(report) => (Some(report), "in the report"),
            None => (at_bad, "at the bad revision"),
        };
        if let Some((ours, theirs)) =
            message(at_culprit).zip(message(expected.filter(|it| !it.format.is_native())))
            && without_addresses(&ours) != without_addresses(&theirs)
        {
            summary +=
                &format!(". Its message differs: it is `{ours}` at that commit, and `{theirs}` {location}");
        }
        (culprit, self.with_log(commit, StageOutcome::succeeded(summary)))
    }

    fn older(&self, commit: CommitId, is_test_in_doubt: bool) -> StageOutcome {
        let range = &self.range;
        let location =
            if commit == range.good { "there too".to_owned() } else { format!("at {}", commit.short()) };
        let advice = if range.good_is_oldest {
            "the clone has no earlier commit"
        } else {
            "name an earlier good revision"
        };
        let older = format!("the bug is older than {}", range.good_name);
        let summary = if is_test_in_doubt {
            format!(
                "the test passes at no commit that was tried: either {older} ({advice}), or the test cannot work \
                 in the sandbox (see its log, and --read-only)"
            )
        } else if self.tester.bug.reproducer.as_ref().is_some_and(|it| it.result.may_misuse()) {
            format!(
                "the generated test fails {location}: either {older} ({advice}), or the test only misuses the code"
            )
        } else {
            format!("{older}: the {} fails {location}; {advice}", self.noun())
        };
        self.with_log(commit, StageOutcome::partial(summary))
    }

    fn not_at_bad(&self) -> (Finding, StageOutcome) {
        let bad = self.range.bad;
        let (noun, short, runs) = (self.noun(), bad.short(), self.tester.history.rate(bad).runs);
        let (status, reason) = self
            .tester
            .history
            .closest(bad)
            .map_or((RunStatus::Inconclusive, ""), |it| (it.status, &it.reason));
        let (finding, outcome) = match status {
            RunStatus::Pass if self.tester.inputs.is_empty() => {
                let summary = format!(
                    "the test passes at {short}, in all {runs} runs: either the bug is fixed there (name the \
                     revision that failed with --bad), or the test does not show it"
                );
                (Finding::PassesAtBad, StageOutcome::partial(summary))
            }
            RunStatus::Pass => {
                let summary =
                    format!("the failure does not repeat: at {short}, the {noun} passes in all {runs} runs");
                (Finding::NotRepeated, StageOutcome::partial(summary))
            }
            RunStatus::Failure(_) => {
                let summary = format!("at {short} the {noun} does not show the reported failure; {}", reason);
                (Finding::FailsDifferently, StageOutcome::failed(summary))
            }
            RunStatus::BrokenBuild => {
                (Finding::Unbuildable, StageOutcome::failed(format!("{short} cannot be built: {reason}")))
            }
            RunStatus::Inconclusive => {
                (Finding::Unspecified, StageOutcome::failed(format!("{short} cannot be tested: {reason}")))
            }
        };
        (finding, self.with_log(bad, outcome))
    }

    /// Describes an undecided proof, and names the untestable commit that is nearest to the first known failure.
    fn undecided(&self) -> StageOutcome {
        let remaining = self.bisection.remaining();
        let is_blocked =
            |commit: &CommitId| self.tester.history.observation(*commit, 1) == Some(Observation::Untestable);
        let newest_first = self.range.commits.iter().map(|commit| commit.id).chain([self.range.good]);
        let blocked = newest_first.filter(|commit| remaining.contains(commit)).find(is_blocked);
        match blocked.and_then(|commit| Some((commit, self.tester.history.closest(commit)?))) {
            Some((commit, judged_run)) => {
                let mut outcome = self.still_possible(&format!(
                    "the failure goes back to {}, but commits before it cannot be tested",
                    self.bisection.first_failure().short()
                ));
                outcome.summary += &format!(". At {}, {}", commit.short(), judged_run.reason);
                self.with_log(commit, outcome)
            }
            None => self.still_possible("the failure comes from a branch that had it before"),
        }
    }

    fn halted(&self, halt: Halt) -> (Finding, StageOutcome) {
        let cause = match halt {
            Halt::Refused(reason) => {
                let summary = format!("the {} cannot be run on earlier commits: {reason}", self.noun());
                return (Finding::Unspecified, StageOutcome::failed(summary));
            }
            Halt::OutOfTime => "ran out of time",
            Halt::Interrupted => "was interrupted",
            Halt::TooLong => "reached its limit on builds",
        };
        match self.tester.history.commit_count() {
            0 => (
                Finding::Unspecified,
                StageOutcome::failed(format!("the proof {cause} before any commit was tested")),
            ),
            _ => (Finding::Ambiguous, self.still_possible(&format!("the proof {cause}"))),
        }
    }

    fn still_possible(&self, cause: &str) -> StageOutcome {
        let remaining = self.bisection.remaining();
        let mut names: Vec<String> =
            remaining.iter().take(MAX_NAMED_IN_SUMMARY).map(CommitId::short).collect();
        names.extend(
            (remaining.len() > names.len()).then(|| format!("and {} more", remaining.len() - names.len())),
        );
        StageOutcome::partial(format!(
            "{cause}, so the culprit is not proved (still possible: {})",
            names.join(", ")
        ))
    }

    fn remaining(&self) -> Vec<String> {
        self.contested
            .into_iter()
            .chain(self.bisection.remaining())
            .take(MAX_LISTED)
            .map(|it| it.to_string())
            .collect()
    }

    fn with_log(&self, commit: CommitId, outcome: StageOutcome) -> StageOutcome {
        StageOutcome {
            detail: self.tester.history.closest(commit).map(|it| it.log.clone()).unwrap_or_default(),
            ..outcome
        }
    }

    /// Describes a commit as a suspect. The commit may be missing from the ranking, because an excluded commit can
    /// still be the culprit.
    fn suspect(&self, id: CommitId) -> Suspect {
        match self.ranking.suspects.iter().find(|suspect| suspect.commit.id == id) {
            Some(found) if found.is_supported => present::suspect(found),
            Some(found) => Suspect { reasons: Vec::new(), ..present::suspect(found) },
            None => {
                self.range.commits.iter().find(|it| it.id == id).map(present::unranked).unwrap_or_default()
            }
        }
    }
}
