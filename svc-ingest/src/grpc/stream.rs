//! Implements `StreamReports` as a pipeline. Each group of reports is checked on another thread, while earlier groups
//! wait for the disk and later ones are read.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{http::HeaderMap, response::Response};
use futures_util::{Stream, StreamExt, future::join_all, stream};
use inquest_ingest_engine::limits;
use inquest_platform::{Error, bearer};
use inquest_proto::v1::{StreamReportsResponse, refusal::Reason, stream_reports_response::Outcome};
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;

use super::frames::{self, Messages, Received};
use crate::{
    admission::{Owner, Ticket},
    check::{self, CheckedReport, Submission},
    drops::Protocol,
    intake::Intake,
    refusal::Refusal,
    senders::Sender,
    wire,
    workers::Cost,
};

pub(super) const STREAMING_METHOD: &str = "StreamReports";
const GROUP_REPORTS: usize = 64;
const GROUPS_IN_CHECK: usize = 2;
const GROUPS_IN_QUEUE: usize = 12;
/// Reading pauses while a stream has this many bytes in flight, which slows its client down.
const WINDOW_BYTES: usize = 16 << 20;
/// How long a stream pauses when its project's share of the queue is full. Refusing everything that the client can send
/// would cost both sides more.
const REFUSAL_PAUSE: Duration = Duration::from_secs(1);

/// The capacity that a group of reports holds until it has been answered.
type Shares = (Vec<Ticket>, Vec<OwnedSemaphorePermit>);

/// The state that the stages of one stream share.
struct Call {
    intake: Intake,
    secret: String,
    sender: Owner,
    project: Owner,
    /// The error that ended the stream. All earlier messages are still answered.
    fatal_error: OnceLock<Refusal>,
    is_overloaded: AtomicBool,
}

pub(super) fn serve(
    intake: Intake,
    headers: &HeaderMap,
    (sender, project): (Owner, Owner),
    messages: Messages,
) -> Response {
    let (secret, (fatal_error, is_overloaded)) =
        (bearer(headers).unwrap_or_default().into(), Default::default());
    let call = Arc::new(Call { intake, secret, sender, project, fatal_error, is_overloaded });
    let (checked, queued) = (call.clone(), call.clone());
    let answers = receive(call.clone(), messages)
        .ready_chunks(GROUP_REPORTS)
        .map(move |group| check_group(checked.clone(), group))
        .buffered(GROUPS_IN_CHECK)
        .map(move |(reports, shares)| queue_group(queued.clone(), reports, shares))
        .buffered(GROUPS_IN_QUEUE);
    frames::respond(answers, move || {
        call.fatal_error.get().cloned().map_or_else(|| Status::ok(""), Status::from)
    })
}

fn receive(call: Arc<Call>, messages: Messages) -> impl Stream<Item = (Received, OwnedSemaphorePermit)> {
    let state = (call, messages, Arc::new(Semaphore::new(WINDOW_BYTES)));
    stream::unfold(state, async |(call, mut messages, window)| {
        let intake = &call.intake;
        let next = async {
            let Some(prefix) = messages.prefix().await? else { return Ok(None) };
            if call.is_overloaded.swap(false, Relaxed) {
                tokio::time::sleep(REFUSAL_PAUSE).await;
            }
            let room = window.clone().acquire_many_owned(prefix.length.min(WINDOW_BYTES) as u32).await;
            let ticket = intake.admission.enter_stream(call.sender, call.project).await;
            Ok(Some(messages.message(prefix, limits::UPLOAD_BYTES, ticket).await?).zip(room.ok()))
        };
        match intake
            .platform
            .stopping()
            .run_until_cancelled(next)
            .await
            .unwrap_or_else(|| Err(Error::Stopping.into()))
        {
            Ok(item) => Some((item?, (call, messages, window))),
            Err(refusal) => {
                intake.drops.refused(Protocol::Grpc, call.fatal_error.get_or_init(|| refusal));
                None
            }
        }
    })
}

async fn check_group(
    call: Arc<Call>,
    group: Vec<(Received, OwnedSemaphorePermit)>,
) -> (Vec<Result<CheckedReport, Refusal>>, Shares) {
    let intake = &call.intake;
    // The token is checked for every group, because it may be revoked while the stream is open.
    let caller = intake.platform.access().authenticate(&call.secret).await.map_err(Refusal::from);
    let (mut submissions, mut shares, mut cost) = (Vec::new(), Shares::default(), Cost::default());
    let mut last: Option<(String, Sender)> = None;
    for (received, room) in group {
        shares.1.push(room);
        let submission = async {
            let (message, ticket) = received?;
            shares.0.push(ticket);
            let bytes = message.len();
            let request =
                intake.workers.run(call.project, wire::cost(bytes), || wire::report_request(message)).await?;
            let sender = match &last {
                Some((parent, sender)) if *parent == request.parent => sender.clone(),
                _ => {
                    let sender = intake
                        .senders
                        .to_parent(caller.as_ref().map_err(Clone::clone)?, &request.parent)
                        .await?;
                    last.insert((request.parent.clone(), sender)).1.clone()
                }
            };
            intake.admission.backlog().check(Some(sender.owner))?;
            let submission = Submission::from(request);
            cost = cost + submission.cost(bytes);
            Ok::<_, Refusal>((sender, submission))
        };
        submissions.push(submission.await);
    }
    let check = |submission: Result<_, _>| {
        submission.and_then(|(sender, submission)| check::report(&sender, submission))
    };
    (
        intake.workers.run(call.project, cost, move || submissions.into_iter().map(check).collect()).await,
        shares,
    )
}

async fn queue_group(
    call: Arc<Call>,
    reports: Vec<Result<CheckedReport, Refusal>>,
    _shares: Shares,
) -> Vec<u8> {
    let intake = &call.intake;
    let queue = |report: Result<CheckedReport, Refusal>| async { intake.queue(report?).await };
    let mut answers = Vec::new();
    for stored in join_all(reports.into_iter().map(queue)).await {
        let outcome = match stored {
            Ok(stored) => {
                intake.drops.skipped(Protocol::Grpc, &stored.skipped);
                Outcome::Receipt(stored.receipt)
            }
            Err(refusal) => {
                intake.drops.refused(Protocol::Grpc, &refusal);
                call.is_overloaded.fetch_or(refusal.reason == Reason::Backlog, Relaxed);
                Outcome::Refusal(refusal.into())
            }
        };
        frames::push(&mut answers, &StreamReportsResponse { outcome: Some(outcome) }.encode_to_vec());
    }
    answers
}
