//! A bisection with its trials, and its finding in words. Whoever holds it runs the trials.

use inquest_commitsearch_engine::{Bisection, CommitId, Observation, Range, Ranking, Step, Verdict};
use inquest_proto::v1::verification::Finding;
use inquest_proto::v1::verification_step::Result as StepResult;
use inquest_proto::v1::{
    CheckResult, JobFailure, StageOutcome, Suspect, Verification, VerificationStep, check_result,
    job_failure::Cause,
};

use crate::present::{self, clipped, commits};

const TEST: &str = "test";
const MAX_TRIALS: usize = 40;
/// How many remaining commits are listed, and how many of them the summary names.
const MAX_LISTED: usize = 50;
const MAX_NAMED_IN_SUMMARY: usize = 5;

pub struct Proof<'a> {
    range: &'a Range,
    ranking: &'a Ranking,
    /// What is run: "reproducer" or "test".
    noun: &'static str,
    bisection: Bisection,
    done: Vec<(CommitId, Trial)>,
}

/// What the reproducer or the test did at a commit.
pub struct Trial {
    pub observation: Observation,
    /// For people, where the observation needs explaining.
    pub reason: String,
    /// The end of the output.
    log: String,
}

impl Trial {
    pub fn new(observation: Observation, reason: &str) -> Trial {
        Trial { observation, reason: clipped(reason), log: String::new() }
    }

    /// The error is for a failure that no other commit would escape.
    pub fn of_failure(failure: JobFailure) -> Result<Trial, String> {
        match failure.cause() {
            Cause::Build | Cause::Input => {
                Ok(Trial { log: failure.log, ..Trial::new(Observation::Untestable, &failure.message) })
            }
            _ => Err(failure.message),
        }
    }
}

impl From<CheckResult> for Trial {
    fn from(checked: CheckResult) -> Trial {
        let (observation, reason) = match checked.outcome() {
            check_result::Outcome::Passed => (Observation::Passes, ""),
            check_result::Outcome::Failed => (Observation::Fails, &*checked.summary),
            _ => (Observation::Untestable, &*checked.summary),
        };
        Trial { log: checked.log.clone(), ..Trial::new(observation, reason) }
    }
}

impl<'a> Proof<'a> {
    pub fn new(range: &'a Range, ranking: &'a Ranking, noun: &'static str) -> Proof<'a> {
        Proof { range, ranking, noun, bisection: Bisection::new(range, ranking), done: Vec::new() }
    }

    /// The next commit to try, until there is nothing more to learn or too many were tried.
    pub fn next_commit(&self) -> Option<CommitId> {
        match self.bisection.step() {
            Step::Test(commit) if self.done.len() < MAX_TRIALS => Some(commit),
            _ => None,
        }
    }

    pub fn record(&mut self, commit: CommitId, trial: Trial) {
        self.bisection.record(commit, trial.observation);
        self.done.push((commit, trial));
    }

    /// What the trials show.
    pub fn finish(self) -> Verification {
        let verification = match self.bisection.step() {
            Step::Done(verdict) => self.conclude(verdict),
            Step::Test(_) => self.undecided(&format!("the search stopped after {MAX_TRIALS} builds")),
        };
        self.with_steps(verification)
    }

    pub(crate) fn out_of_time(self) -> Verification {
        let verification = match self.done.is_empty() {
            true => ended(StageOutcome::failed("ran out of time before any commit was tested")),
            false => self.undecided("the search ran out of time"),
        };
        self.with_steps(verification)
    }

    /// Ends it because no commit can be tried.
    pub fn give_up(self, reason: &str) -> Verification {
        let summary = format!("the {} cannot be run on earlier commits: {reason}", self.noun);
        self.with_steps(ended(StageOutcome::failed(summary)))
    }

    fn conclude(&self, verdict: Verdict) -> Verification {
        let Self { range, noun, .. } = self;
        let found = |finding: Finding, outcome| Verification { finding: finding.into(), ..ended(outcome) };
        let trial_at = |commit| self.done.iter().find(|(tried, _)| *tried == commit).map(|(_, trial)| trial);
        let with_log = |commit, outcome| StageOutcome {
            detail: trial_at(commit).map(|it| it.log.clone()).unwrap_or_default(),
            ..outcome
        };
        match verdict {
            Verdict::Verified(id) => {
                let parents =
                    range.commits.iter().find(|commit| commit.id == id).map_or(1, |c| c.parents.len());
                let proof = format!("and passes at its {}", if parents == 1 { "parent" } else { "parents" });
                let mut culprit = Suspect { verified: true, ..self.suspect(id) };
                culprit.reasons.insert(0, format!("the {noun} fails at this commit {proof}"));
                let summary =
                    format!("the {noun} fails at {} {proof}; {} tried", id.short(), commits(self.done.len()));
                Verification {
                    culprit: Some(culprit),
                    ..found(Finding::Culprit, with_log(id, StageOutcome::succeeded(summary)))
                }
            }
            Verdict::OlderThanGood(id) => {
                let place =
                    if id == range.good { "there too".to_owned() } else { format!("at {}", id.short()) };
                let advice = if range.good_is_oldest {
                    "the clone has no earlier commit"
                } else {
                    "name an earlier good revision"
                };
                let older = format!("the bug is older than {}", range.good_name);
                // A reproducer must show the same crash, but a test also fails when it lacks a library.
                let summary = match self.noun {
                    TEST if !self.done.iter().any(|(_, it)| it.observation == Observation::Passes) => {
                        format!(
                            "the test passes at no commit that was tried: either {older} ({advice}), or the test cannot \
                         work in the sandbox (see its log, and --read-only)"
                        )
                    }
                    _ => format!("{older}: the {noun} fails {place}; {advice}"),
                };
                found(Finding::OlderThanGood, with_log(id, StageOutcome::partial(summary)))
            }
            Verdict::NotRepeated => {
                let summary =
                    format!("the failure does not repeat: at {}, the {noun} passes", range.bad.short());
                found(Finding::NotRepeated, with_log(range.bad, StageOutcome::partial(summary)))
            }
            Verdict::BadUntestable => {
                let reason = trial_at(range.bad).map_or("", |trial| &trial.reason);
                ended(with_log(
                    range.bad,
                    StageOutcome::failed(format!("{} cannot be tested: {reason}", range.bad.short())),
                ))
            }
            Verdict::Undecided(_) => self.undecided("some commits cannot be tested"),
        }
    }

    /// A commit that was set aside can still be the culprit.
    fn suspect(&self, id: CommitId) -> Suspect {
        match self.ranking.suspects.iter().find(|suspect| suspect.commit.id == id) {
            Some(found) if found.is_supported => present::suspect(found),
            Some(found) => Suspect { reasons: Vec::new(), ..present::suspect(found) },
            None => self
                .range
                .commits
                .iter()
                .find(|commit| commit.id == id)
                .map(present::unranked)
                .unwrap_or_default(),
        }
    }

    fn undecided(&self, cause: &str) -> Verification {
        let remaining = self.bisection.remaining();
        let mut names: Vec<String> =
            remaining.iter().take(MAX_NAMED_IN_SUMMARY).map(CommitId::short).collect();
        names.extend(
            (remaining.len() > names.len())
                .then(|| format!("and {} more", remaining.len() - MAX_NAMED_IN_SUMMARY)),
        );
        let summary = format!("{cause}, so the culprit is not proved (still possible: {})", names.join(", "));
        Verification {
            finding: Finding::Ambiguous.into(),
            remaining: remaining.iter().take(MAX_LISTED).map(CommitId::to_string).collect(),
            ..ended(StageOutcome::partial(summary))
        }
    }

    fn with_steps(self, verification: Verification) -> Verification {
        let step = |(commit, trial): (CommitId, Trial)| {
            let result = match trial.observation {
                Observation::Fails => StepResult::Fails,
                Observation::Passes => StepResult::Passes,
                Observation::Untestable => StepResult::Skipped,
            };
            VerificationStep { sha: commit.to_string(), result: result.into(), reason: trial.reason }
        };
        Verification { steps: self.done.into_iter().map(step).collect(), ..verification }
    }
}

pub(crate) fn ended(outcome: StageOutcome) -> Verification {
    Verification { outcome: Some(outcome), ..Verification::default() }
}
