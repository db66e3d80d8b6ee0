//! The reason why something was not stored, and its representation in gRPC and HTTP.

use std::fmt::Display;

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header::RETRY_AFTER as RETRY_AFTER_HEADER},
    response::{IntoResponse, Response},
};
use inquest_ingest_engine::ReadError;
use inquest_platform::{Error, RETRY_AFTER};
use inquest_proto::v1::{self, refusal::Reason};
use serde_json::json;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

/// A gRPC status is sent in headers, whose size clients and proxies limit.
const MAX_MESSAGE_BYTES: usize = 1000;

#[derive(Debug, Clone)]
pub(crate) struct Refusal {
    pub(crate) reason: Reason,
    pub(crate) message: String,
    /// The field at fault, such as `report.program`.
    field: Option<&'static str>,
    /// Whether a report without dumps and attachments would still be accepted.
    pub(crate) affects_only_uploads: bool,
}

impl Refusal {
    pub(crate) fn new(reason: Reason, message: impl Display) -> Self {
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { reason, message, field: None, affects_only_uploads: false }
    }

    pub(crate) fn malformed(field: &'static str, problem: impl Display) -> Self {
        Self::new(Reason::Malformed, problem).in_field(field)
    }

    pub(crate) fn in_field(self, field: &'static str) -> Self {
        Self { field: Some(field), ..Self::new(self.reason, format_args!("{field}: {}", self.message)) }
    }

    pub(crate) fn for_uploads_only(self) -> Self {
        Self { affects_only_uploads: true, ..self }
    }

    /// Whether the same request may succeed later.
    pub(crate) fn is_retryable(&self) -> bool {
        matches!(self.statuses().0, Code::ResourceExhausted | Code::Unavailable)
    }

    /// The reason's name without its prefix.
    pub(crate) fn name(&self) -> &'static str {
        self.reason.as_str_name().trim_start_matches("REASON_")
    }

    pub(crate) fn statuses(&self) -> (Code, StatusCode) {
        match self.reason {
            Reason::Malformed | Reason::NoTrace => (Code::InvalidArgument, StatusCode::BAD_REQUEST),
            Reason::TooLarge => (Code::InvalidArgument, StatusCode::PAYLOAD_TOO_LARGE),
            Reason::Unsupported => (Code::Unimplemented, StatusCode::UNSUPPORTED_MEDIA_TYPE),
            Reason::Unauthenticated => (Code::Unauthenticated, StatusCode::UNAUTHORIZED),
            Reason::Forbidden => (Code::PermissionDenied, StatusCode::FORBIDDEN),
            Reason::UnknownProject => (Code::NotFound, StatusCode::NOT_FOUND),
            Reason::TooManyRequests | Reason::TooManyBytes | Reason::Backlog | Reason::Quota => {
                (Code::ResourceExhausted, StatusCode::TOO_MANY_REQUESTS)
            }
            Reason::Timeout => (Code::Unavailable, StatusCode::REQUEST_TIMEOUT),
            Reason::Unavailable | Reason::Unspecified => (Code::Unavailable, StatusCode::SERVICE_UNAVAILABLE),
        }
    }

    /// Builds an HTTP response with this refusal's status and headers.
    pub(crate) fn respond_with(&self, body: impl IntoResponse) -> Response {
        let mut response = (self.statuses().1, body).into_response();
        if self.is_retryable() {
            response.headers_mut().insert(RETRY_AFTER_HEADER, HeaderValue::from(RETRY_AFTER.as_secs()));
        }
        response
    }
}

impl From<ReadError> for Refusal {
    fn from(error: ReadError) -> Self {
        let reason = match error {
            ReadError::Malformed { .. } => Reason::Malformed,
            ReadError::TooLarge { .. } | ReadError::TooMany { .. } => Reason::TooLarge,
            ReadError::UnknownEncoding(_) => Reason::Unsupported,
        };
        Self::new(reason, error)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let reason = match error {
            Error::Full => Reason::Backlog,
            Error::NoRoomForBlob => return Self::new(Reason::Quota, error).for_uploads_only(),
            Error::TooLarge { .. } => Reason::TooLarge,
            Error::Name(_) | Error::Invalid(_) => Reason::Malformed,
            _ => Reason::Unavailable,
        };
        Self::new(reason, error)
    }
}

/// Converts the errors of access control and of the registry.
impl From<Status> for Refusal {
    fn from(status: Status) -> Self {
        let reason = match status.code() {
            Code::InvalidArgument => Reason::Malformed,
            Code::Unauthenticated => Reason::Unauthenticated,
            Code::PermissionDenied => Reason::Forbidden,
            Code::NotFound => Reason::UnknownProject,
            _ => Reason::Unavailable,
        };
        Self::new(reason, status.message())
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let mut details = ErrorDetails::with_error_info(refusal.name(), "inquest", []);
        if let Some(field) = refusal.field {
            details
                .add_bad_request_violation(field, refusal.message.get(field.len() + 2..).unwrap_or_default());
        }
        if refusal.is_retryable() {
            details.set_retry_info(Some(RETRY_AFTER));
        }
        Self::with_error_details(refusal.statuses().0, refusal.message, details)
    }
}

impl From<Refusal> for v1::Refusal {
    fn from(refusal: Refusal) -> Self {
        let retry_after = refusal.is_retryable().then(|| RETRY_AFTER.into());
        Self { reason: refusal.reason.into(), message: refusal.message, retry_after }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        self.respond_with(Json(json!({ "error": self.message, "reason": self.name() })))
    }
}
