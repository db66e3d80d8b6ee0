//! The test generation stage. It consumes `investigation.opened` and publishes `tests.generated`.

use std::sync::Arc;

use futures_util::TryStreamExt;
use inquest_platform::{Connection, Platform, Result, Task, TaskQueue, Txn};
use inquest_proto::events::ResourceKind;
use inquest_proto::internal::v1::{CreateBaselineRequest, snapshot_service_client::SnapshotServiceClient};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::commit_search_service_client::CommitSearchServiceClient;
use inquest_proto::v1::{
    Blob, GenerateWork, GetBuildRequest, GetProgramRequest, Investigation, Job, Match, Reproduction,
    Sanitizer, StageOutcome, Target, TestsGenerated, event::Data, job, target::Program,
};
use inquest_runtimes::test_language_for;
use inquest_stacktrace::{Corruption, FaultKind};
use tokio::sync::Semaphore;
use tonic::{Code, Status};

use crate::jobs::{JobId, Jobs, MAX_WAITING_JOBS};
use crate::workers::Workers;

const QUEUE: TaskQueue<Investigation> =
    TaskQueue::new("stage-queue").on_giving_up(|txn, investigation, reason| {
        publish_result(
            txn,
            &investigation,
            without_job(StageOutcome::failed(format!("no tests were generated: {reason}"))),
        )
    });
/// The number of concurrent stage tasks, which mostly wait for their jobs. It is large enough that one project's
/// backlog does not block another project, and too small to fill a program's job queue.
const WORKERS: usize = MAX_WAITING_JOBS - 16;
/// The number of stage tasks that may request snapshots from commitsearch at once.
const PREPARING: usize = 8;

#[derive(Clone)]
struct Stage {
    jobs: Jobs,
    connection: Connection,
    uses_images: bool,
    preparing: Arc<Semaphore>,
}

pub(crate) fn start(platform: &Platform, jobs: &Jobs, workers: &Arc<dyn Workers>) {
    let stage = Stage {
        jobs: jobs.clone(),
        connection: platform.connection(),
        uses_images: workers.uses_images(),
        preparing: Arc::new(Semaphore::new(PREPARING)),
    };
    let (shared, workers) = (jobs.clone(), workers.clone());
    platform.consume_events_except(&jobs.store, ResourceKind::Bucket, move |txn, data| {
        if let Data::InvestigationFinished(_) = data {
            workers.release(data.resource());
        }
        handle_event(&shared, txn, data)
    });
    platform.run_tasks(&jobs.store, &QUEUE, WORKERS, move |task| generate(stage.clone(), task));
}

fn handle_event(jobs: &Jobs, txn: &mut Txn, data: Data) -> Result<()> {
    let Some(investigation) = data.investigation() else { return Ok(()) };
    match data {
        Data::InvestigationOpened(_) => match plan(investigation) {
            Ok(_) => {
                let id = job_id(investigation)?;
                QUEUE.enqueue(txn, &id.program, &id.id, investigation)
            }
            Err(reason) => publish_result(txn, investigation, without_job(StageOutcome::skipped(reason))),
        },
        // The investigation was cancelled or passed its deadline, so its tests are no longer needed.
        Data::InvestigationFinished(_) => {
            let id = job_id(investigation)?;
            QUEUE.cancel(txn, &id.program, &id.id);
            jobs.cancel_in(txn, &id)
        }
        _ => Ok(()),
    }
}

fn job_id(investigation: &Investigation) -> Result<JobId> {
    let (program, id) = ProgramName::parse_child(&investigation.name, "investigations")?;
    Ok(JobId { program, id })
}

/// Returns the job that reproduces the investigation's crash, or the reason to skip the stage.
fn plan(investigation: &Investigation) -> Result<Job, String> {
    let trace = investigation.trace.as_ref().filter(|trace| !trace.frames.is_empty());
    let trace = trace.ok_or("the report has no stack to reproduce")?;
    let options = investigation.options.clone().unwrap_or_default();
    let parsed = inquest_stacktrace::Trace::from(trace);
    match test_language_for(trace) {
        None if parsed.format.is_native() => {}
        None => {
            return Err(format!(
                "tests are generated for C, C++, Go, the JVM, Node, Python and Rust, and this is a {} trace",
                trace.format
            ));
        }
        Some(_) if options.test.is_some() => {
            return Err("your own test is used instead of a generated one".into());
        }
        Some(_)
            if !matches!(
                parsed.fault(),
                FaultKind::Exception(_) | FaultKind::Panic(_) | FaultKind::StackOverflow
            ) =>
        {
            return Err(
                "in this language, tests are generated for exceptions and panics, and this report shows none"
                    .into(),
            );
        }
        Some(_) => {}
    }
    let build = investigation.build.as_ref().ok_or("no build is registered, so no tests were generated")?;
    let snapshot =
        build.snapshot.clone().ok_or("the source is too large for a snapshot, so no tests were generated")?;
    let is_checked = parsed.corruption() == Corruption::Named;
    let sanitizer = if is_checked { Sanitizer::Address } else { Sanitizer::Unspecified };
    Ok(Job {
        investigation: investigation.name.clone(),
        target: Some(Target {
            program: Some(Program::Snapshot(snapshot)),
            manifest: Some(build.manifest.clone().unwrap_or_default()),
            sanitizer: sanitizer.into(),
            report: Some(trace.clone().abridged()),
            ..Target::default()
        }),
        work: Some(job::Work::Generate(GenerateWork {
            budget: options.budget,
            reproduce: Some(trace.clone()),
            attachments: options.inputs,
            random_seed: options.random_seed,
            version: build.version.clone(),
            ..GenerateWork::default()
        })),
        ..Job::default()
    })
}

/// Extends the lifetime of the build's snapshot to the investigation's deadline, and recreates the snapshot if it has
/// expired.
async fn renew_snapshot(
    jobs: &Jobs,
    connection: Connection,
    id: &JobId,
    investigation: &mut Investigation,
) -> Result<(), Status> {
    let Some(build) = &mut investigation.build else { return Ok(()) };
    let Some(blob) = &build.snapshot else { return Ok(()) };
    let deadline = investigation.deadline_time.and_then(inquest_proto::time::system_time);
    let lifetime =
        deadline.and_then(|time| time.duration_since(std::time::SystemTime::now()).ok()).unwrap_or_default();
    if let Err(inquest_platform::Error::BlobMissing(_)) =
        jobs.blobs.extend(id.program.project(), blob, lifetime).await
    {
        build.snapshot = Some(inquest_proto::internal::restore_snapshot(connection, build).await?);
    }
    Ok(())
}

/// Requests a snapshot of the good revision, for a search for an exception. Errors are only logged: the search can run
/// without it, and verification will explain why that revision is unavailable.
async fn baseline(connection: Connection, investigation: &Investigation) -> Option<Blob> {
    test_language_for(investigation.trace.as_ref()?)?;
    let good = investigation.options.as_ref().map(|options| options.good.clone()).unwrap_or_default();
    let request = CreateBaselineRequest { name: investigation.build.as_ref()?.name.clone(), good };
    let answer = SnapshotServiceClient::new(connection).create_baseline(request).await;
    answer
        .inspect_err(|status| tracing::info!(%status, "a search has no baseline"))
        .ok()?
        .into_inner()
        .snapshot
}

/// Sets the target's image from the current program and build. The images may have changed since the investigation
/// copied its build.
async fn in_image(
    connection: Connection,
    id: &JobId,
    investigation: &Investigation,
    target: Target,
) -> Result<Target, Status> {
    let (mut service, own) =
        (CommitSearchServiceClient::new(connection), investigation.build.clone().unwrap_or_default());
    let program = service.get_program(GetProgramRequest { name: id.program.to_string() }).await?;
    let image = service.get_build(GetBuildRequest { name: own.name.clone() }).await?.into_inner().image;
    Ok(target.in_image_of(program.get_ref(), &inquest_proto::v1::Build { image, ..own }))
}

async fn create_job(stage: &Stage, id: &JobId, investigation: &mut Investigation) -> Result<(), Status> {
    let Stage { jobs, connection, uses_images, preparing } = stage;
    let _turn = preparing.acquire().await;
    renew_snapshot(jobs, connection.clone(), id, investigation).await?;
    let mut job = plan(investigation).map_err(Status::invalid_argument)?;
    let mut target = job.target.take().unwrap_or_default();
    if *uses_images {
        target = in_image(connection.clone(), id, investigation, target).await?;
    }
    target.baseline = baseline(connection.clone(), investigation).await;
    jobs.create(id, Job { target: Some(target), ..job }).await
}

async fn generate(stage: Stage, mut task: Task<Investigation>) -> Result<(), Status> {
    let (id, jobs) = (job_id(&task.input)?, &stage.jobs);
    let created = create_job(&stage, &id, &mut task.input).await;
    let reproduction = match created {
        Ok(()) => {
            let last = jobs.watch(id.clone()).try_fold(Job::default(), |_, job| async { Ok(job) });
            match task.stop.run_until_cancelled(last).await {
                Some(job) => conclude(job?),
                // The investigation may have finished just before its job was created.
                None if task.cancelled.is_cancelled() => return Ok(jobs.cancel(&id).await?),
                None => return Ok(()),
            }
        }
        Err(status) if status.code() == Code::Unavailable => return Err(status),
        Err(refusal) => without_job(StageOutcome::failed(refusal.message())),
    };
    let mut txn = jobs.store.begin().await;
    if task.finish(&mut txn)? {
        publish_result(&mut txn, &task.input, reproduction)?;
    }
    Ok(txn.commit().await?)
}

fn conclude(job: Job) -> Reproduction {
    let is_cancelled = job.state() == job::State::Cancelled;
    let (outcome, tests) = match job.result {
        Some(job::Result::Generated(tests)) if !is_cancelled || tests.reproducer.is_some() => {
            let outcome = match (&tests.reproducer, tests.passing_count) {
                (None, _) => StageOutcome::failed(&tests.summary),
                (Some(_), 0) => StageOutcome::partial(&tests.summary),
                (Some(_), _) if tests.r#match() != Match::Same => StageOutcome::partial(&tests.summary),
                (Some(_), _) => StageOutcome::succeeded(&tests.summary),
            };
            (outcome, Some(tests))
        }
        Some(job::Result::Failure(failure)) => {
            (StageOutcome { detail: failure.log, ..StageOutcome::failed(failure.message) }, None)
        }
        _ => (StageOutcome::failed("the job that generates tests was cancelled"), None),
    };
    let target = job.target.map(|target| target.for_tests(tests.as_ref()));
    Reproduction { outcome: Some(outcome), job: job.name, target, tests }
}

fn without_job(outcome: StageOutcome) -> Reproduction {
    Reproduction { outcome: Some(outcome), ..Reproduction::default() }
}

fn publish_result(txn: &mut Txn, investigation: &Investigation, reproduction: Reproduction) -> Result<()> {
    let investigation = Investigation { reproduction: Some(reproduction), ..investigation.clone() };
    txn.emit(Data::TestsGenerated(TestsGenerated { investigation: Some(investigation) }))
}
