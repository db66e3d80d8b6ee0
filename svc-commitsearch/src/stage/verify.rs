//! Bisects an investigation's range with its reproducer, or with the user's test.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use inquest_commitsearch_engine::{CommitId, Range, Repository};
use inquest_platform::{CancellationToken, Task, blocking};
use inquest_proto::names::{ProgramName, Programs};
use inquest_proto::time;
use inquest_proto::v1::{
    Build, Investigation, Program, RankedElement, StageOutcome, TestInput, TestSuite, Verification,
};
use inquest_stacktrace::Trace;
use prost::Message;
use tokio::time::Instant;
use tonic::{Code, Status};

use super::evidence;
use super::jobs::SymexJobs;
use crate::catalog::{self, BuildRecord, ProgramRecord};
use crate::proof::{Case, ImageChoice, Reproducer, ended, prove};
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
/// The failing variants go into one job, whose work has at most 1 MiB.
const MAX_VARIANTS: (usize, usize) = (90, 256 << 10);
/// The files of so many of the most suspicious lines count as the code that the failure runs.
const COVERED_LINES: usize = 50;

/// An error means that the task should be tried again.
pub(super) async fn run(service: &Service, task: &Task<Investigation>) -> Result<Verification, Status> {
    let investigation = &task.input;
    let program = ProgramName::of(&investigation.name)?;
    let options = investigation.options.clone().unwrap_or_default();
    let reproducer = reproducer(service, &program, investigation).await?;
    if options.test.is_none() && reproducer.is_none() {
        let summary =
            "no input reproduces the crash, so no commit is verified; --test proves one with your own test";
        return Ok(ended(StageOutcome::skipped(summary)));
    }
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
    // The proof blocks, so it has to be told when this task is dropped.
    let stopped = CancellationToken::new();
    let _stop_with_task = stopped.clone().drop_guard();
    let mut jobs = SymexJobs {
        registration: registration(service, &program, investigation)?,
        builds: catalog::builds(&service.store, &Programs::One(program.clone()))?,
        image: ImageChoice::Reported,
        unasked: HashMap::new(),
        runtime: tokio::runtime::Handle::current(),
        service: service.clone(),
        program,
        investigation: investigation.name.clone(),
        revision: investigation.revision,
        deadline: deadline(investigation),
        cancelled: task.cancelled.clone(),
        stopped,
        failed_call: None,
    };
    let report = investigation.trace.as_ref().map(Trace::from).filter(|trace| !trace.frames.is_empty());
    let manifest = investigation.build.as_ref().and_then(|build| build.manifest.clone());
    let covered = lines.iter().take(COVERED_LINES).filter(|line| line.failing_count > 0);
    let covered_files = covered.map(|line| line.file.clone()).collect();
    let (verification, failed_call) = blocking(move || {
        let repository = match jobs.service.repositories.open(&found.address) {
            Ok(repository) => repository,
            Err(error) => return (ended(StageOutcome::failed(error.explain())), None),
        };
        let case = Case {
            repository: &repository,
            range: found.range,
            ranking: found.ranking,
            may_widen: options.good.trim().is_empty(),
            symptom: "",
            report: report.as_ref(),
            manifest,
            test: options.test,
            reproducer,
            covered_files,
        };
        let (mut verification, range) = prove(case, &mut jobs);
        if jobs.failed_call.is_none() {
            jobs.cancel_unasked();
        }
        if let Some(culprit) = verification.culprit.as_ref().and_then(|it| CommitId::from_hex(&it.sha)) {
            verification.culprit_lines = culprit_lines(&repository, &range, &lines, culprit);
        }
        (verification, jobs.failed_call)
    })
    .await;
    match failed_call {
        Some(status) if is_retryable(&status) && task.attempt < MAX_ATTEMPTS => Err(status),
        _ => Ok(verification),
    }
}

/// The program and the build as they are now, since their images may have been corrected.
fn registration(
    service: &Service,
    program: &ProgramName,
    investigation: &Investigation,
) -> Result<(Program, Build), Status> {
    let version = investigation.build.as_ref().map_or("", |build| &build.version);
    let build = service.store.get::<BuildRecord>(&catalog::build_key(program, version))?;
    let program = service.store.get::<ProgramRecord>(&catalog::program_key(program))?;
    Ok((program.unwrap_or_default().program, build.unwrap_or_default().build))
}

/// What test generation has found, if it found a crash.
async fn reproducer(
    service: &Service,
    program: &ProgramName,
    investigation: &Investigation,
) -> Result<Option<Reproducer>, Status> {
    let reproduction = investigation.reproduction.clone().unwrap_or_default();
    let Some((target, result)) =
        reproduction.target.zip(reproduction.tests.filter(|it| it.reproducer.is_some()))
    else {
        return Ok(None);
    };
    let suite = match &result.suite {
        Some(suite) => service.platform.blobs().get_message::<TestSuite>(program.project(), suite).await,
        None => Ok(TestSuite::default()),
    };
    // A challenge can do without a suite that has expired, since it also searches.
    let suite = suite
        .map_err(Status::from)
        .or_else(|it| if is_retryable(&it) { Err(it) } else { Ok(TestSuite::default()) })?;
    let failing =
        suite.tests.into_iter().filter(|test| test.result.as_ref().is_some_and(|it| it.crash.is_some()));
    // The input before shrinking is the last, and matters most.
    let mut room = MAX_VARIANTS.1;
    let fits = |input: &TestInput| room.checked_sub(input.encoded_len()).map(|left| room = left).is_some();
    let variants = failing.rev().filter_map(|test| test.input).filter(fits).take(MAX_VARIANTS.0).collect();
    let options = investigation.options.clone().unwrap_or_default();
    let budget = options.budget.and_then(time::duration).unwrap_or_default();
    Ok(Some(Reproducer {
        target,
        result,
        variants,
        attachments: options.inputs,
        budget,
        random_seed: options.random_seed,
    }))
}

/// A label that comes after the investigation's end starts a verification with its full time.
fn deadline(investigation: &Investigation) -> Instant {
    let end = investigation.deadline_time.and_then(time::system_time);
    let left = end.map(|end| end.duration_since(SystemTime::now()).unwrap_or_default());
    let left = left.filter(|_| investigation.revision <= 1).map(|left| left.saturating_sub(DEADLINE_MARGIN));
    Instant::now() + left.unwrap_or(MAX_TIME).min(MAX_TIME)
}

fn is_retryable(status: &Status) -> bool {
    // A connection that breaks under a call shows as one of the last three.
    matches!(
        status.code(),
        Code::Unavailable | Code::ResourceExhausted | Code::Unknown | Code::Cancelled | Code::Internal
    )
}

/// The suspicious lines that go back to the culprit, in their order.
fn culprit_lines(
    repository: &Repository,
    range: &Range,
    lines: &[RankedElement],
    culprit: CommitId,
) -> Vec<RankedElement> {
    let changed = repository.lines_changed_by(range, culprit).unwrap_or_else(|error| {
        tracing::warn!(%error, "the culprit's lines are unknown");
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
