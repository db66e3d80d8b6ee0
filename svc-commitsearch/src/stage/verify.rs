//! Bisects an investigation's range with its reproducer, or with the user's test.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use inquest_commitsearch_engine::CommitId;
use inquest_platform::Task;
use inquest_proto::names::ProgramName;
use inquest_proto::v1::job::Work;
use inquest_proto::v1::{Investigation, RankedElement, RunWork, StageOutcome, Target, Verification};
use tokio::time::Instant;
use tonic::{Code, Status};

use super::evidence;
use super::trial::{Halt, Trials};
use crate::proof::{Proof, ended};
use crate::search::Found;
use crate::{Error, Service};

const MAX_TIME: Duration = Duration::from_secs(3600);
/// The stage stops this long before the investigation's deadline, so that its finding still counts.
const DEADLINE_MARGIN: Duration = Duration::from_secs(10);
/// How often the stage starts again while the symex service cannot be reached: some minutes in all.
const MAX_ATTEMPTS: u32 = 60;
/// How many of the culprit's lines are listed.
const MAX_LISTED: usize = 50;
/// A line of the culprit that scores less than this share of its best one, such as a header, is not listed.
const MIN_LINE_SHARE: f64 = 0.1;

/// An error means that the task should be tried again.
pub(super) async fn run(service: &Service, task: &Task<Investigation>) -> Result<Verification, Status> {
    let investigation = &task.input;
    let program = ProgramName::of(&investigation.name)?;
    let Some((target, work)) = own_test(investigation).or_else(|| reproducer(investigation)) else {
        return Ok(ended(StageOutcome::skipped("no input reproduces the crash, so no commit is verified")));
    };
    if investigation
        .commit_ranking
        .as_ref()
        .is_none_or(|ranked| ranked.good.is_empty() || ranked.good == ranked.bad)
    {
        return Ok(ended(StageOutcome::skipped("there is no range of commits to verify")));
    }
    // The event holds only the first suspects, and bisection needs the weight of every commit.
    let (found, lines) = match evidence::weigh(service, &program, investigation).await {
        Ok(weighed) => weighed,
        Err(Error::Platform(error)) => return Err(error.into()),
        Err(error) => return Ok(ended(StageOutcome::failed(error.explain()))),
    };
    let noun = if matches!(work, Work::Check(_)) { "test" } else { "reproducer" };
    let (deadline, cancelled) = (deadline(investigation), &task.cancelled);
    let (repository, bad) = (&found.address, found.range.bad);
    let trials = Trials {
        service,
        program: &program,
        investigation,
        repository,
        bad,
        target,
        work,
        deadline,
        cancelled,
    };
    let mut proof = Proof::new(&found.range, &found.ranking, noun);
    while let Some(commit) = proof.next_commit() {
        match if Instant::now() < deadline { trials.run(commit).await } else { Err(Halt::OutOfTime) } {
            Ok(trial) => proof.record(commit, trial),
            Err(Halt::OutOfTime) => return Ok(proof.out_of_time()),
            Err(Halt::Call(status)) if may_pass(&status) && task.attempt < MAX_ATTEMPTS => {
                return Err(status);
            }
            Err(Halt::Call(status)) => return Ok(proof.give_up(status.message())),
            Err(Halt::Refused(reason)) => return Ok(proof.give_up(&reason)),
        }
    }
    let mut verification = proof.finish();
    if let Some(culprit) = verification.culprit.as_ref().and_then(|culprit| CommitId::from_hex(&culprit.sha))
    {
        verification.culprit_lines = culprit_lines(service, &found, &lines, culprit).await;
    }
    Ok(verification)
}

fn own_test(investigation: &Investigation) -> Option<(Target, Work)> {
    let mut test = investigation.options.as_ref()?.test.clone()?;
    if let Some(manifest) = investigation.build.as_ref()?.manifest.as_ref().filter(|_| test.build.is_empty())
    {
        test.build.clone_from(&manifest.build);
    }
    Some((Target::default(), Work::Check(test)))
}

/// How to build any commit, and the run that shows the bug.
fn reproducer(investigation: &Investigation) -> Option<(Target, Work)> {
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
    Some((reproduction.target?, Work::Run(work)))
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

/// The suspicious lines that go back to the culprit, in their order.
async fn culprit_lines(
    service: &Service,
    found: &Found,
    lines: &[RankedElement],
    culprit: CommitId,
) -> Vec<RankedElement> {
    let range = found.range.clone();
    let read = service
        .repositories
        .read(&found.address, move |repository| Ok(repository.lines_changed_by(&range, culprit)?));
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
    let mut lines: Vec<RankedElement> = lines.iter().filter_map(explain).take(MAX_LISTED).collect();
    let least = lines.first().map_or(0.0, |first| first.score * MIN_LINE_SHARE);
    lines.retain(|line| line.score >= least);
    lines
}
