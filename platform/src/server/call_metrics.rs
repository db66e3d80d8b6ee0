//! Middleware that counts each call, and measures the time until its response headers.

use std::{collections::HashMap, sync::Arc, time::Instant};

use axum::{
    extract::{MatchedPath, Request, State},
    middleware::Next,
    response::Response,
};
use tonic::Code;

use super::headers::FORWARDED;
use crate::metrics;

/// The path of every gRPC method, with whether the method streams its response.
pub(super) type Methods = Arc<HashMap<String, bool>>;

pub(super) fn methods(extra: &[&str]) -> Methods {
    let own = inquest_proto::internal::methods().into_iter().map(|it| (it.path(), it.is_server_streaming));
    Arc::new(own.chain(extra.iter().map(|path| ((*path).to_owned(), false))).collect())
}

pub(super) async fn call(State(methods): State<Methods>, request: Request, next: Next) -> Response {
    // A forwarded call is counted by the process that first received it. An unknown path is not counted, because it
    // would become a metric label.
    let is_own = !request.headers().contains_key(FORWARDED);
    let (known, started) = (methods.get_key_value(request.uri().path()).filter(|_| is_own), Instant::now());
    let response = next.run(request).await;
    if let Some((path, _)) = known {
        let code =
            response.headers().get("grpc-status").map_or(Code::Ok, |it| Code::from_bytes(it.as_bytes()));
        metrics::count_call(&path[1..], &format!("{code:?}"), started.elapsed());
    }
    response
}

pub(super) async fn request(request: Request, next: Next) -> Response {
    let (route, started) = (request.extensions().get::<MatchedPath>().cloned(), Instant::now());
    let response = next.run(request).await;
    if let Some(route) = route {
        metrics::count_call(route.as_str(), response.status().as_str(), started.elapsed());
    }
    response
}
