//! Errors in the form that sentry-cli shows to its user: an object with the one key `detail`.

use std::fmt::Display;

use axum::{
    Json,
    http::{HeaderMap, Method, StatusCode, Uri, header::RETRY_AFTER as RETRY_AFTER_HEADER},
    response::{IntoResponse, Response},
};
use inquest_ingest_engine::ReadError;
use inquest_mappings::MappingError;
use inquest_platform::RETRY_AFTER;
use inquest_proto::names::NameError;
use serde_json::{Value, json};
use tonic::{Code, Status};

use crate::{headers::header, refusal::Refusal};

const MAX_DETAIL_BYTES: usize = 2000;
/// Older versions of sentry-cli try these routes, and continue if the status is 404.
const OPTIONAL_ROUTES: [&str; 3] = ["/reprocessing", "/dsyms/associate", "/region"];

pub(super) type ApiResult<T = Json<Value>> = Result<T, ApiError>;

#[derive(Debug)]
pub(super) struct ApiError {
    pub(super) status: StatusCode,
    pub(super) detail: String,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, detail: impl Display) -> Self {
        let mut detail = detail.to_string();
        detail.truncate(detail.floor_char_boundary(MAX_DETAIL_BYTES));
        Self { status, detail }
    }

    pub(super) fn invalid(detail: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub(super) fn is_retryable(&self) -> bool {
        self.status == StatusCode::TOO_MANY_REQUESTS || self.status.is_server_error()
    }
}

pub(super) async fn unsupported_route(method: Method, uri: Uri, headers: HeaderMap) -> ApiError {
    // For a 404, sentry-cli hides the detail and claims that the organization or the project does not exist.
    let is_sentry_cli = header(&headers, "user-agent").starts_with("sentry-cli/");
    let is_optional = OPTIONAL_ROUTES.iter().any(|route| uri.path().trim_end_matches('/').ends_with(route));
    let status =
        if is_sentry_cli && !is_optional { StatusCode::NOT_IMPLEMENTED } else { StatusCode::NOT_FOUND };
    unsupported(status, &method, &uri)
}

pub(super) async fn unsupported_method(method: Method, uri: Uri) -> ApiError {
    unsupported(StatusCode::METHOD_NOT_ALLOWED, &method, &uri)
}

fn unsupported(status: StatusCode, method: &Method, uri: &Uri) -> ApiError {
    let served = "The supported parts of Sentry's web API are releases, deploys, debug files and source maps";
    ApiError::new(status, format_args!("Inquest does not support {method} {}. {served}", uri.path()))
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal.statuses().1, refusal.message)
    }
}

impl From<ReadError> for ApiError {
    fn from(error: ReadError) -> Self {
        Refusal::from(error).into()
    }
}

impl From<inquest_platform::Error> for ApiError {
    fn from(error: inquest_platform::Error) -> Self {
        Refusal::from(error).into()
    }
}

impl From<NameError> for ApiError {
    fn from(error: NameError) -> Self {
        Self::invalid(error)
    }
}

impl From<MappingError> for ApiError {
    fn from(error: MappingError) -> Self {
        let is_too_large = matches!(error, MappingError::PastLimit(_));
        Self::new(if is_too_large { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::BAD_REQUEST }, error)
    }
}

impl From<Status> for ApiError {
    fn from(status: Status) -> Self {
        let code = match status.code() {
            Code::InvalidArgument | Code::FailedPrecondition | Code::OutOfRange => StatusCode::BAD_REQUEST,
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::AlreadyExists => StatusCode::CONFLICT,
            Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(code, status.message())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let is_overload =
            matches!(self.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
        let retry = is_overload.then(|| [(RETRY_AFTER_HEADER, RETRY_AFTER.as_secs())]);
        (self.status, retry, Json(json!({ "detail": self.detail }))).into_response()
    }
}
