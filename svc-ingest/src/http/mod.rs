//! The HTTP routes: Inquest's own, Sentry's, the route for minidump uploaders, and OpenTelemetry's.

mod otlp;
mod plain;
mod request;
mod sentry;
mod sentry_api;

use axum::{
    Router,
    http::{HeaderValue, StatusCode},
    middleware::map_response,
    response::Response,
    routing::{MethodRouter, post},
};

use crate::intake::Intake;

/// These headers let a page on any site send reports. No cookies are used, so a page can do only what its key allows.
const CORS_HEADERS: [(&str, &str); 5] = [
    ("access-control-allow-origin", "*"),
    ("access-control-allow-methods", "POST"),
    ("access-control-allow-headers", "*, authorization"),
    ("access-control-expose-headers", "retry-after, x-sentry-error, x-sentry-rate-limits"),
    ("access-control-max-age", "3600"),
];

pub(crate) fn routes(intake: Intake) -> Router {
    let routes: [(&str, MethodRouter<Intake>); 8] = [
        ("/api/{project}/report", post(plain::submit)),
        ("/api/{project}/envelope", post(sentry::envelope)),
        ("/api/{project}/store", post(sentry::store)),
        ("/api/{project}/minidump", post(sentry::minidump)),
        ("/api/{project}/otlp/v1/logs", post(otlp::logs)),
        ("/api/{project}/otlp/v1/traces", post(otlp::traces)),
        ("/v1/logs", post(otlp::logs)),
        ("/v1/traces", post(otlp::traces)),
    ];
    let add = |router: Router<Intake>, (path, route): (&str, MethodRouter<Intake>)| {
        let route = route.options(StatusCode::NO_CONTENT);
        router.route(path, route.clone()).route(&format!("{path}/"), route)
    };
    let reports = routes.into_iter().fold(Router::new(), add).route_layer(map_response(allow_any_origin));
    reports.merge(sentry_api::routes()).with_state(intake)
}

async fn allow_any_origin(mut response: Response) -> Response {
    for (name, value) in CORS_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
