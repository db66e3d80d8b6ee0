//! The test generation stage: it hears `investigation.opened` and answers with `tests.generated`.

use futures_util::TryStreamExt;
use inquest_platform::{Connection, Platform, Result, Task, TaskQueue, Txn};
use inquest_proto::events::ResourceKind;
use inquest_proto::internal::v1::{CreateBaselineRequest, snapshot_service_client::SnapshotServiceClient};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{
    Blob, GenerateWork, Investigation, Job, Match, Reproduction, Sanitizer, StageOutcome, Target,
    TestsGenerated, event::Data, job, target::Program,
};
use inquest_runtimes::scripting_for;
use inquest_stacktrace::{Corruption, FaultKind};
use tonic::{Code, Status};

use crate::jobs::{JobId, Jobs};

const QUEUE: TaskQueue<Investigation> =
    TaskQueue::new("stage-queue").on_giving_up(|txn, investigation, reason| {
        announce(
            txn,
            &investigation,
            without_job(StageOutcome::failed(format!("no tests were generated: {reason}"))),
        )
    });
/// These only wait for their jobs.
const WORKERS: usize = 64;

pub(crate) fn start(platform: &Platform, jobs: &Jobs) {
    let shared = jobs.clone();
    platform
        .consume_events_except(&jobs.store, ResourceKind::Bucket, move |txn, data| hear(&shared, txn, data));
    let (shared, connection) = (jobs.clone(), platform.connection());
    platform.run_tasks(&jobs.store, &QUEUE, WORKERS, move |task| {
        generate(shared.clone(), connection.clone(), task)
    });
}

fn hear(jobs: &Jobs, txn: &mut Txn, data: Data) -> Result<()> {
    let Some(investigation) = data.investigation() else { return Ok(()) };
    match data {
        Data::InvestigationOpened(_) => match plan(investigation) {
            Ok(_) => {
                let id = job_id(investigation)?;
                QUEUE.enqueue(txn, &id.program, &id.id, investigation)
            }
            Err(reason) => announce(txn, investigation, without_job(StageOutcome::skipped(reason))),
        },
        // It was cancelled or has passed its deadline, and nobody waits for its tests.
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

/// The job that reproduces the investigation's crash, or why there can be none.
fn plan(investigation: &Investigation) -> Result<Job, String> {
    let trace = investigation.trace.as_ref().filter(|trace| !trace.frames.is_empty());
    let trace = trace.ok_or("the report has no stack to aim at")?;
    let options = investigation.options.clone().unwrap_or_default();
    let parsed = inquest_stacktrace::Trace::from(trace);
    match scripting_for(trace) {
        None if parsed.format.is_native() => {}
        None => {
            return Err(format!(
                "tests are generated for C, C++, Go, the JVM, Node, Python and Rust, and this is a {} trace",
                trace.format
            ));
        }
        Some(_) if options.test.is_some() => {
            return Err("your own test takes the place of a generated one".into());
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

/// Has the build's source snapshot made again if it has expired, and keeps it for the time of the job.
async fn keep_snapshot(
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

/// The source of the revision without the bug, for the search for an exception. The search can do without it, and the
/// proof will say why that revision cannot be had.
async fn baseline(connection: Connection, investigation: &Investigation) -> Option<Blob> {
    scripting_for(investigation.trace.as_ref()?)?;
    let good = investigation.options.as_ref().map(|options| options.good.clone()).unwrap_or_default();
    let request = CreateBaselineRequest { name: investigation.build.as_ref()?.name.clone(), good };
    let answer = SnapshotServiceClient::new(connection).create_baseline(request).await;
    answer
        .inspect_err(|status| tracing::info!(%status, "a search has no baseline"))
        .ok()?
        .into_inner()
        .snapshot
}

async fn generate(jobs: Jobs, connection: Connection, mut task: Task<Investigation>) -> Result<(), Status> {
    let id = job_id(&task.input)?;
    let kept = keep_snapshot(&jobs, connection.clone(), &id, &mut task.input).await;
    let created = match kept.and_then(|()| plan(&task.input).map_err(Status::invalid_argument)) {
        Ok(mut job) => {
            job.target.get_or_insert_default().baseline = baseline(connection, &task.input).await;
            jobs.create(&id, job).await
        }
        Err(status) => Err(status),
    };
    let reproduction = match created {
        Ok(()) => {
            let last = jobs.watch(id.clone()).try_fold(Job::default(), |_, job| async { Ok(job) });
            match task.stop.run_until_cancelled(last).await {
                Some(job) => conclude(job?),
                // The investigation may have finished just before its job was made.
                None if task.cancelled.is_cancelled() => return Ok(jobs.cancel(&id).await?),
                None => return Ok(()),
            }
        }
        Err(status) if status.code() == Code::Unavailable => return Err(status),
        Err(refusal) => without_job(StageOutcome::failed(refusal.message())),
    };
    let mut txn = jobs.store.begin().await;
    if task.finish(&mut txn)? {
        announce(&mut txn, &task.input, reproduction)?;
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

fn announce(txn: &mut Txn, investigation: &Investigation, reproduction: Reproduction) -> Result<()> {
    let investigation = Investigation { reproduction: Some(reproduction), ..investigation.clone() };
    txn.emit(Data::TestsGenerated(TestsGenerated { investigation: Some(investigation) }))
}
