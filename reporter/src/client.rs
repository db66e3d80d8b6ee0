//! The client's side of the two phases: send a label, and then what the answer asks for.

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

use crate::{Sharing, label};

/// How long to keep offering a report to a server that is overloaded or restarting.
const PATIENCE: Duration = Duration::from_secs(60);
/// The fields that hold what one report says, and not what the command line does.
const CONTENT_FIELDS: [&str; 2] = ["report.text", "report.dump"];

/// Sends reports to one project of a server.
pub struct Reporter {
    connection: Connection,
    project: ProjectName,
    sharing: Sharing,
    patience: Duration,
}

/// What became of a failure. It is counted in any case.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sent {
    /// `None` where its label was enough.
    pub report_id: Option<String>,
    /// What was asked for and sent.
    pub shared: Vec<String>,
    /// What was asked for and not sent, with the reason.
    pub withheld: Vec<String>,
    pub solution: Option<Solution>,
}

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// This report's own text or dump is at fault.
    #[error("{0}")]
    Refused(String),
    /// The server, the token or the options are, so any other report would fail too.
    #[error("cannot send the report")]
    Failed(#[source] Status),
}

impl Reporter {
    pub fn new(connection: Connection, project: ProjectName, sharing: Sharing) -> Self {
        Self { connection, project, sharing, patience: PATIENCE }
    }

    /// Sets how long a server that is overloaded or restarting may hold up each call.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Sends the label of `trace` first, if there is one. `full_dump` is called only if a dump is both
    /// asked for and allowed.
    pub async fn send(
        &self,
        report: Report,
        trace: Option<&Trace>,
        full_dump: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Sent, SendError> {
        self.send_as(ids::random(), report, trace, full_dump).await
    }

    /// As [`Self::send`], with an id under which a later attempt counts once.
    pub async fn send_as(
        &self,
        request_id: String,
        mut report: Report,
        trace: Option<&Trace>,
        full_dump: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Sent, SendError> {
        let parent = self.project.to_string();
        report.label = trace.map(|trace| label::of(&report, trace));
        let mut sent = Sent::default();
        // What the user has attached must arrive, however well the failure is known.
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
            let answer = patiently(self.patience, call).await?;
            let is_counted = answer.action() == Action::Counted;
            sent.solution = answer.solution;
            if is_counted {
                return Ok(sent);
            }
            report.attachments =
                self.sharing.gather(&answer.wanted_data.unwrap_or_default(), full_dump, &mut sent);
        }
        let request = SubmitReportRequest { parent, report: Some(report), request_id };
        let receipt = submit_within(self.patience, &self.connection, request).await?;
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

/// Sends a report whole, and waits for a server that is overloaded or restarting. It needs a request id.
pub async fn submit(connection: &Connection, request: SubmitReportRequest) -> Result<Receipt, Status> {
    submit_within(PATIENCE, connection, request).await
}

async fn submit_within(
    patience: Duration,
    connection: &Connection,
    request: SubmitReportRequest,
) -> Result<Receipt, Status> {
    patiently(patience, || async {
        IngestServiceClient::new(connection.clone()).submit_report(request.clone()).await
    })
    .await
}

async fn patiently<T, F>(patience: Duration, call: impl Fn() -> F) -> Result<T, Status>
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
        // A status with a source is this side's own: there is no server to wait for.
        let is_busy = matches!(status.code(), Code::Unavailable | Code::ResourceExhausted)
            && std::error::Error::source(&status).is_none();
        if !is_busy || started.elapsed().saturating_add(wait) > patience {
            return Err(status);
        }
        tokio::time::sleep(wait).await;
    }
}
