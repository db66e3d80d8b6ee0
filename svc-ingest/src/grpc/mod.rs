//! The gRPC endpoints: `IngestService`, and OpenTelemetry's services for logs and traces.
//!
//! The servers are written by hand. A generated server would read and decode a whole message before a memory limit
//! could refuse it, and would end a stream at the first message that is damaged or too large.

mod frames;
mod guard;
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
    admission::{Owner, Ticket},
    check::Submission,
    crash_keys,
    drops::Protocol,
    headers::header,
    intake::Intake,
    otlp::{self, Export, Signal, Syntax},
    refusal::Refusal,
    wire,
    workers::Cost,
};
use frames::Messages;
use stream::STREAMING_METHOD;

const SERVICES: [&str; 3] = [
    ingest_service_server::SERVICE_NAME,
    "opentelemetry.proto.collector.logs.v1.LogsService",
    "opentelemetry.proto.collector.trace.v1.TraceService",
];
/// The memory that a decoded hit and its answer use in addition to their strings.
const HIT_BYTES: usize = 512;

pub(crate) fn add_services(server: &mut Server, intake: &Intake) {
    server.add_service(Service::<0>(intake.clone()));
    server.add_service(Service::<1>(intake.clone()));
    server.add_service(Service::<2>(intake.clone()));
    for (position, service) in SERVICES.into_iter().enumerate() {
        server.guard(service, guard::new(intake.clone(), protocol(position)));
    }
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
    // A token for all projects counts as a separate owner.
    let owner = Owner::project(caller.project().unwrap_or(caller.name()));
    let method = head.uri.path().rsplit('/').next().unwrap_or_default();
    if (service, method) == (0, STREAMING_METHOD) {
        let sender = Owner::of_call(&head.headers, &head.extensions);
        return stream::serve(intake, &head.headers, (sender, owner), messages);
    }
    let answer = async {
        let mut ticket = guard::ticket(&intake, &head.headers, &head.extensions)?;
        ticket.assign(owner)?;
        let project = Some(header(&head.headers, otlp::PROJECT_HEADER)).filter(|project| !project.is_empty());
        let call = Call { intake: &intake, caller: &caller, messages, ticket };
        match (service, method) {
            (0, "SubmitReport") => submit_report(call).await,
            (0, "SubmitLabel") => submit_crash_key(call).await,
            (0, "BatchSubmitLabels") => submit_crash_keys(call).await,
            (1, "Export") => export(call, project, Signal::Logs).await,
            (2, "Export") => export(call, project, Signal::Traces).await,
            _ => Err(Refusal::new(Reason::Unsupported, format_args!("there is no method {method}"))),
        }
    };
    match answer.await {
        Ok(message) => frames::single(&message),
        Err(refusal) => {
            intake.drops.refused(protocol(service), &refusal);
            (if service == 0 { Status::from(refusal) } else { otlp::status(refusal) }).into_http()
        }
    }
}

fn protocol(service: usize) -> Protocol {
    if service == 0 { Protocol::Grpc } else { Protocol::Otlp }
}

/// An admitted unary call whose message has not been read yet.
struct Call<'a> {
    intake: &'a Intake,
    caller: &'a Caller,
    messages: Messages,
    ticket: Ticket,
}

async fn submit_report(Call { intake, caller, messages, mut ticket }: Call<'_>) -> Result<Vec<u8>, Refusal> {
    let bytes = messages.single_message(limits::UPLOAD_BYTES, &mut ticket).await?;
    let size = bytes.len();
    let request =
        intake.workers.run(ticket.project(), wire::cost(size), || wire::report_request(bytes)).await?;
    let sender = intake.senders.to_parent(caller, &request.parent).await?;
    let stored = intake.queue(intake.check(sender, Submission::from(request), size).await?).await?;
    intake.drops.skipped(Protocol::Grpc, &stored.skipped);
    Ok(stored.receipt.encode_to_vec())
}

async fn submit_crash_key(
    Call { intake, caller, messages, mut ticket }: Call<'_>,
) -> Result<Vec<u8>, Refusal> {
    let bytes = messages.single_message(limits::EVENT_BYTES, &mut ticket).await?;
    let SubmitLabelRequest { parent, hit, request_id } = wire::decode(bytes)?;
    let sender = intake.senders.to_parent(caller, &parent).await?;
    Ok(intake.answer_hit(&sender, hit.unwrap_or_default(), &request_id).await?.encode_to_vec())
}

async fn submit_crash_keys(
    Call { intake, caller, messages, mut ticket }: Call<'_>,
) -> Result<Vec<u8>, Refusal> {
    let bytes = messages.single_message(limits::BATCH_BYTES, &mut ticket).await?;
    let (size, owner) = (bytes.len(), ticket.project());
    let request = intake.workers.run(owner, wire::cost(size), move || wire::batch_request(&bytes)).await?;
    ticket.grow_to((size + request.hits.len() * HIT_BYTES).min(intake.admission.max_body_bytes())).await?;
    let sender = intake.senders.to_parent(caller, &request.parent).await?;
    let grouped = intake
        .workers
        .run(owner, Cost::times(2, size), move || crash_keys::group_hits(&sender, request.hits))
        .await;
    let answers = intake.answer_batch(grouped, &request.request_id).await?;
    Ok(BatchSubmitLabelsResponse { answers }.encode_to_vec())
}

async fn export(call: Call<'_>, project: Option<&str>, signal: Signal) -> Result<Vec<u8>, Refusal> {
    let Call { intake, caller, messages, mut ticket } = call;
    let sender = intake.exporter(caller, project).await?;
    let body = messages.single_message(limits::EXPORT_BYTES, &mut ticket).await?;
    intake.export(sender, Export { signal, syntax: Syntax::Protobuf, body }, ticket).await
}

impl From<inquest_proto::v1::SubmitReportRequest> for Submission {
    fn from(request: inquest_proto::v1::SubmitReportRequest) -> Self {
        Self { report: request.report.unwrap_or_default(), request_id: request.request_id, ..Self::default() }
    }
}
