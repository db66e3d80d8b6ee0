//! The gRPC side: `IngestService`, and OpenTelemetry's services for logs and traces.
//!
//! These are not generated servers, which would read and decode a whole message before any limit on
//! memory could refuse it, and would end a stream at the first message that is damaged or too large.

mod frames;
mod stream;

use std::{
    convert::Infallible,
    task::{Context, Poll},
};

use axum::{body::Body, http::Request, response::Response};
use futures_util::{FutureExt, future::BoxFuture};
use inquest_ingest_engine::limits;
use inquest_platform::{Caller, Server};
use inquest_proto::v1::{
    BatchSubmitLabelsResponse, SubmitLabelRequest, ingest_service_server, refusal::Reason,
};
use prost::Message;
use tonic::{Status, server::NamedService};

use crate::{
    check::Offer,
    http::header,
    intake::Intake,
    labels,
    otlp::{self, Export, Signal, Syntax},
    outcomes::Protocol,
    refusal::Refusal,
    wire,
};
use frames::Messages;

const SERVICES: [&str; 3] = [
    ingest_service_server::SERVICE_NAME,
    "opentelemetry.proto.collector.logs.v1.LogsService",
    "opentelemetry.proto.collector.trace.v1.TraceService",
];

pub(crate) fn add_services(server: &mut Server, intake: &Intake) {
    server.add_service(Service::<0>(intake.clone()));
    server.add_service(Service::<1>(intake.clone()));
    server.add_service(Service::<2>(intake.clone()));
}

/// The service at this position of [`SERVICES`].
#[derive(Clone)]
struct Service<const POSITION: usize>(Intake);

impl<const POSITION: usize> NamedService for Service<POSITION> {
    const NAME: &'static str = SERVICES[POSITION];
}

impl<const POSITION: usize> tower::Service<Request<tonic::body::Body>> for Service<POSITION> {
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<tonic::body::Body>) -> Self::Future {
        serve(self.0.clone(), POSITION, request.map(Body::new)).map(Ok).boxed()
    }
}

async fn serve(intake: Intake, service: usize, request: Request<Body>) -> Response {
    let (mut head, body) = request.into_parts();
    let messages = Messages::new(intake.clone(), &head.headers, body);
    let Some(caller) = head.extensions.remove::<Caller>() else {
        return Status::unauthenticated("the call has no token").into_http();
    };
    let project = Some(header(&head.headers, otlp::PROJECT_HEADER)).filter(|project| !project.is_empty());
    let answer = match (service, head.uri.path().rsplit('/').next().unwrap_or_default()) {
        (0, "StreamReports") => return stream::serve(intake, &head.headers, messages),
        (0, "SubmitReport") => submit_report(&intake, &caller, messages).await,
        (0, "SubmitLabel") => submit_label(&intake, &caller, messages).await,
        (0, "BatchSubmitLabels") => submit_labels(&intake, &caller, messages).await,
        (1, "Export") => export(&intake, &caller, project, Signal::Logs, messages).await,
        (2, "Export") => export(&intake, &caller, project, Signal::Traces, messages).await,
        (_, method) => Err(Refusal::new(Reason::Unsupported, format_args!("there is no method {method}"))),
    };
    match answer {
        Ok(message) => frames::single(&message),
        Err(refusal) => {
            intake.outcomes.refused(if service == 0 { Protocol::Grpc } else { Protocol::Otlp }, &refusal);
            Status::from(refusal).into_http()
        }
    }
}

async fn submit_report(intake: &Intake, caller: &Caller, messages: Messages) -> Result<Vec<u8>, Refusal> {
    let (bytes, _ticket) = messages.only(limits::UPLOAD_BYTES).await?;
    intake.check_room()?;
    let size = bytes.len();
    let request = intake.compute(size, move || wire::report_request(&bytes)).await?;
    let sender = intake.senders.to_parent(caller, &request.parent).await?;
    Ok(intake.accept(sender, Offer::from(request), size).await?.encode_to_vec())
}

async fn submit_label(intake: &Intake, caller: &Caller, messages: Messages) -> Result<Vec<u8>, Refusal> {
    let (bytes, _ticket) = messages.only(limits::EVENT_BYTES).await?;
    let SubmitLabelRequest { parent, hit, request_id } = wire::decode(&bytes)?;
    let sender = intake.senders.to_parent(caller, &parent).await?;
    Ok(intake.answer_hit(&sender, hit.unwrap_or_default(), &request_id).await?.encode_to_vec())
}

async fn submit_labels(intake: &Intake, caller: &Caller, messages: Messages) -> Result<Vec<u8>, Refusal> {
    let (bytes, _ticket) = messages.only(limits::BATCH_BYTES).await?;
    let size = bytes.len();
    let request = intake.compute(size, move || wire::labels_request(&bytes)).await?;
    let sender = intake.senders.to_parent(caller, &request.parent).await?;
    let sorted = intake.compute(size, move || labels::sort(&sender, request.hits)).await;
    let answers = intake.answer_batch(sorted, &request.request_id).await?;
    Ok(BatchSubmitLabelsResponse { answers }.encode_to_vec())
}

async fn export(
    intake: &Intake,
    caller: &Caller,
    project: Option<&str>,
    signal: Signal,
    messages: Messages,
) -> Result<Vec<u8>, Refusal> {
    let sender = intake.exporter(caller, project).await?;
    let (body, _ticket) = messages.only(limits::BATCH_BYTES).await?;
    intake.export(sender, Export { signal, syntax: Syntax::Protobuf, body }).await
}

impl From<inquest_proto::v1::SubmitReportRequest> for Offer {
    fn from(request: inquest_proto::v1::SubmitReportRequest) -> Self {
        Self { report: request.report.unwrap_or_default(), request_id: request.request_id, ..Self::default() }
    }
}
