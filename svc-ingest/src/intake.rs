//! Holds the service's shared state, and puts checked reports on the bus. Every protocol ends here.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use inquest_ingest_engine::{DROPPED_ATTACHMENT, Skipped};
use inquest_platform::{Appended, Error, Platform, Server, Store, ids, metrics};
use inquest_proto::{
    internal::v1::{AcceptedReport, Work},
    names::{ProgramName, ProjectName},
    v1::{Blob, Dump, Receipt, Trace, attachment, dump, report::Content},
};
use prost::Message;

use crate::{
    admission::{Admission, Owner},
    answer_cache::AnswerCache,
    check::{self, CheckedReport, Submission},
    config::Config,
    drops::DropCounters,
    quotas::{Charge, Quotas},
    refusal::Refusal,
    senders::{Sender, Senders},
    uploads::Uploads,
    workers::Workers,
};

/// A longer text is stored as a blob.
const MAX_INLINE_TEXT_BYTES: usize = 64 << 10;
/// The bucket service extends this lifetime for the reports that it keeps as samples.
const BLOB_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// Inputs live longer, because an investigation may start from one long after it arrived.
const INPUT_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
const BACKLOG_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(crate) struct Intake(Arc<IntakeState>);

pub(crate) struct IntakeState {
    pub(crate) platform: Platform,
    pub(crate) is_on_nats: bool,
    /// How long a unary gRPC call may take to start sending its message.
    pub(crate) body_timeout: Duration,
    pub(crate) admission: Admission,
    pub(crate) workers: Workers,
    pub(crate) quotas: Quotas,
    pub(crate) answer_cache: AnswerCache,
    pub(crate) drops: DropCounters,
    pub(crate) senders: Senders,
    pub(crate) uploads: Uploads,
}

/// A report that is on the bus.
pub(crate) struct QueuedReport {
    pub(crate) receipt: Receipt,
    /// The parts of the report that were not stored.
    pub(crate) skipped: Vec<Skipped>,
}

impl std::ops::Deref for Intake {
    type Target = IntakeState;

    fn deref(&self) -> &IntakeState {
        &self.0
    }
}

impl Intake {
    pub(crate) fn new(server: &Server, store: Store, config: &Config) -> Self {
        let platform = server.platform().clone();
        Self(Arc::new(IntakeState {
            is_on_nats: server.config().nats.is_some(),
            body_timeout: server.config().limits.body_timeout,
            admission: Admission::new(config.max_requests, config.max_bytes / 2),
            workers: Workers::new(config.max_bytes / 8 * 3),
            quotas: Quotas::new(config.blob_bytes_per_day),
            answer_cache: AnswerCache::new(store),
            drops: DropCounters::default(),
            uploads: Uploads::new(server.config()),
            senders: Senders::new(platform.clone()),
            platform,
        }))
    }

    pub(crate) async fn measure_backlog(self) -> inquest_platform::Result<()> {
        loop {
            if let Ok((bytes, max_bytes)) = self.platform.work_bytes().await {
                self.admission.backlog().note_size(bytes, max_bytes);
            }
            tokio::time::sleep(BACKLOG_INTERVAL).await;
        }
    }

    /// Checks a report on a worker. `bytes` is the approximate size of its request.
    pub(crate) async fn check(
        &self,
        sender: Sender,
        submission: Submission,
        bytes: usize,
    ) -> Result<CheckedReport, Refusal> {
        self.admission.backlog().check(Some(sender.owner))?;
        self.workers
            .run(sender.owner, submission.cost(bytes), move || check::report(&sender, submission))
            .await
    }

    /// Queues a report, and one more for each further failure in its text. Returns once all are stored.
    pub(crate) async fn queue(&self, mut checked: CheckedReport) -> Result<QueuedReport, Refusal> {
        let further = std::mem::take(&mut checked.further);
        let mut stored = self.queue_one(checked).await?;
        for checked in further {
            stored.receipt.further_report_ids.push(self.queue_one(checked).await?.receipt.report_id);
        }
        Ok(stored)
    }

    async fn queue_one(&self, mut checked: CheckedReport) -> Result<QueuedReport, Refusal> {
        let (program, id) = (checked.program.clone(), std::mem::take(&mut checked.message_id));
        // Third-party protocols have no field for a solution.
        let report = checked.accepted.report.as_ref().filter(|_| !checked.is_third_party);
        let crash_key = report.and_then(|report| report.label.as_ref());
        let solution =
            crash_key.map(|crash_key| self.answer_cache.solution(&program, crash_key)).transpose()?.flatten();
        let mut appended = Appended::Duplicate;
        let (report_id, mut skipped) = (checked.accepted.report_id.clone(), Vec::new());
        if !self.quotas.is_charged(&id) {
            let mut charge = self.charge(program.project()).await?;
            let stored = async {
                charge.add_report()?;
                let room = self.blob_space_for(&checked.accepted).await?;
                fit_quota(&mut checked, &mut charge, room)?;
                skipped = checked.skipped;
                self.drop_unwanted(program.project(), &mut checked.accepted).await?;
                self.move_to_blobs(program.project(), &mut checked.accepted).await?;
                self.submit(&program, &id, &Work::from(checked.accepted)).await
            };
            let stored = stored.await;
            charge.settle(&id, stored.as_ref().ok().copied());
            appended = stored?;
        }
        let duplicate = appended == Appended::Duplicate;
        metrics::ACCEPTED.with_label_values(&[if duplicate { "repeat" } else { "report" }]).inc();
        Ok(QueuedReport {
            receipt: Receipt { report_id, duplicate, solution, ..Receipt::default() },
            skipped,
        })
    }

    pub(crate) async fn charge<'a>(&'a self, project: &'a ProjectName) -> Result<Charge<'a>, Refusal> {
        let projects = self.platform.projects();
        Ok(self.quotas.charge(project, self.with_retries(|| projects.quota(project)).await?))
    }

    /// Returns how many bytes of blobs a report may add. Most reports have no blobs, and skip the lookup.
    async fn blob_space_for(&self, accepted: &AcceptedReport) -> Result<u64, Refusal> {
        let has_blobs = accepted.report.as_ref().is_some_and(|report| match &report.content {
            Some(Content::Dump(_)) => true,
            Some(Content::Text(text)) if text.len() > MAX_INLINE_TEXT_BYTES => true,
            _ => !report.attachments.is_empty(),
        });
        if has_blobs {
            self.with_retries(|| self.platform.blobs().free_bytes_for_reports()).await
        } else {
            Ok(u64::MAX)
        }
    }

    /// Drops the parts of a report that its project does not want stored.
    async fn drop_unwanted(
        &self,
        project: &ProjectName,
        accepted: &mut AcceptedReport,
    ) -> Result<(), Refusal> {
        let has_data = |trace: &&mut Trace| trace.context.is_some() || !trace.values.is_empty();
        let Some(trace) = accepted.trace.as_mut().filter(has_data) else { return Ok(()) };
        let projects = self.platform.projects();
        let privacy = self.with_retries(|| projects.privacy(project)).await?;
        if privacy.drop_variables() {
            trace.values.clear();
            trace.context.iter_mut().flat_map(|it| &mut it.frames).for_each(|frame| frame.variables.clear());
        }
        let request = trace.context.as_mut().and_then(|context| context.request.as_mut());
        if let Some(request) = request.filter(|_| privacy.drop_request_bodies()) {
            request.body.clear();
        }
        Ok(())
    }

    /// Puts a message on the bus. `id` identifies the client's retries, and is empty if it sent no request id.
    pub(crate) async fn submit(
        &self,
        program: &ProgramName,
        id: &str,
        work: &Work,
    ) -> Result<Appended, Refusal> {
        let (backlog, project) = (self.admission.backlog(), Owner::project(program.project().id()));
        backlog.check(Some(project))?;
        // Ingest's own retries need an id too.
        let id = if id.is_empty() && self.is_on_nats { &ids::long_for_request("", "") } else { id };
        let mut attempts = 0;
        let attempt = || {
            attempts += 1;
            async move {
                let appended = self.platform.submit_work(program, id, work).await;
                appended.inspect_err(|error| {
                    if matches!(error, Error::Full) {
                        backlog.note_full();
                    }
                })
            }
        };
        // After a retry, `Duplicate` may mean that an earlier attempt stored the message but its response was lost.
        if self.with_retries(attempt).await? == Appended::Duplicate && attempts == 1 {
            return Ok(Appended::Duplicate);
        }
        backlog.note_queued(project, work.encoded_len());
        Ok(Appended::New)
    }

    async fn put(
        &self,
        project: &ProjectName,
        content: Vec<u8>,
        lifetime: Duration,
    ) -> Result<Blob, Refusal> {
        let content = Bytes::from(content);
        self.with_retries(|| self.platform.blobs().put(project, content.clone(), lifetime)).await
    }

    /// Moves a report's large parts into blobs.
    async fn move_to_blobs(
        &self,
        project: &ProjectName,
        accepted: &mut AcceptedReport,
    ) -> Result<(), Refusal> {
        let Some(report) = &mut accepted.report else { return Ok(()) };
        match &mut report.content {
            Some(Content::Text(text)) if text.len() > MAX_INLINE_TEXT_BYTES => {
                let start = text[..MAX_INLINE_TEXT_BYTES].to_vec();
                accepted.full_text =
                    Some(self.put(project, std::mem::replace(text, start), BLOB_LIFETIME).await?);
            }
            Some(Content::Dump(Dump { data, .. })) => {
                if let Some(dump::Data::Content(content)) = data.take() {
                    *data = Some(dump::Data::Blob(self.put(project, content, BLOB_LIFETIME).await?));
                }
            }
            _ => {}
        }
        for attachment in &mut report.attachments {
            let lifetime = if attachment.is_input() { INPUT_LIFETIME } else { BLOB_LIFETIME };
            if let Some(attachment::Data::Content(content)) = attachment.data.take() {
                attachment.data = Some(attachment::Data::Blob(self.put(project, content, lifetime).await?));
            }
        }
        Ok(())
    }
}

/// Charges the quota for the parts that will become blobs. A part that exceeds the quota or the free space is dropped
/// if the report can do without it. Only Inquest's own clients get a refusal because of an attachment, since they show
/// the reason and can retry.
fn fit_quota(checked: &mut CheckedReport, charge: &mut Charge, mut room: u64) -> Result<(), Refusal> {
    let Some(report) = &mut checked.accepted.report else { return Ok(()) };
    let mut add_blob = |bytes: usize, lifetime| {
        let left = room.checked_sub(bytes as u64).ok_or(Error::NoRoomForBlob)?;
        charge.add_blob(bytes, lifetime).map(|()| room = left)
    };
    let mut dropped = Vec::new();
    match &mut report.content {
        // The text can be truncated, because its trace has been parsed already.
        Some(Content::Text(text))
            if text.len() > MAX_INLINE_TEXT_BYTES && add_blob(text.len(), BLOB_LIFETIME).is_err() =>
        {
            text.truncate(MAX_INLINE_TEXT_BYTES);
            dropped.push("full text".to_owned());
        }
        Some(Content::Dump(Dump { data: Some(dump::Data::Content(content)), .. })) => {
            if let Err(refusal) = add_blob(content.len(), BLOB_LIFETIME) {
                let trace = checked.fallback.take().ok_or(refusal)?;
                report.content = None;
                check::apply_trace(report, &trace);
                checked.accepted.trace = Some(trace);
                dropped.push("minidump".to_owned());
            }
        }
        _ => {}
    }
    for attachment in std::mem::take(&mut report.attachments) {
        let lifetime = if attachment.is_input() { INPUT_LIFETIME } else { BLOB_LIFETIME };
        match add_blob(attachment.size_bytes() as usize, lifetime) {
            Ok(()) => report.attachments.push(attachment),
            Err(_) if checked.is_third_party => dropped.push(attachment.name),
            Err(refusal) => return Err(refusal),
        }
    }
    checked.skipped.extend(dropped.iter().map(|_| Skipped::AttachmentPastQuota));
    if let Some(first) = dropped.into_iter().next() {
        report.attributes.entry(DROPPED_ATTACHMENT.into()).or_insert(first);
    }
    Ok(())
}
