//! OTLP over HTTP. The answer, also an error, is in the syntax of the request.

use axum::{
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use inquest_ingest_engine::limits;
use inquest_proto::v1::refusal::Reason;
use serde_json::json;

use super::Post;
use crate::{
    otlp::{self, Export, PROJECT_HEADER, Signal, Syntax},
    outcomes::Protocol,
    refusal::Refusal,
};

const JSON: &str = "application/json";
const PROTOBUF: &str = "application/x-protobuf";

pub(super) async fn logs(post: Post) -> Response {
    export(post, Signal::Logs).await
}

pub(super) async fn traces(post: Post) -> Response {
    export(post, Signal::Traces).await
}

async fn export(mut post: Post, signal: Signal) -> Response {
    let media_type = post.header("content-type").split(';').next().unwrap_or_default().trim().to_lowercase();
    let syntax = match media_type.as_str() {
        JSON => Some(Syntax::Json),
        PROTOBUF | "application/protobuf" => Some(Syntax::Protobuf),
        _ => None,
    };
    let answered = accept(&mut post, signal, syntax).await;
    let is_protobuf = syntax == Some(Syntax::Protobuf);
    let headers = [(CONTENT_TYPE, if is_protobuf { PROTOBUF } else { JSON })];
    match answered {
        Ok(body) => (headers, body).into_response(),
        Err(refusal) => {
            post.intake.outcomes.refused(Protocol::Otlp, &refusal);
            // Exporters retry a 503, and not a 408.
            let is_timeout = refusal.reason == Reason::Timeout;
            let status = otlp::status(refusal.clone());
            let as_json = || json!({ "code": status.code() as i32, "message": status.message() }).to_string();
            let mut response = refusal.respond_with((
                headers,
                if is_protobuf { status.details().to_vec() } else { as_json().into() },
            ));
            if is_timeout {
                *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
            }
            response
        }
    }
}

async fn accept(post: &mut Post, signal: Signal, syntax: Option<Syntax>) -> Result<Vec<u8>, Refusal> {
    let key = post.key();
    let mut ticket = post.enter(key.as_deref())?;
    let caller = post.caller(key.as_deref()).await?;
    let named = Some(post.header(PROJECT_HEADER)).filter(|project| !project.is_empty());
    let sender = post.intake.exporter(&caller, post.project.as_deref().or(named)).await?;
    ticket.assign(sender.owner)?;
    let unsupported =
        || Refusal::new(Reason::Unsupported, format!("the content type must be {PROTOBUF} or {JSON}"));
    let syntax = syntax.ok_or_else(unsupported)?;
    let body = post.body(limits::EXPORT_BYTES, &mut ticket).await?;
    post.intake.export(sender, Export { signal, syntax, body }, ticket).await
}
