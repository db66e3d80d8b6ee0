//! Bisects an investigation's range with its reproducer, and puts the finding into words.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use inquest_commitsearch_engine::{Bisection, CommitId, Observation, Step, Verdict};
use inquest_platform::Task;
use inquest_proto::names::ProgramName;
use inquest_proto::v1::verification::Finding;
use inquest_proto::v1::verification_step::Result as StepResult;
use inquest_proto::v1::{
    Investigation, RankedElement, RunWork, StageOutcome, Suspect, Target, Verification, VerificationStep,
};
use tokio::time::Instant;
use tonic::{Code, Status};

use super::evidence::{self, Case};
use super::trial::{Halt, Trial, Trials};
use crate::present::{self, commits};
use crate::{Error, Service};

/// The limits of one verification.
const MAX_TRIALS: usize = 40;
const MAX_TIME: Duration = Duration::from_secs(3600);
/// The stage stops this long before the investigation's deadline, so that its finding still counts.
const DEADLINE_MARGIN: Duration = Duration::from_secs(10);
/// How often the stage starts again while the symex service cannot be reached: some minutes in all.
const MAX_ATTEMPTS: u32 = 60;
/// How many remaining commits, and how many of the culprit's lines, are listed.
const MAX_LISTED: usize = 50;
/// A line of the culprit that scores less than this share of its best one, such as a header, is not listed.
const MIN_LINE_SHARE: f64 = 0.1;
const MAX_NAMED_IN_SUMMARY: usize = 5;

/// An error means that the task should be tried again.
pub(super) async fn run(service: &Service, task: &Task<Investigation>) -> Result<Verification, Status> {
    let investigation = &task.input;
    let program = ProgramName::of(&investigation.name)?;
    let ranked = investigation.commit_ranking.clone().unwrap_or_default();
    let Some((target, work)) = reproducer(investigation) else {
        return Ok(ended(StageOutcome::skipped("no input reproduces the crash, so no commit is verified")));
    };
    if ranked.good.is_empty() {
        return Ok(ended(StageOutcome::skipped("there is no range of commits to verify")));
    }
    // The event holds only the first suspects, and bisection needs the weight of every commit.
    let mut case = match evidence::weigh(service, &program, investigation, &ranked.good).await {
        Ok(case) => case,
        Err(Error::Platform(error)) => return Err(error.into()),
        Err(error) => return Ok(ended(StageOutcome::failed(error.explain()))),
    };
    case.range.good_name = ranked.good_label;

    let deadline = deadline(investigation);
    let (repository, cancelled) = (case.repository.as_str(), &task.cancelled);
    let trials = Trials {
        service,
        program: &program,
        investigation,
        repository,
        bad: case.range.bad,
        target,
        work,
        deadline,
        cancelled,
    };
    let mut bisection = Bisection::new(&case.range, &case.ranking);
    let mut done: Vec<(CommitId, Trial)> = Vec::new();
    let verification = loop {
        let commit = match bisection.step() {
            Step::Done(verdict) => break conclude(service, &case, verdict, &done).await,
            Step::Test(commit) => commit,
        };
        if done.len() == MAX_TRIALS {
            break undecided(
                &bisection.remaining(),
                &format!("the search stopped after {MAX_TRIALS} builds"),
            );
        }
        let trial = if Instant::now() < deadline { trials.run(commit).await } else { Err(Halt::OutOfTime) };
        match trial {
            Ok(trial) => {
                bisection.record(commit, trial.observation);
                done.push((commit, trial));
            }
            Err(Halt::OutOfTime) if done.is_empty() => {
                break ended(StageOutcome::failed("ran out of time before any commit was tested"));
            }
            Err(Halt::OutOfTime) => break undecided(&bisection.remaining(), "the search ran out of time"),
            Err(Halt::Call(status)) if may_pass(&status) && task.attempt < MAX_ATTEMPTS => {
                return Err(status);
            }
            Err(Halt::Call(status)) => break cannot_run(status.message()),
            Err(Halt::Refused(reason)) => break cannot_run(&reason),
        }
    };
    Ok(Verification { steps: done.into_iter().map(step).collect(), ..verification })
}

/// How to build any commit, and the run that shows the bug.
fn reproducer(investigation: &Investigation) -> Option<(Target, RunWork)> {
    let reproduction = investigation.reproduction.clone()?;
    let test = reproduction.tests?.reproducer?;
    // The reproducer's own stack was taken the way that the old commits' stacks will be.
    let own_crash = test.result.and_then(|result| result.crash).filter(|crash| !crash.frames.is_empty());
    let work = RunWork {
        inputs: vec![test.input.unwrap_or_default()],
        expected: own_crash.or_else(|| investigation.trace.clone()),
        ignore_lines: true,
        ..RunWork::default()
    };
    Some((reproduction.target?, work))
}

/// A label that comes after the investigation's end starts a verification with its full time.
fn deadline(investigation: &Investigation) -> Instant {
    let end = investigation.deadline_time.and_then(inquest_proto::time::system_time);
    let left = end.map(|end| end.duration_since(SystemTime::now()).unwrap_or_default());
    let left = left.filter(|_| investigation.revision <= 1).map(|left| left.saturating_sub(DEADLINE_MARGIN));
    Instant::now() + left.unwrap_or(MAX_TIME).min(MAX_TIME)
}

fn may_pass(status: &Status) -> bool {
    // A connection that breaks under a call shows as one of the last three.
    matches!(
        status.code(),
        Code::Unavailable | Code::ResourceExhausted | Code::Unknown | Code::Cancelled | Code::Internal
    )
}

async fn conclude(
    service: &Service,
    case: &Case,
    verdict: Verdict,
    done: &[(CommitId, Trial)],
) -> Verification {
    let range = &case.range;
    let found = |finding: Finding, outcome| Verification { finding: finding.into(), ..ended(outcome) };
    match verdict {
        Verdict::Verified(id) => {
            let parents = range.commits.iter().find(|commit| commit.id == id).map_or(1, |c| c.parents.len());
            let proof = format!("and passes at its {}", if parents == 1 { "parent" } else { "parents" });
            let mut culprit = suspect(case, id);
            culprit.verified = true;
            culprit.reasons.insert(0, format!("the reproducer fails at this commit {proof}"));
            let summary =
                format!("the reproducer fails at {} {proof}; {} tried", id.short(), commits(done.len()));
            Verification {
                culprit: Some(culprit),
                culprit_lines: culprit_lines(service, case, id).await,
                ..found(Finding::Culprit, StageOutcome::succeeded(summary))
            }
        }
        Verdict::OlderThanGood(id) => {
            let place = if id == range.good { "there too".to_owned() } else { format!("at {}", id.short()) };
            let advice = if range.good_is_oldest {
                "the clone has no earlier commit"
            } else {
                "name an earlier good revision"
            };
            let summary =
                format!("the bug is older than {}: the reproducer fails {place}; {advice}", range.good_name);
            found(Finding::OlderThanGood, StageOutcome::partial(summary))
        }
        Verdict::NotRepeated => {
            let summary = format!(
                "the crash does not repeat: run again at {}, the reproducer passes",
                range.bad.short()
            );
            found(Finding::NotRepeated, StageOutcome::partial(summary))
        }
        Verdict::BadUntestable => {
            let (reason, log) = done.first().map_or(("", ""), |(_, trial)| (&trial.reason, &trial.log));
            let outcome = StageOutcome::failed(format!("{} cannot be tested: {reason}", range.bad.short()));
            ended(StageOutcome { detail: log.to_owned(), ..outcome })
        }
        Verdict::Undecided(remaining) => undecided(&remaining, "some commits cannot be tested"),
    }
}

/// A commit that was set aside can still be the culprit.
fn suspect(case: &Case, id: CommitId) -> Suspect {
    let ranked = case.ranking.suspects.iter().find(|suspect| suspect.commit.id == id).map(present::suspect);
    let unranked = || case.range.commits.iter().find(|commit| commit.id == id).map(present::unranked);
    let mut suspect = ranked.or_else(unranked).unwrap_or_default();
    if suspect.score == 0.0 {
        suspect.reasons.clear();
    }
    suspect
}

/// The suspicious lines that go back to the culprit, in their order.
async fn culprit_lines(service: &Service, case: &Case, culprit: CommitId) -> Vec<RankedElement> {
    let range = case.range.clone();
    let read = service
        .repositories
        .read(&case.repository, move |repository| Ok(repository.lines_changed_by(&range, culprit)?));
    let changed = read.await.unwrap_or_else(|error| {
        tracing::warn!(error = error.explain(), "the culprit's lines are unknown");
        Vec::new()
    });
    let changed: HashMap<_, _> =
        changed.iter().map(|line| ((line.file.as_str(), line.line), line.beside_removal)).collect();
    let explain = |line: &RankedElement| {
        let beside_removal = *changed.get(&(line.file.as_str(), line.line))?;
        let deed = if beside_removal { "removed code next to" } else { "wrote" };
        let mut line = line.clone();
        line.reasons.insert(0, format!("the culprit, {}, {deed} this line", culprit.short()));
        Some(line)
    };
    let mut lines: Vec<RankedElement> = case.lines.iter().filter_map(explain).take(MAX_LISTED).collect();
    let least = lines.first().map_or(0.0, |first| first.score * MIN_LINE_SHARE);
    lines.retain(|line| line.score >= least);
    lines
}

fn undecided(remaining: &[CommitId], cause: &str) -> Verification {
    let mut names: Vec<String> = remaining.iter().take(MAX_NAMED_IN_SUMMARY).map(CommitId::short).collect();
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

fn cannot_run(reason: &str) -> Verification {
    ended(StageOutcome::failed(format!("the reproducer cannot be run on earlier commits: {reason}")))
}

pub(super) fn ended(outcome: StageOutcome) -> Verification {
    Verification { outcome: Some(outcome), ..Verification::default() }
}

fn step((commit, trial): (CommitId, Trial)) -> VerificationStep {
    let result = match trial.observation {
        Observation::Fails => StepResult::Fails,
        Observation::Passes => StepResult::Passes,
        Observation::Untestable => StepResult::Skipped,
    };
    VerificationStep { sha: commit.to_string(), result: result.into(), reason: trial.reason }
}
