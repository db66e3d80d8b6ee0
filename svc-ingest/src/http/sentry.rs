//! Serves Sentry's envelope, store and minidump endpoints. Crashpad and Breakpad use the minidump endpoint unchanged.

use std::borrow::Cow;

use axum::{
    Json,
    http::{HeaderValue, StatusCode},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use inquest_ingest_engine::{
    Content, Failure, ParsedRequest, ReadError, Skipped, encoding, limits, sentry, upload,
};
use inquest_platform::RETRY_AFTER;
use inquest_proto::v1::refusal::Reason;
use prost::Message;
use serde_json::json;

use super::request::HttpRequest;
use crate::{
    admission::{Owner, Ticket},
    body::PartialBody,
    check,
    drops::Protocol,
    intake::{Intake, QueuedReport},
    refusal::Refusal,
    senders::Sender,
    workers::Cost,
};

const ID_DIGITS: usize = 32;
const RATE_LIMITS: &str = "x-sentry-rate-limits";
/// The most memory that one byte of JSON or MessagePack can take once it is parsed.
const TREE_FACTOR: usize = 256;

/// A request whose body has been read.
struct Upload {
    protocol: Protocol,
    sender: Sender,
    ticket: Ticket,
    body: PartialBody,
}

pub(super) async fn envelope(mut request: HttpRequest) -> Response {
    let stored = async {
        let key = request.key();
        let mut ticket = request.enter(key.as_deref())?;
        // A request through a browser SDK's tunnel has its key only inside the envelope.
        let (sender, body) = if key.is_some() {
            let sender = request.sender(key.as_deref(), &mut ticket).await?;
            (sender, request.body_start(limits::UPLOAD_BYTES, &mut ticket).await?)
        } else {
            ticket.assign(Owner::ANONYMOUS)?;
            let body = request.body_start(limits::TUNNELLED_BYTES, &mut ticket).await?;
            (request.sender(sentry::envelope_dsn_key(&body.bytes).as_deref(), &mut ticket).await?, body)
        };
        let upload = Upload { protocol: Protocol::Sentry, sender, ticket, body };
        accept(&request.intake, upload, |body| sentry::read_envelope(&body)).await
    };
    let stored = stored.await;
    respond(&request.intake, Protocol::Sentry, stored, as_json)
}

pub(super) async fn store(mut request: HttpRequest) -> Response {
    let stored = async {
        let (sender, mut ticket) = request.admit().await?;
        let mut bytes = request.body(limits::EVENT_BYTES, &mut ticket).await?;
        if let Cow::Owned(event) = encoding::decode_raven(&bytes, limits::EVENT_BYTES)? {
            ticket.grow_to(event.len()).await?;
            bytes = event.into();
        }
        let body = PartialBody { bytes, truncation: None };
        accept(&request.intake, Upload { protocol: Protocol::Sentry, sender, ticket, body }, |body| {
            sentry::read_event(&body)
        })
        .await
    };
    let stored = stored.await;
    respond(&request.intake, Protocol::Sentry, stored, as_json)
}

/// Accepts a minidump. The response is only the report's id, because uploaders store the whole body as that id.
pub(super) async fn minidump(mut request: HttpRequest) -> Response {
    let stored = async {
        let (sender, mut ticket) = request.admit().await?;
        let (content_type, query) = (request.header("content-type").to_owned(), request.query());
        // Even if a form is too long, the dump or the event in it may be complete.
        let body = match content_type.to_ascii_lowercase().starts_with("multipart/") {
            true => request.body_start(limits::UPLOAD_BYTES, &mut ticket).await?,
            false => PartialBody {
                bytes: request.body(limits::UPLOAD_BYTES, &mut ticket).await?,
                truncation: None,
            },
        };
        let read = move |body: Bytes| upload::read(&content_type, &query, body);
        accept(&request.intake, Upload { protocol: Protocol::Minidump, sender, ticket, body }, read).await
    };
    let stored = stored.await;
    respond(&request.intake, Protocol::Minidump, stored, |id| as_uuid(&id.unwrap_or_default()))
}

/// Parses the body with `read`, and stores the failure if there is one.
async fn accept(
    intake: &Intake,
    upload: Upload,
    read: impl FnOnce(Bytes) -> Result<ParsedRequest, ReadError> + Send + 'static,
) -> Result<Option<QueuedReport>, Refusal> {
    let Upload { protocol, sender, mut ticket, body: PartialBody { bytes: body, truncation } } = upload;
    let bytes = body.len();
    let cost = Cost { bytes, memory: bytes + limits::TREE_BYTES.min(TREE_FACTOR * bytes) };
    let parsed = intake.workers.run(sender.owner, cost, move || read(body)).await;
    let ParsedRequest { failure, mut skipped, discarded } = match (parsed, truncation) {
        (Err(_) | Ok(ParsedRequest { failure: None, .. }), Some(cause)) => return Err(cause.into()),
        (parsed, _) => parsed?,
    };
    intake.drops.discarded(protocol, &discarded);
    let Some(mut failure) = failure else {
        intake.drops.skipped(protocol, &skipped);
        return Ok(None);
    };
    skipped.extend(decompress_dump(intake, &mut failure, &mut ticket).await?);
    let event_id = Some(failure.id.clone()).filter(|id| id.len() == ID_DIGITS && check::is_build_id(id));
    let mut checked = intake.check(sender, failure.into(), bytes).await?;
    ticket.grow_to(checked.accepted.encoded_len().min(intake.admission.max_body_bytes())).await?;
    // Users see the event id that the SDK generated, so a sample must be found by that id.
    if let Some(event_id) = event_id {
        checked.accepted.report_id = event_id;
    }
    let stored = intake.queue(checked).await?;
    intake.drops.skipped(protocol, &skipped);
    intake.drops.skipped(protocol, &stored.skipped);
    Ok(Some(stored))
}

/// Decompresses a dump that was compressed separately. If that fails, the accompanying event replaces the dump.
async fn decompress_dump(
    intake: &Intake,
    failure: &mut Failure,
    ticket: &mut Ticket,
) -> Result<Option<Skipped>, Refusal> {
    let (coding, compressed) = match &mut failure.content {
        Content::Dump(dump) if !encoding::of_dump(dump).is_empty() => {
            (encoding::of_dump(dump), std::mem::take(dump))
        }
        _ => return Ok(None),
    };
    match intake.decompress(coding, compressed.into(), limits::DUMP_BYTES, ticket).await?.whole() {
        Ok(dump) => failure.content = Content::Dump(dump.into()),
        Err(refusal) => {
            failure.content = Content::Trace(failure.fallback.take().ok_or(refusal)?);
            return Ok(Some(Skipped::DamagedPart));
        }
    }
    Ok(None)
}

/// Builds the response. `body` creates the body of a successful response from the report's id.
fn respond<B: IntoResponse>(
    intake: &Intake,
    protocol: Protocol,
    stored: Result<Option<QueuedReport>, Refusal>,
    body: impl FnOnce(Option<String>) -> B,
) -> Response {
    let refusal = match stored {
        Ok(stored) => {
            let is_limited =
                stored.as_ref().is_some_and(|it| it.skipped.contains(&Skipped::AttachmentPastQuota));
            let limit = is_limited.then(|| [(RATE_LIMITS, rate_limit("attachment", Reason::Quota))]);
            return (limit, body(stored.map(|stored| stored.receipt.report_id))).into_response();
        }
        Err(refusal) => refusal,
    };
    intake.drops.refused(protocol, &refusal);
    let cause = refusal.message.replace(|character: char| !matches!(character, ' '..='~'), "?");
    let limit = rate_limit(if refusal.affects_only_uploads { "attachment" } else { "" }, refusal.reason);
    let mut response = refusal.into_response();
    let limit = (response.status() == StatusCode::TOO_MANY_REQUESTS).then_some((RATE_LIMITS, limit));
    for (name, value) in limit.into_iter().chain([("x-sentry-error", cause)]) {
        response.headers_mut().insert(name, HeaderValue::try_from(value).expect("it is printable ASCII"));
    }
    response
}

/// Formats a header that tells an SDK to discard items of a category for a while. An empty category means all items.
fn rate_limit(category: &str, reason: Reason) -> String {
    let reason = reason.as_str_name().trim_start_matches("REASON_").to_lowercase();
    format!("{}:{category}:organization:{reason}", RETRY_AFTER.as_secs())
}

fn as_json(id: Option<String>) -> Json<serde_json::Value> {
    Json(id.map_or_else(|| json!({}), |id| json!({ "id": id })))
}

fn as_uuid(id: &str) -> String {
    [0..8, 8..12, 12..16, 16..20, 20..ID_DIGITS].map(|digits| id.get(digits).unwrap_or_default()).join("-")
}
