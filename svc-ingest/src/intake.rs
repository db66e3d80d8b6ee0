//! Checks a report, reads its trace and queues it. Every way of sending a report ends here.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use inquest_platform::{Appended, Caller, Platform, blocking, ids, invalid_field};
use inquest_proto::{
    internal::v1::{AcceptedReport, Work},
    names::{ProjectName, checked_id},
    time,
    v1::{
        self, Attachment, Receipt, Report, SubmitReportRequest, Trace,
        attachment::Data,
        ingest_service_server::IngestService,
        report::{Content, Origin},
        token::Scope,
    },
};
use inquest_stacktrace::ParseError;
use tokio::sync::Semaphore;
use tonic::{Request, Response, Status};

use crate::projects::Projects;

const MAX_ATTRIBUTES: usize = 64;
const MAX_ATTRIBUTE_KEY_BYTES: usize = 128;
const MAX_ATTRIBUTE_VALUE_BYTES: usize = 1024;
/// A longer text travels as a blob.
const MAX_INLINE_TEXT_BYTES: usize = 64 << 10;
const BLOB_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
/// Parsing is CPU work, and each text under way takes several times its size in memory.
const MAX_PARSES_AT_ONCE: usize = 8;

#[derive(Clone)]
pub(crate) struct Intake {
    pub(crate) platform: Platform,
    parses: Arc<Semaphore>,
}

impl Intake {
    pub(crate) fn new(platform: Platform) -> Self {
        Self { platform, parses: Arc::new(Semaphore::new(MAX_PARSES_AT_ONCE)) }
    }

    pub(crate) async fn accept(
        &self,
        caller: &Caller,
        project: &ProjectName,
        report: Report,
        request_id: &str,
    ) -> Result<Receipt, Status> {
        caller.may(Scope::Ingest, project)?;
        Projects(self.platform.clone()).find(project).await?;
        let report = tidied(report)?;
        let program =
            project.program(&report.program).map_err(|error| invalid_field("report.program", error))?;
        let (mut report, trace) = self.parse(report).await?;

        let mut full_text = None;
        report.label = Some(v1::Label::of(&report, &trace));
        if let Some(Content::Text(text)) = &mut report.content
            && text.len() > MAX_INLINE_TEXT_BYTES
        {
            let start = text[..MAX_INLINE_TEXT_BYTES].to_vec();
            let text = std::mem::replace(text, start);
            full_text = Some(self.platform.blobs().put(project, text, BLOB_LIFETIME).await?);
        }
        for attachment in &mut report.attachments {
            if let Some(Data::Content(content)) = attachment.data.take() {
                attachment.data =
                    Some(Data::Blob(self.platform.blobs().put(project, content, BLOB_LIFETIME).await?));
            }
        }
        let report_id = ids::long_for_request(&program.to_string(), request_id);
        let accepted = AcceptedReport {
            project: project.id().into(),
            report_id: report_id.clone(),
            report: Some(report),
            full_text,
            trace: Some(trace),
            receive_time: Some(time::now()),
            user_hash: 0,
        };
        // Without a request id there can be no retry, so the bus need not remember the report.
        let message_id = if request_id.is_empty() { "" } else { &report_id };
        let appended = self.platform.submit_work(&program, message_id, &Work::from(accepted)).await?;
        Ok(Receipt { report_id, duplicate: appended == Appended::Duplicate, solution: None })
    }

    async fn parse(&self, report: Report) -> Result<(Report, Trace), Status> {
        let _turn = self.parses.acquire().await;
        let parsed = blocking(move || {
            if report.text().len() > inquest_stacktrace::MAX_TEXT_BYTES {
                return Err(ParseError::TooLarge { bytes: report.text().len() });
            }
            let trace = inquest_stacktrace::parse(&inquest_stacktrace::decode(report.text()))?;
            Ok((report, Trace::from(&trace)))
        });
        parsed.await.map_err(|error| invalid_field("report.text", error))
    }
}

#[tonic::async_trait]
impl IngestService for Intake {
    async fn submit_report(
        &self,
        request: Request<SubmitReportRequest>,
    ) -> Result<Response<Receipt>, Status> {
        let (caller, request) = Caller::of(request)?;
        let project = ProjectName::parse(&request.parent)?;
        let report = request.report.unwrap_or_default();
        Ok(Response::new(self.accept(&caller, &project, report, &request.request_id).await?))
    }

    type StreamReportsStream = inquest_platform::ResultStream<v1::StreamReportsResponse>;

    async fn stream_reports(
        &self,
        _: Request<tonic::Streaming<SubmitReportRequest>>,
    ) -> Result<Response<Self::StreamReportsStream>, Status> {
        Err(Status::unimplemented("only single reports are taken"))
    }

    async fn submit_label(&self, _: Request<v1::SubmitLabelRequest>) -> Result<Response<v1::Answer>, Status> {
        Err(Status::unimplemented("only single reports are taken"))
    }

    async fn batch_submit_labels(
        &self,
        _: Request<v1::BatchSubmitLabelsRequest>,
    ) -> Result<Response<v1::BatchSubmitLabelsResponse>, Status> {
        Err(Status::unimplemented("only single reports are taken"))
    }
}

/// Checks the fields beside the text, and fills in their defaults.
fn tidied(mut report: Report) -> Result<Report, Status> {
    // A name that a script read from a file often ends in a line break.
    report.program = report.program.trim().to_owned();
    report.version = report.version.trim().to_owned();
    report.build_id = report.build_id.trim().to_ascii_lowercase();
    if !report.version.is_empty() {
        checked_id("a version", &report.version).map_err(|error| invalid_field("report.version", error))?;
    }
    if report.build_id.len() > inquest_proto::names::MAX_ID_BYTES
        || !report.build_id.bytes().all(|byte| byte.is_ascii_hexdigit())
    {
        return Err(invalid_field("report.build_id", "must be up to 128 hex digits"));
    }
    if report.attributes.len() > MAX_ATTRIBUTES {
        return Err(invalid_field("report.attributes", format!("there may be at most {MAX_ATTRIBUTES}")));
    }
    let too_long = |(key, value): &(&String, &String)| {
        key.len() > MAX_ATTRIBUTE_KEY_BYTES || value.len() > MAX_ATTRIBUTE_VALUE_BYTES
    };
    if let Some((key, _)) = report.attributes.iter().find(too_long) {
        let limits =
            format!("a key may have {MAX_ATTRIBUTE_KEY_BYTES} bytes and a value {MAX_ATTRIBUTE_VALUE_BYTES}");
        return Err(invalid_field("report.attributes", format!("{limits}; too long: {key:?}")));
    }
    check_attachments(&report.attachments).map_err(|problem| invalid_field("report.attachments", problem))?;
    // A wrong clock in the field must neither lose the report nor date its bucket in the future.
    let now = SystemTime::now();
    let event_time = report.event_time.and_then(time::system_time).map_or(now, |time| time.min(now));
    report.event_time = Some(time::timestamp(event_time));
    if report.origin() == Origin::Unspecified {
        report.set_origin(Origin::Field);
    }
    Ok(report)
}

fn check_attachments(attachments: &[Attachment]) -> Result<(), String> {
    Attachment::check_all(attachments)?;
    // A token that may only ingest has no say over the project's blobs.
    if attachments.iter().any(|it| matches!(it.data, Some(Data::Blob(_)))) {
        Err("each must have its `content`, and not a `blob`".into())
    } else if attachments.iter().map(Attachment::size_bytes).sum::<u64>()
        > Attachment::MAX_REPORTED_BYTES as u64
    {
        Err(format!("together they may have at most {} MiB", Attachment::MAX_REPORTED_BYTES >> 20))
    } else {
        Ok(())
    }
}
