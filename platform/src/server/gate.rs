//! Stands before every gRPC call: it checks the token before any body is read, and opens the span.

use axum::{
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, header::AUTHORIZATION},
    middleware::Next,
    response::Response,
};
use tonic::Status;
use tracing::Instrument;

use crate::{Access, telemetry};

/// Probes and tools call these without a token.
const OPEN_PATHS: [&str; 2] = ["/grpc.health.", "/grpc.reflection."];

pub(super) async fn admit(State(access): State<Access>, mut request: Request, next: Next) -> Response {
    if OPEN_PATHS.iter().any(|prefix| request.uri().path().starts_with(prefix)) {
        return next.run(request).await;
    }
    let caller = match bearer(request.headers()) {
        Some(secret) => access.authenticate(secret).await,
        None => Err(Status::unauthenticated("send a token as the metadata `authorization: Bearer TOKEN`")),
    };
    match caller {
        Ok(caller) => drop(request.extensions_mut().insert(caller)),
        Err(status) => return status.into_http::<Body>(),
    }
    let span = tracing::info_span!(
        "call",
        otel.name = request.uri().path().trim_start_matches('/'),
        otel.kind = "server"
    );
    let traceparent = request.headers().get(telemetry::TRACEPARENT).and_then(|value| value.to_str().ok());
    telemetry::continue_trace(&span, traceparent.unwrap_or_default());
    next.run(request).instrument(span).await
}

/// The token of an `Authorization: Bearer` header.
pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}
