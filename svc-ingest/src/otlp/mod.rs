//! Handles OpenTelemetry exports, for both gRPC and HTTP.

mod json;
mod message;
mod protobuf;
mod read;
mod record;

use futures_util::future::join_all;
use inquest_platform::Caller;
use inquest_proto::v1::refusal::Reason;
use opentelemetry_proto::tonic::collector::logs::v1::{ExportLogsPartialSuccess, ExportLogsServiceResponse};
use prost::Message;
pub(crate) use read::{Export, Signal, Syntax};
pub(crate) use record::Record;
use serde_json::json;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::{
    admission::Ticket, check, drops::Protocol, intake::Intake, refusal::Refusal, senders::Sender,
    workers::Cost,
};

/// The header that names the project, for a token that is not tied to one.
pub(crate) const PROJECT_HEADER: &str = "inquest-project";
const DEFAULT_PROJECT: &str = "default";
/// The memory that an export's exceptions may use: in total, and for each byte of the export.
const MAX_RECORD_BYTES: usize = 96 << 20;
const RECORD_FACTOR: usize = 32;
/// Exceptions are converted to reports in groups of about this size, since each report copies its resource's
/// attributes.
const GROUP_BYTES: usize = 1 << 20;

impl Intake {
    /// Resolves the sender of an export. `project` is the project that the request names, if any.
    pub(crate) async fn exporter(&self, caller: &Caller, project: Option<&str>) -> Result<Sender, Refusal> {
        let project = project.or(caller.project()).unwrap_or(DEFAULT_PROJECT);
        self.with_retries(|| self.senders.to_number_or_id(caller, project)).await
    }

    /// Stores an export's exceptions, and returns the response's body. A malformed exception causes a partial success.
    /// Overload fails the whole export, and the resend then counts each exception only once.
    pub(crate) async fn export(
        &self,
        sender: Sender,
        export: Export,
        mut ticket: Ticket,
    ) -> Result<Vec<u8>, Refusal> {
        let (Export { signal, syntax, .. }, bytes) = (&export, export.body.len());
        let (signal, syntax, max_bytes) = (*signal, *syntax, self.admission.max_body_bytes());
        let room = (GROUP_BYTES + RECORD_FACTOR * bytes).min(MAX_RECORD_BYTES).min(max_bytes);
        let cost = Cost { bytes, memory: room + bytes };
        let read = self.workers.run(sender.owner, cost, move || export.exceptions(room)).await?;
        let group_bytes = read.records.iter().map(Record::report_bytes).sum::<usize>().min(GROUP_BYTES);
        ticket.grow_to((read.bytes + 2 * group_bytes).min(max_bytes)).await?;

        let (mut refused, mut cause) = (0, None);
        let mut refuse = |refusal: Refusal| {
            self.drops.refused(Protocol::Otlp, &refusal);
            refused += 1;
            cause.get_or_insert(refusal.message);
        };
        let mut records = read.records.into_iter();
        while records.len() > 0 {
            let (mut group, mut bytes) = (Vec::new(), 0);
            while let Some(record) = (bytes < GROUP_BYTES).then(|| records.next()).flatten() {
                bytes += record.report_bytes();
                group.push(record);
            }
            let checker = sender.clone();
            let check = move |record: Record| check::report(&checker, record.into_failure().into());
            let check_all = move || Vec::from_iter(group.into_iter().map(check));
            let checked = self.workers.run(sender.owner, Cost::times(6, bytes), check_all).await;
            for stored in join_all(checked.into_iter().map(async |checked| self.queue(checked?).await)).await
            {
                match stored {
                    Ok(stored) => self.drops.skipped(Protocol::Otlp, &stored.skipped),
                    Err(refusal) if refusal.is_retryable() => return Err(refusal),
                    Err(refusal) => refuse(refusal),
                }
            }
        }
        let too_many =
            Refusal::new(Reason::TooLarge, "the export has too many exceptions; send smaller batches");
        (0..read.dropped).for_each(|_| refuse(too_many.clone()));
        Ok(response_body(signal, syntax, refused, cause))
    }
}

/// Converts a refusal to a status. OTLP requires `RESOURCE_EXHAUSTED` for an export that is too large. Exporters do not
/// retry that status unless it has a `RetryInfo`.
pub(crate) fn status(refusal: Refusal) -> Status {
    if refusal.reason != Reason::TooLarge {
        return refusal.into();
    }
    let details = ErrorDetails::with_error_info(refusal.name(), "inquest", []);
    Status::with_error_details(Code::ResourceExhausted, refusal.message, details)
}

fn response_body(signal: Signal, syntax: Syntax, count: usize, first: Option<String>) -> Vec<u8> {
    match (syntax, first) {
        // The responses for logs and for spans have the same wire format.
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
