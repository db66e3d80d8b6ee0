//! Returns a JSON error when a client calls an API route that does not exist, instead of one of the console's pages.

use axum::{
    Json,
    extract::{MatchedPath, Request},
    http::{StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use serde_json::json;

const API_ROOTS: [&str; 2] = ["api", "v1"];
const MAX_SHOWN_PATH_BYTES: usize = 200;

pub(super) async fn explain(request: Request, next: Next) -> Response {
    let uri = request.uri().clone();
    if !uri.path().split('/').nth(1).is_some_and(|root| API_ROOTS.contains(&root)) {
        return next.run(request).await;
    }
    let (method, is_known) = (request.method().clone(), request.extensions().get::<MatchedPath>().is_some());
    let path = &uri.path()[..uri.path().floor_char_boundary(MAX_SHOWN_PATH_BYTES)];
    let error = |problem: String| {
        let body = Json(json!({ "error": problem, "reason": "UNSUPPORTED_ROUTE" }));
        ([(header::ACCESS_CONTROL_ALLOW_ORIGIN, "*")], body)
    };
    if !is_known {
        let problem = format!("Inquest does not support {method} {path} at this address");
        return (StatusCode::NOT_FOUND, error(problem)).into_response();
    }
    let response = next.run(request).await;
    if response.status() != StatusCode::METHOD_NOT_ALLOWED
        || response.headers().contains_key(header::CONTENT_TYPE)
    {
        return response;
    }
    let allowed = response.headers().get(header::ALLOW).map(|methods| [(header::ALLOW, methods.clone())]);
    (StatusCode::METHOD_NOT_ALLOWED, allowed, error(format!("{path} does not take {method}"))).into_response()
}
