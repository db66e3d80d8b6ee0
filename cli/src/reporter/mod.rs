//! The client's side of the two phases: send a label, and then what the answer asks for.

mod label;
mod sharing;

use std::time::{Duration, Instant};

use anyhow::Result;
use inquest_platform::{RETRY_AFTER, ids};
use inquest_proto::v1::{
    Hit, Receipt, Report, Solution, SubmitLabelRequest, SubmitReportRequest, answer::Action,
    ingest_service_client::IngestServiceClient,
};
use inquest_stacktrace::Trace;
use serde::Serialize;
use tonic::{Code, Response, Status};
use tonic_types::StatusExt;

pub(crate) use sharing::SharingArgs;

use crate::{
    client::Client,
    output::{plain, plain_lines},
};

/// How long to keep offering a report to a server that is overloaded or restarting.
const PATIENCE: Duration = Duration::from_secs(60);
/// The fields that hold what one report says, and not what the command line does.
const CONTENT_FIELDS: [&str; 2] = ["report.text", "report.dump"];

pub(crate) struct Reporter {
    pub(crate) client: Client,
    pub(crate) sharing: SharingArgs,
    pub(crate) patience: Duration,
}

/// What became of a failure. It is counted in any case.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sent {
    /// `None` where its label was enough.
    report_id: Option<String>,
    /// What was asked for and sent.
    shared: Vec<String>,
    /// What was asked for and not sent, with the reason.
    withheld: Vec<String>,
    solution: Option<Solution>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SendError {
    /// This report's own text or dump is at fault.
    #[error("{0}")]
    Refused(String),
    /// The server, the token or the options are, so any other report would fail too.
    #[error("cannot send the report")]
    Failed(#[source] Status),
}

impl Reporter {
    pub(crate) fn new(client: Client, sharing: SharingArgs) -> Self {
        Self { client, sharing, patience: PATIENCE }
    }

    /// Sends the label of `trace` first, if there is one. `full_dump` is called only if a dump is both
    /// asked for and allowed.
    pub(crate) async fn send(
        &self,
        report: Report,
        trace: Option<&Trace>,
        full_dump: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Sent, SendError> {
        self.send_as(ids::random(), report, trace, full_dump).await
    }

    /// As [`Self::send`], with an id under which a later attempt counts once.
    pub(crate) async fn send_as(
        &self,
        request_id: String,
        mut report: Report,
        trace: Option<&Trace>,
        full_dump: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Sent, SendError> {
        let parent = self.client.project.to_string();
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
            let call =
                || async { self.client.of(IngestServiceClient::new).submit_label(request.clone()).await };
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
        let receipt = submit_within(self.patience, &self.client, request).await?;
        Ok(Sent { report_id: Some(receipt.report_id), solution: receipt.solution.or(sent.solution), ..sent })
    }
}

impl Sent {
    pub(crate) fn describe(&self) -> String {
        let mut lines =
            vec![self.report_id.as_ref().map_or("counted".into(), |id| format!("stored as {}", plain(id)))];
        lines.extend(self.shared.iter().map(|what| format!("  Also sent, on request: {}", plain(what))));
        lines.extend(self.withheld.iter().map(|what| format!("  Asked for, and not sent: {}", plain(what))));
        if let Some(Solution { text, uri }) = &self.solution {
            lines.push("  There is a solution:".into());
            lines.extend(
                [text, uri].into_iter().filter(|it| !it.is_empty()).map(|it| plain_lines(it, "    ")),
            );
        }
        lines.join("\n")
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
pub(crate) async fn submit(client: &Client, request: SubmitReportRequest) -> Result<Receipt, Status> {
    submit_within(PATIENCE, client, request).await
}

async fn submit_within(
    patience: Duration,
    client: &Client,
    request: SubmitReportRequest,
) -> Result<Receipt, Status> {
    patiently(patience, || async { client.of(IngestServiceClient::new).submit_report(request.clone()).await })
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
