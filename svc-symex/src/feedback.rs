//! Sends the crashes that jobs find to ingest, once per crash and program version.

use std::time::Duration;

use inquest_platform::{ErasureTxn, Key, Platform, Result, Task, TaskQueue, blocking, ids};
use inquest_proto::names::{ProgramName, ProjectName, id_of};
use inquest_proto::time;
use inquest_proto::v1::ingest_service_client::IngestServiceClient;
use inquest_proto::v1::{
    Attachment, Blob, Report, SubmitReportRequest, attachment,
    report::{Content, Origin},
};
use inquest_stacktrace::report_text;
use inquest_symex_engine::Crash;
use tonic::{Code, Status};

use crate::failure::is_retryable;
use crate::inputs::as_suite;
use crate::jobs::{BLOB_LIFETIME, Jobs};

/// A task's input is a blob with the request, which may be large.
const QUEUE: TaskQueue<Blob> = TaskQueue::new("feedback-queue");
/// The table that holds a [`Queued`] for each report, by request id.
const QUEUED: &str = "fed-back";
const SWEEP_INTERVAL: Duration = Duration::from_secs(24 * 3600);

/// The record of a queued report. Field 1 matches `Timestamp`, which an earlier release stored in this table.
#[derive(Clone, PartialEq, prost::Message)]
struct Queued {
    /// When the report was queued, in seconds since 1970.
    #[prost(int64, tag = "1")]
    seconds: i64,
    #[prost(string, tag = "3")]
    request_id: String,
    /// The blob that holds the request.
    #[prost(message, optional, tag = "4")]
    blob: Option<Blob>,
    /// The name of the investigation whose job found the crash, if any.
    #[prost(string, tag = "5")]
    investigation: String,
}

/// Builds the request that reports a generated crash with its input. The same crash always gets the same request id.
/// Returns `None` for a crash without frames, which ingest could not parse.
pub fn report_of(program: &ProgramName, version: &str, crash: &Crash) -> Option<SubmitReportRequest> {
    let mut input = Attachment {
        name: "input".into(),
        data: Some(attachment::Data::Content(as_suite([crash.input.clone()]))),
        ..Attachment::default()
    };
    input.set_kind(attachment::Kind::Tests);
    let report = Report {
        program: program.id().into(),
        version: version.into(),
        content: Some(Content::Text(report_text(&crash.trace).into())),
        origin: Origin::Generated.into(),
        attachments: vec![input],
        ..Report::default()
    };
    (!crash.trace.frames.is_empty()).then(|| SubmitReportRequest {
        parent: program.project().to_string(),
        report: Some(report),
        request_id: ids::derived(&[&program.to_string(), version, &crash.signature()]),
    })
}

pub(crate) fn start(platform: &Platform, jobs: &Jobs) {
    let (shared, sender) = (jobs.clone(), platform.clone());
    platform.run_tasks(&jobs.store, &QUEUE, 1, move |task| send(sender.clone(), shared.clone(), task));
    platform.spawn("the sweep of reported crashes", sweep_regularly(jobs.clone()));
}

/// Queues a crash's report, unless the crash has already been reported.
pub(crate) async fn queue(
    jobs: &Jobs,
    program: &ProgramName,
    investigation: &str,
    request: &SubmitReportRequest,
) -> Result<()> {
    let key = Key::new(program, QUEUED).text(&request.request_id);
    if jobs.store.get::<Queued>(&key)?.is_some() {
        return Ok(());
    }
    let blob = jobs.blobs.put_message(program.project(), request, BLOB_LIFETIME).await?;
    let mut txn = jobs.store.begin().await;
    // Another job may have queued the same crash in the meantime.
    if txn.get::<Queued>(&key)?.is_none() {
        let (request_id, investigation) = (request.request_id.clone(), investigation.to_owned());
        txn.put(
            key,
            &Queued { seconds: time::now().seconds, request_id, blob: Some(blob.clone()), investigation },
        );
        QUEUE.enqueue(&mut txn, program, &request.request_id, &blob)?;
    }
    txn.commit().await
}

/// Removes the reports of the crashes that a program's erased investigations have found.
pub(crate) fn erase(jobs: &Jobs, erasing: &mut ErasureTxn<'_>, program: &ProgramName) -> Result<()> {
    for entry in jobs.store.scan::<Queued>(&Key::new(program, QUEUED)) {
        let (key, queued) = entry?;
        let owner = id_of(&queued.investigation);
        if erasing.scope.dependents.iter().any(|(own, id)| own == program && *id == owner) {
            QUEUE.cancel(erasing.txn, program, &queued.request_id);
            erasing.remove(key, &queued)?;
        }
    }
    Ok(())
}

async fn send(platform: Platform, jobs: Jobs, task: Task<Blob>) -> Result<(), Status> {
    let (project, _) = ProjectName::parse_child(&task.input.name, "blobs")?;
    match jobs.blobs.get_message::<SubmitReportRequest>(&project, &task.input).await {
        Ok(request) => match IngestServiceClient::new(platform.connection()).submit_report(request).await {
            Ok(_) => {}
            Err(refusal) if matches!(refusal.code(), Code::InvalidArgument | Code::NotFound) => {
                tracing::warn!(reason = refusal.message(), "ingest refuses a generated crash");
            }
            Err(status) => return Err(status),
        },
        Err(error) if is_retryable(&error) => return Err(error.into()),
        Err(error) => tracing::warn!(%error, "the report of a generated crash is lost"),
    }
    let mut txn = jobs.store.begin().await;
    task.finish(&mut txn)?;
    Ok(txn.commit().await?)
}

/// Deletes old records, so that a crash is reported again after its attached input has expired.
async fn sweep_regularly(jobs: Jobs) -> Result<()> {
    loop {
        let (store, oldest) = (jobs.store.clone(), time::now().seconds - BLOB_LIFETIME.as_secs() as i64);
        let expired = blocking(move || {
            let queued = store.scan_table::<Queued>(QUEUED);
            queued
                .filter(|entry| !matches!(entry, Ok((_, queued)) if queued.seconds >= oldest))
                .collect::<Result<Vec<_>>>()
        });
        let expired = expired.await?;
        let mut txn = jobs.store.begin().await;
        expired.into_iter().for_each(|(key, _)| txn.delete(key));
        txn.commit().await?;
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}
