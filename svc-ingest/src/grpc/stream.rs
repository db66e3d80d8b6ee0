//! `StreamReports` as a pipeline. The reports that have arrived are checked together on another
//! thread, while earlier ones wait for the disk and later ones are read.

use std::sync::{Arc, OnceLock};

use axum::{http::HeaderMap, response::Response};
use futures_util::{Stream, StreamExt, future::join_all, stream};
use inquest_ingest_engine::limits;
use inquest_platform::{Error, bearer};
use inquest_proto::v1::{StreamReportsResponse, stream_reports_response::Outcome};
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;

use super::frames::{self, Messages, Received};
use crate::{
    admission::Ticket,
    check::{self, Checked},
    intake::Intake,
    outcomes::Protocol,
    refusal::Refusal,
    senders::Sender,
    wire,
};

const GROUP_REPORTS: usize = 64;
const GROUPS_IN_CHECK: usize = 2;
const GROUPS_IN_QUEUE: usize = 12;
/// A stream with this much under way is read no further, which slows its client down.
const WINDOW_BYTES: usize = 16 << 20;

/// What a group holds until it is answered.
type Shares = (Vec<Ticket>, Vec<OwnedSemaphorePermit>);

pub(super) fn serve(intake: Intake, headers: &HeaderMap, messages: Messages) -> Response {
    let secret: Arc<str> = bearer(headers).unwrap_or_default().into();
    let (ending, checker) = (Arc::new(OnceLock::new()), intake.clone());
    let answers = receive(intake.clone(), messages, ending.clone())
        .ready_chunks(GROUP_REPORTS)
        .map(move |group| check_group(checker.clone(), secret.clone(), group))
        .buffered(GROUPS_IN_CHECK)
        .map(move |(reports, shares)| queue_group(intake.clone(), reports, shares))
        .buffered(GROUPS_IN_QUEUE);
    frames::respond(answers, move || ending.get().cloned().map_or_else(|| Status::ok(""), Status::from))
}

/// What cuts the stream short is left in `ending`, so that all that came before is still answered.
fn receive(
    intake: Intake,
    messages: Messages,
    ending: Arc<OnceLock<Refusal>>,
) -> impl Stream<Item = (Received, OwnedSemaphorePermit)> {
    let state = (intake, messages, ending, Arc::new(Semaphore::new(WINDOW_BYTES)));
    stream::unfold(state, async |(intake, mut messages, ending, window)| {
        let next = async {
            let Some(prefix) = messages.prefix().await? else { return Ok(None) };
            intake.await_room().await;
            let room = window.clone().acquire_many_owned(prefix.length.min(WINDOW_BYTES) as u32).await;
            Ok(Some(messages.message(prefix, limits::UPLOAD_BYTES).await?).zip(room.ok()))
        };
        match intake
            .platform
            .stopping()
            .run_until_cancelled(next)
            .await
            .unwrap_or_else(|| Err(Error::Stopping.into()))
        {
            Ok(item) => Some((item?, (intake, messages, ending, window))),
            Err(refusal) => {
                intake.outcomes.refused(Protocol::Grpc, ending.get_or_init(|| refusal));
                None
            }
        }
    })
}

async fn check_group(
    intake: Intake,
    secret: Arc<str>,
    group: Vec<(Received, OwnedSemaphorePermit)>,
) -> (Vec<Result<Checked, Refusal>>, Shares) {
    // A stream may outlive its token.
    let caller = intake.platform.access().authenticate(&secret).await.map_err(Refusal::from);
    let (mut offers, mut shares, mut bytes) = (Vec::new(), Shares::default(), 0);
    let mut last: Option<(String, Sender)> = None;
    for (received, room) in group {
        shares.1.push(room);
        let offer = async {
            let (message, ticket) = received?;
            intake.check_room()?;
            shares.0.push(ticket);
            bytes += message.len();
            let request = intake.compute(message.len(), move || wire::report_request(&message)).await?;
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
            Ok::<_, Refusal>((sender, request.into()))
        };
        offers.push(offer.await);
    }
    let check = |offer: Result<_, _>| offer.and_then(|(sender, offer)| check::report(&sender, offer));
    (intake.compute(bytes, move || offers.into_iter().map(check).collect()).await, shares)
}

async fn queue_group(intake: Intake, reports: Vec<Result<Checked, Refusal>>, _shares: Shares) -> Vec<u8> {
    let queue = |report: Result<Checked, Refusal>| async { intake.queue(report?).await };
    let mut answers = Vec::new();
    for receipt in join_all(reports.into_iter().map(queue)).await {
        let receipt = receipt.inspect_err(|refusal| intake.outcomes.refused(Protocol::Grpc, refusal));
        let outcome = receipt.map_or_else(|refusal| Outcome::Refusal(refusal.into()), Outcome::Receipt);
        frames::push(&mut answers, &StreamReportsResponse { outcome: Some(outcome) }.encode_to_vec());
    }
    answers
}
