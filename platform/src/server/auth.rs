//! Middleware for every gRPC call: it checks the token before the body is read, and opens the tracing span.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, header::AUTHORIZATION},
    middleware::Next,
    response::Response,
};
use futures_util::{FutureExt, StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyStream, StreamBody};
use tokio::sync::Semaphore;
use tonic::{Code, Status};
use tracing::Instrument;

use super::{bodies::BodyWithGuard, call_metrics::Methods};
use crate::{Access, telemetry};

/// The path prefixes that need no token, for probes and tools.
const PUBLIC_PATHS: [&str; 2] = ["/grpc.health.", "/grpc.reflection."];
/// How long a stream may outlive its token.
const RECHECK_INTERVAL: Duration = Duration::from_secs(2);
/// How many calls without a token may be open at once. Anyone can make them, and each takes memory.
const MAX_PUBLIC_CALLS: usize = 256;

#[derive(Clone)]
pub(super) struct Authenticator {
    access: Access,
    methods: Methods,
    public_calls: Arc<Semaphore>,
}

impl Authenticator {
    pub(super) fn new(access: Access, methods: Methods) -> Self {
        Self { access, methods, public_calls: Arc::new(Semaphore::new(MAX_PUBLIC_CALLS)) }
    }
}

pub(super) async fn authenticate_call(
    State(auth): State<Authenticator>,
    mut request: Request,
    next: Next,
) -> Response {
    let Authenticator { access, methods, public_calls } = auth;
    if PUBLIC_PATHS.iter().any(|prefix| request.uri().path().starts_with(prefix)) {
        return match public_calls.try_acquire_owned() {
            Ok(permit) => next.run(request).await.map(|body| Body::new(BodyWithGuard::new(body, permit))),
            Err(_) => Status::resource_exhausted("too many calls without a token are open").into_http(),
        };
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
        otel.kind = "server",
        trace_id = tracing::field::Empty
    );
    let traceparent = request.headers().get(telemetry::TRACEPARENT).and_then(|value| value.to_str().ok());
    telemetry::continue_trace(&span, traceparent.unwrap_or_default());
    let is_streaming = methods.get(request.uri().path()) == Some(&true);
    let secret = bearer(request.headers()).filter(|_| is_streaming).map(str::to_owned);
    let response = next.run(request).instrument(span).await;
    match secret.filter(|_| !response.headers().contains_key("grpc-status")) {
        Some(secret) => response.map(|body| until_revoked(body, access, secret)),
        None => response,
    }
}

/// Ends a response stream once its token is no longer valid.
fn until_revoked(body: Body, access: Access, secret: String) -> Body {
    let revoked = async move {
        loop {
            tokio::time::sleep(RECHECK_INTERVAL).await;
            if let Some(status) =
                access.authenticate(&secret).await.err().filter(|it| it.code() == Code::Unauthenticated)
            {
                return status.into_http::<()>().headers().clone();
            }
        }
    };
    let frames = stream::unfold(Some((BodyStream::new(body), revoked.boxed())), async |state| {
        let (mut frames, mut revoked) = state?;
        tokio::select! {
            frame = frames.next() => Some((frame?, Some((frames, revoked)))),
            trailers = &mut revoked => Some((Ok(Frame::trailers(trailers)), None)),
        }
    });
    Body::new(StreamBody::new(frames))
}

/// The token of an `Authorization: Bearer` header.
pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}
