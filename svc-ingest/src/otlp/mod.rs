//! Takes OpenTelemetry's exports, over gRPC and HTTP alike, and answers them.

mod read;

use futures_util::future::join_all;
use inquest_ingest_engine::Failure;
use inquest_platform::Caller;
use opentelemetry_proto::tonic::collector::logs::v1::{ExportLogsPartialSuccess, ExportLogsServiceResponse};
use prost::Message;
pub(crate) use read::{Export, Signal, Syntax};
use serde_json::json;

use crate::{check, intake::Intake, outcomes::Protocol, refusal::Refusal, senders::Sender};

/// Names the project for a token that has none of its own.
pub(crate) const PROJECT_HEADER: &str = "inquest-project";
const DEFAULT_PROJECT: &str = "default";

impl Intake {
    /// `project` is what the request names, if it does.
    pub(crate) async fn exporter(&self, caller: &Caller, project: Option<&str>) -> Result<Sender, Refusal> {
        self.senders.to_number_or_id(caller, project.or(caller.project()).unwrap_or(DEFAULT_PROJECT)).await
    }

    /// Stores an export's exceptions, and gives the body of the answer. One that is malformed makes a
    /// partial success. Overload fails the whole export, whose resend then counts each exception once.
    pub(crate) async fn export(&self, sender: Sender, export: Export) -> Result<Vec<u8>, Refusal> {
        let Export { signal, syntax, .. } = export;
        let checked = self.compute(export.body.len(), move || {
            let check = |failure: Failure| check::report(&sender, failure.into());
            export.failures().map(|failures| failures.into_iter().map(check).collect::<Vec<_>>())
        });
        let queued = checked.await?.into_iter().map(async |checked| self.queue(checked?).await);
        let refusals: Vec<_> = join_all(queued).await.into_iter().filter_map(Result::err).collect();
        if let Some(passing) = refusals.iter().find(|refusal| refusal.passes()) {
            return Err(passing.clone());
        }
        refusals.iter().for_each(|refusal| self.outcomes.refused(Protocol::Otlp, refusal));
        Ok(answer(signal, syntax, &refusals))
    }
}

fn answer(signal: Signal, syntax: Syntax, refusals: &[Refusal]) -> Vec<u8> {
    let (count, first) = (refusals.len(), refusals.first().map(|refusal| refusal.message.clone()));
    match (syntax, first) {
        // The answers for logs and for spans have the same fields.
        (Syntax::Protobuf, first) => {
            let partial = |error_message| ExportLogsPartialSuccess {
                rejected_log_records: count as i64,
                error_message,
            };
            ExportLogsServiceResponse { partial_success: first.map(partial) }.encode_to_vec()
        }
        (Syntax::Json, None) => b"{}".into(),
        (Syntax::Json, Some(message)) => {
            let key = match signal {
                Signal::Logs => "rejectedLogRecords",
                Signal::Traces => "rejectedSpans",
            };
            json!({ "partialSuccess": { key: count.to_string(), "errorMessage": message } })
                .to_string()
                .into()
        }
    }
}
