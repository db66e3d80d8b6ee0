//! Serves OTLP over HTTP. Responses, including errors, use the same syntax as the request.

use axum::{
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use inquest_ingest_engine::limits;
use inquest_proto::v1::refusal::Reason;
use serde_json::json;

use super::request::HttpRequest;
use crate::{
    drops::Protocol,
    otlp::{self, Export, PROJECT_HEADER, Signal, Syntax},
    refusal::Refusal,
};

const JSON: &str = "application/json";
const PROTOBUF: &str = "application/x-protobuf";

pub(super) async fn logs(request: HttpRequest) -> Response {
    export(request, Signal::Logs).await
}

pub(super) async fn traces(request: HttpRequest) -> Response {
    export(request, Signal::Traces).await
}

async fn export(mut request: HttpRequest, signal: Signal) -> Response {
    let media_type =
        request.header("content-type").split(';').next().unwrap_or_default().trim().to_lowercase();
    let syntax = match media_type.as_str() {
        JSON => Some(Syntax::Json),
        PROTOBUF | "application/protobuf" => Some(Syntax::Protobuf),
        _ => None,
    };
    let answered = accept(&mut request, signal, syntax).await;
    let is_protobuf = syntax == Some(Syntax::Protobuf);
    let headers = [(CONTENT_TYPE, if is_protobuf { PROTOBUF } else { JSON })];
    match answered {
        Ok(body) => (headers, body).into_response(),
        Err(refusal) => {
            request.intake.drops.refused(Protocol::Otlp, &refusal);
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

async fn accept(
    request: &mut HttpRequest,
    signal: Signal,
    syntax: Option<Syntax>,
) -> Result<Vec<u8>, Refusal> {
    let key = request.key();
    let mut ticket = request.enter(key.as_deref())?;
    let caller = request.caller(key.as_deref()).await?;
    let named = Some(request.header(PROJECT_HEADER)).filter(|project| !project.is_empty());
    let sender = request.intake.exporter(&caller, request.project.as_deref().or(named)).await?;
    ticket.assign(sender.owner)?;
    let unsupported =
        || Refusal::new(Reason::Unsupported, format!("the content type must be {PROTOBUF} or {JSON}"));
    let syntax = syntax.ok_or_else(unsupported)?;
    let body = request.body(limits::EXPORT_BYTES, &mut ticket).await?;
    request.intake.export(sender, Export { signal, syntax, body }, ticket).await
}
