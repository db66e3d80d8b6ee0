//! The client side of two-phase reporting: send a crash key, and then send whatever the server's answer requests.

use std::time::{Duration, Instant};

use anyhow::Result;
use inquest_platform::{Connection, RETRY_AFTER, ids};
use inquest_proto::names::ProjectName;
use inquest_proto::v1::{
    Hit, Receipt, Report, Solution, SubmitLabelRequest, SubmitReportRequest, answer::Action,
    ingest_service_client::IngestServiceClient,
};
use inquest_stacktrace::Trace;
use serde::Serialize;
use tonic::{Code, Response, Status};
use tonic_types::StatusExt;

use crate::{Sharing, crash_key};

/// How long to retry a call while the server is overloaded or restarting.
const DEFAULT_RETRY_TIMEOUT: Duration = Duration::from_secs(60);
/// The request fields that hold the content of one report. All other fields come from the command line.
const CONTENT_FIELDS: [&str; 2] = ["report.text", "report.dump"];

/// Sends reports to one project of a server.
pub struct Reporter {
    connection: Connection,
    project: ProjectName,
    sharing: Sharing,
    retry_timeout: Duration,
}

/// The result of reporting a failure. The server has counted the failure in every case.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sent {
    /// The id of the stored report, or `None` if the crash key was enough.
    pub report_id: Option<String>,
    /// The data that the server requested and that was sent.
    pub shared: Vec<String>,
    /// The data that the server requested and that was not sent, each item with the reason.
    pub withheld: Vec<String>,
    pub solution: Option<Solution>,
}

/// The reason why a report was not accepted.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// The server rejected this report's text or dump. Other reports may still succeed.
    #[error("{0}")]
    Refused(String),
    /// The problem is the server, the token or the options, so any other report would fail too.
    #[error("cannot send the report")]
    Failed(#[source] Status),
}

impl Reporter {
    pub fn new(connection: Connection, project: ProjectName, sharing: Sharing) -> Self {
        Self { connection, project, sharing, retry_timeout: DEFAULT_RETRY_TIMEOUT }
    }

    /// Sets how long each call is retried while the server is overloaded or restarting.
    pub fn with_retry_timeout(self, retry_timeout: Duration) -> Self {
        Self { retry_timeout, ..self }
    }

    /// Sends a report, starting with the crash key of `trace` if there is a trace. `full_dump` is called only if the
    /// server requests a dump and sharing it is allowed.
    pub async fn send(
        &self,
        report: Report,
        trace: Option<&Trace>,
        full_dump: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Sent, SendError> {
        self.send_with_id(ids::random(), report, trace, full_dump).await
    }

    /// Like [`Self::send`], but with a request id, so that the server counts repeated attempts only once.
    pub async fn send_with_id(
        &self,
        request_id: String,
        mut report: Report,
        trace: Option<&Trace>,
        full_dump: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Sent, SendError> {
        let parent = self.project.to_string();
        report.label = trace.map(|trace| crash_key::of(&report, trace));
        let mut sent = Sent::default();
        // A report with attachments skips the first phase, because they must arrive even for a known failure.
        if report.label.is_some() && report.attachments.is_empty() {
            let Report { label, user, event_time, attributes, .. } = &report;
            let hit = Hit {
                label: label.clone(),
                user: user.clone(),
                event_time: *event_time,
                attributes: attributes.clone(),
            };
            let request =
                SubmitLabelRequest { parent: parent.clone(), hit: Some(hit), request_id: request_id.clone() };
            let call = || async {
                IngestServiceClient::new(self.connection.clone()).submit_label(request.clone()).await
            };
            let answer = with_retries(self.retry_timeout, call).await?;
            let is_counted = answer.action() == Action::Counted;
            sent.solution = answer.solution;
            if is_counted {
                return Ok(sent);
            }
            let requested = self.sharing.collect(&answer.wanted_data.unwrap_or_default(), full_dump);
            (report.attachments, sent.shared, sent.withheld) =
                (requested.attachments, requested.shared, requested.withheld);
        }
        let request = SubmitReportRequest { parent, report: Some(report), request_id };
        let receipt = submit_within(self.retry_timeout, &self.connection, request).await?;
        Ok(Sent { report_id: Some(receipt.report_id), solution: receipt.solution.or(sent.solution), ..sent })
    }
}

impl From<Status> for SendError {
    fn from(status: Status) -> Self {
        let violations = status.get_details_bad_request().map(|details| details.field_violations);
        match violations.into_iter().flatten().find(|it| CONTENT_FIELDS.contains(&it.field.as_str())) {
            Some(violation) => Self::Refused(violation.description),
            None => Self::Failed(status),
        }
    }
}

/// Sends a complete report without the first phase, and retries while the server is overloaded or restarting. The
/// request must have a request id.
pub async fn submit(connection: &Connection, request: SubmitReportRequest) -> Result<Receipt, Status> {
    submit_within(DEFAULT_RETRY_TIMEOUT, connection, request).await
}

async fn submit_within(
    retry_timeout: Duration,
    connection: &Connection,
    request: SubmitReportRequest,
) -> Result<Receipt, Status> {
    with_retries(retry_timeout, || async {
        IngestServiceClient::new(connection.clone()).submit_report(request.clone()).await
    })
    .await
}

async fn with_retries<T, F>(retry_timeout: Duration, call: impl Fn() -> F) -> Result<T, Status>
where
    F: Future<Output = Result<Response<T>, Status>>,
{
    let started = Instant::now();
    loop {
        let status = match call().await {
            Ok(answer) => return Ok(answer.into_inner()),
            Err(status) => status,
        };
        let wait = status.get_details_retry_info().and_then(|info| info.retry_delay).unwrap_or(RETRY_AFTER);
        // A status with a source is a transport error on this side, so there is no server to wait for.
        let is_busy = matches!(status.code(), Code::Unavailable | Code::ResourceExhausted)
            && std::error::Error::source(&status).is_none();
        if !is_busy || started.elapsed().saturating_add(wait) > retry_timeout {
            return Err(status);
        }
        tokio::time::sleep(wait).await;
    }
}
