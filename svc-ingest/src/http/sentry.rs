//! Sentry's envelope, store and minidump endpoints. Crashpad and Breakpad use the last as they are.

use axum::{
    Json,
    http::{HeaderValue, StatusCode},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use inquest_ingest_engine::{ReadError, Reading, limits, sentry, upload};
use inquest_platform::RETRY_AFTER;
use serde_json::json;

use super::Post;
use crate::{check, intake::Intake, outcomes::Protocol, refusal::Refusal, senders::Sender};

const ID_DIGITS: usize = 32;

pub(super) async fn envelope(mut post: Post) -> Response {
    let stored = async {
        let key = post.key();
        // A browser's tunnel sends the key nowhere but in the envelope.
        let (sender, (body, _ticket)) = if key.is_some() {
            (post.sender(key).await?, post.body(limits::UPLOAD_BYTES).await?)
        } else {
            let body = post.body_under(&post.intake.strangers.clone(), limits::TUNNELLED_BYTES).await?;
            (post.sender(sentry::envelope_dsn_key(&body.0)).await?, body)
        };
        accept(&post.intake, Protocol::Sentry, sender, body, sentry::read_envelope).await
    };
    let stored = stored.await;
    answer(&post.intake, Protocol::Sentry, stored.map(as_json))
}

pub(super) async fn store(mut post: Post) -> Response {
    let stored = async {
        let sender = post.sender(post.key()).await?;
        let (body, _ticket) = post.body(limits::EVENT_BYTES).await?;
        accept(&post.intake, Protocol::Sentry, sender, body, sentry::read_event).await
    };
    let stored = stored.await;
    answer(&post.intake, Protocol::Sentry, stored.map(as_json))
}

/// Uploaders keep the answer's whole body as the report's id.
pub(super) async fn minidump(mut post: Post) -> Response {
    let stored = async {
        let sender = post.sender(post.key()).await?;
        let (body, _ticket) = post.body(limits::UPLOAD_BYTES).await?;
        let (content_type, query) = (post.header("content-type").to_owned(), post.query());
        let read = move |body: &[u8]| upload::read(&content_type, &query, body);
        accept(&post.intake, Protocol::Minidump, sender, body, read).await
    };
    let stored = stored.await;
    answer(&post.intake, Protocol::Minidump, stored.map(|id| as_uuid(&id.unwrap_or_default())))
}

/// Gives the report's id, unless the request told of no failure.
async fn accept(
    intake: &Intake,
    protocol: Protocol,
    sender: Sender,
    body: Bytes,
    read: impl FnOnce(&[u8]) -> Result<Reading, ReadError> + Send + 'static,
) -> Result<Option<String>, Refusal> {
    let checked = intake.compute(body.len(), move || {
        let Reading { failure, skipped } = read(&body)?;
        drop(body);
        let Some(failure) = failure else { return Ok((None, skipped)) };
        let event_id = Some(failure.id.clone()).filter(|id| id.len() == ID_DIGITS && check::is_build_id(id));
        let mut checked = check::report(&sender, failure.into())?;
        // Users are shown the id that the SDK made, so that is what a sample is found by.
        if let Some(event_id) = event_id {
            checked.accepted.report_id = event_id;
        }
        Ok::<_, Refusal>((Some(checked), skipped))
    });
    let (checked, skipped) = checked.await?;
    intake.outcomes.skipped(protocol, &skipped);
    let Some(checked) = checked else { return Ok(None) };
    Ok(Some(intake.queue(checked).await?.report_id))
}

fn answer(intake: &Intake, protocol: Protocol, stored: Result<impl IntoResponse, Refusal>) -> Response {
    let refusal = match stored {
        Ok(answer) => return answer.into_response(),
        Err(refusal) => refusal,
    };
    intake.outcomes.refused(protocol, &refusal);
    let cause = refusal.message.replace(|character: char| !matches!(character, ' '..='~'), "?");
    // No category means all of them.
    let limit = format!("{}::organization:{}", RETRY_AFTER.as_secs(), refusal.name().to_lowercase());
    let mut response = refusal.into_response();
    let limit =
        (response.status() == StatusCode::TOO_MANY_REQUESTS).then_some(("x-sentry-rate-limits", limit));
    for (name, value) in limit.into_iter().chain([("x-sentry-error", cause)]) {
        response.headers_mut().insert(name, HeaderValue::try_from(value).expect("it is printable ASCII"));
    }
    response
}

fn as_json(id: Option<String>) -> Json<serde_json::Value> {
    Json(id.map_or_else(|| json!({}), |id| json!({ "id": id })))
}

fn as_uuid(id: &str) -> String {
    [0..8, 8..12, 12..16, 16..20, 20..ID_DIGITS].map(|digits| id.get(digits).unwrap_or_default()).join("-")
}
