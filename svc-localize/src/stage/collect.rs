//! Asks the symex service to run an investigation's tests with line coverage, and stores the spectra. If there are no
//! such tests, it uses the spectra that were uploaded for the build.

use std::sync::Arc;
use std::time::Duration;

use inquest_localize_engine::SpectraError;
use inquest_platform::{Task, Txn};
use inquest_proto::internal::run_job;
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{
    CreateJobRequest, GenerateResult, Investigation, Job, Match, RunWork, SpectraCollected,
    SpectraCollection, SpectraSet, StageOutcome, Target, event::Data, job, target,
};
use tonic::Status;

use super::rank::RANKINGS;
use super::task::{identify, should_retry};
use crate::error::Error;
use crate::records::{SPECTRA_SETS, key};
use crate::service::Localize;
use crate::spectra_sets::build_matrix;

/// The timeout is long because the job may be queued behind others before it runs all tests.
const JOB_TIMEOUT: Duration = Duration::from_secs(3600);

pub(super) async fn run(service: Arc<Localize>, task: Task<Investigation>) -> Result<(), Status> {
    let (program, id) = identify(&task.input)?;
    let collection = match collect(&service, &task, &program, &id).await {
        Ok(collection) => collection,
        Err(status) if should_retry(&task, &status) => return Err(status),
        Err(status) => not_run(status.message(), String::new()),
    };
    let collection = match task.input.build.as_ref().filter(|build| !build.name.is_empty()) {
        Some(build) if collection.spectra_set.as_ref().is_none_or(|set| set.failing_count == 0) => {
            service.uploaded_for(&program, &build.name)?.map_or(collection, of_upload)
        }
        _ => collection,
    };
    let mut txn = service.store.begin().await;
    if task.finish(&mut txn)? {
        publish_result(&mut txn, task.input, collection)?;
    }
    Ok(txn.commit().await?)
}

pub(super) fn give_up(
    txn: &mut Txn,
    investigation: Investigation,
    reason: &str,
) -> inquest_platform::Result<()> {
    publish_result(txn, investigation, not_run(reason, String::new()))
}

fn publish_result(
    txn: &mut Txn,
    investigation: Investigation,
    collection: SpectraCollection,
) -> inquest_platform::Result<()> {
    let (program, id) = identify(&investigation)?;
    if let Some(set) = collection.spectra_set.as_ref().filter(|set| !set.investigation.is_empty()) {
        txn.put(key(&program, SPECTRA_SETS, &id), set);
    }
    let investigation = Investigation { spectra_collection: Some(collection), ..investigation };
    RANKINGS.enqueue(txn, &program, &id, &investigation)?;
    txn.emit(Data::SpectraCollected(SpectraCollected { investigation: Some(investigation) }))
}

async fn collect(
    service: &Localize,
    task: &Task<Investigation>,
    program: &ProgramName,
    id: &str,
) -> Result<SpectraCollection, Status> {
    let Some(job) = coverage_job(&task.input) else {
        return Ok(no_reproducer());
    };
    let request =
        CreateJobRequest { parent: program.to_string(), job: Some(job), request_id: format!("spectra-{id}") };
    let abandoned = async {
        let _ = tokio::time::timeout(JOB_TIMEOUT, task.cancelled.cancelled()).await;
    };
    let blob = match run_job(service.platform.connection(), request, abandoned).await?.result {
        Some(job::Result::Ran(ran)) => {
            ran.spectra.ok_or_else(|| Status::aborted("the job recorded no coverage"))?
        }
        Some(job::Result::Failure(failure)) => return Ok(not_run(&failure.message, failure.log)),
        Some(job::Result::Generated(_) | job::Result::Checked(_)) | None => {
            return Err(Status::aborted("the job was cancelled or ran out of time"));
        }
    };
    let has_reproducer = tests_of(&task.input).is_some_and(|tests| tests.reproducer.is_some());
    let matrix = match build_matrix(service.platform.blobs().get_message(program.project(), &blob).await?)
        .await
    {
        Ok(matrix) if matrix.require_failure().is_ok() == has_reproducer => matrix,
        Ok(_) | Err(Error::Spectra(SpectraError::NoTests)) if !has_reproducer => return Ok(no_reproducer()),
        Ok(_) | Err(Error::Spectra(SpectraError::NoTests)) => {
            return Ok(without_spectra(StageOutcome::failed(
                "the crash did not repeat when coverage was recorded",
            )));
        }
        Err(error) => return Err(Status::aborted(error.to_string())),
    };
    let warnings = matrix.warnings();
    let build = task.input.build.as_ref().map(|build| build.name.clone()).unwrap_or_default();
    let set = service.store_matrix(program, id, build, matrix).await?;
    let set = SpectraSet { investigation: task.input.name.clone(), ..set };
    let summary = format!(
        "recorded the coverage of {} lines by {} failing and {} passing tests",
        set.element_count, set.failing_count, set.passing_count
    );
    let outcome = match warnings.first() {
        _ if !has_reproducer => StageOutcome::partial(format!(
            "no reproducer; recorded the coverage of {} lines by {} of the project's own tests",
            set.element_count, set.passing_count
        )),
        None => StageOutcome::succeeded(summary),
        Some(warning) => StageOutcome::partial(format!("{summary}; {warning}")),
    };
    Ok(SpectraCollection { outcome: Some(outcome), spectra_set: Some(set) })
}

fn tests_of(investigation: &Investigation) -> Option<&GenerateResult> {
    investigation.reproduction.as_ref()?.tests.as_ref()
}

fn no_reproducer() -> SpectraCollection {
    without_spectra(StageOutcome::skipped("no reproducer, so no coverage was recorded"))
}

fn coverage_job(investigation: &Investigation) -> Option<Job> {
    let reproduction = investigation.reproduction.as_ref()?;
    // Without a reproducer, script tests are the project's own tests. They still show which lines seldom run.
    let is_useful =
        |it: &&GenerateResult| it.reproducer.is_some() || (!it.test_file.is_empty() && it.passing_count > 0);
    let tests = tests_of(investigation).filter(is_useful)?;
    // Under a sanitizer, the bug may crash far from the report's stack, so the reproducer's own crash is expected.
    let crash = tests.reproducer.as_ref().and_then(|test| test.result.as_ref()?.crash.clone());
    let crash = crash.filter(|crash| tests.r#match() == Match::Same && !crash.frames.is_empty());
    let work = RunWork {
        suite: tests.suite.clone(),
        expected: crash.or_else(|| investigation.trace.clone()),
        collect_spectra: true,
        ..RunWork::default()
    };
    let mut target: Target = reproduction.target.clone()?;
    // Reusing the executable that generated the tests saves a second build.
    target.program = tests.binary.clone().map(target::Program::Binary).or(target.program);
    Some(Job {
        investigation: investigation.name.clone(),
        target: Some(target),
        work: Some(job::Work::Run(work)),
        ..Job::default()
    })
}

fn of_upload(set: SpectraSet) -> SpectraCollection {
    let summary = format!(
        "no test was generated, so the tests that were uploaded for the build are used: {}",
        set.failing_count + set.passing_count
    );
    SpectraCollection { outcome: Some(StageOutcome::partial(summary)), spectra_set: Some(set) }
}

fn not_run(cause: &str, detail: String) -> SpectraCollection {
    without_spectra(StageOutcome {
        detail,
        ..StageOutcome::failed(format!("no coverage was recorded: {cause}"))
    })
}

fn without_spectra(outcome: StageOutcome) -> SpectraCollection {
    SpectraCollection { outcome: Some(outcome), spectra_set: None }
}
