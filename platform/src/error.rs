//! The platform's errors, and the gRPC statuses that all services share.

use std::{
    fmt::Display,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use futures_util::stream::BoxStream;
use inquest_proto::names::NameError;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The response of a streaming call.
pub type ResultStream<T> = BoxStream<'static, Result<T, Status>>;

/// How long a rejected client should wait before it retries.
pub const RETRY_AFTER: Duration = Duration::from_secs(5);
/// The longest status message. A status is sent in headers, whose size peers limit.
const MAX_MESSAGE_BYTES: usize = 1500;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    #[error("the database in {} failed: {cause}", directory.display())]
    Store { directory: PathBuf, cause: String },
    #[error("{} is damaged: {cause}", file.display())]
    Damaged { file: PathBuf, cause: String },
    #[error("stored data is damaged: {0}")]
    Corrupt(String),
    #[error(
        "{} holds data of format version {found}, and this release reads up to {supported}; upgrade Inquest, \
         or, if no later release has run here, write {supported} into the damaged file FORMAT there",
        directory.display()
    )]
    NewerFormat { directory: PathBuf, found: u32, supported: u32 },
    #[error("{} is in use by another Inquest process; stop it, or choose another data directory", .0.display())]
    InUse(PathBuf),
    #[error("NATS: cannot {action}: {cause}")]
    Nats { action: String, cause: async_nats::Error },
    #[error("the queue of reports is full; retry in a few seconds")]
    Full,
    #[error(
        "the storage for dumps, attachments and source is full; the operator must give NATS a larger volume"
    )]
    NoRoomForBlob,
    #[error("the server is shutting down; retry in a few seconds")]
    Stopping,
    #[error("{what} has {bytes} bytes; the limit is {limit}")]
    TooLarge { what: &'static str, bytes: usize, limit: usize },
    #[error("{0} does not exist, or has expired")]
    BlobMissing(String),
    #[error("events after this cursor have expired; watch again without it")]
    CursorExpired,
    #[error(transparent)]
    Name(#[from] NameError),
    /// An invalid setting or message, with the reason.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    /// Returns a function for `map_err` that adds the failed action and the path to an I/O error.
    pub fn io(action: &str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action: format!("{action} {}", path.display()), cause }
    }

    pub(crate) fn damaged(file: &Path, cause: impl Display) -> Self {
        Self::Damaged { file: file.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn nats<E: Into<async_nats::Error>>(action: &str) -> impl FnOnce(E) -> Self {
        move |cause| Self::Nats { action: action.to_owned(), cause: cause.into() }
    }

    pub(crate) fn tls(error: tonic::transport::Error) -> Self {
        let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
        Self::Invalid(format!("the TLS settings cannot be used: {cause}"))
    }

    /// Whether the error comes from the storage, and not from the work that was being done.
    pub(crate) fn is_storage(&self) -> bool {
        matches!(self, Self::Io { .. } | Self::Store { .. } | Self::Damaged { .. })
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let message = short(&error);
        let retry = || ErrorDetails::with_retry_info(Some(RETRY_AFTER));
        match error {
            Error::Full | Error::NoRoomForBlob => {
                Self::with_error_details(Code::ResourceExhausted, message, retry())
            }
            Error::Io { .. } | Error::Store { .. } | Error::Nats { .. } | Error::Stopping => {
                Self::with_error_details(Code::Unavailable, message, retry())
            }
            Error::TooLarge { .. } | Error::Name(_) | Error::Invalid(_) => Self::invalid_argument(message),
            Error::BlobMissing(name) => not_found("blob", &name),
            Error::CursorExpired => Self::out_of_range(message),
            Error::Corrupt(_) | Error::Damaged { .. } => Self::data_loss(message),
            Error::NewerFormat { .. } | Error::InUse(_) => Self::internal(message),
        }
    }
}

/// INVALID_ARGUMENT for one field of a request, such as `report.program`.
pub fn invalid_field(field: &str, problem: impl Display) -> Status {
    let problem = short(problem);
    let details = ErrorDetails::with_bad_request_violation(field, &problem);
    Status::with_error_details(Code::InvalidArgument, format!("{field}: {problem}"), details)
}

/// NOT_FOUND for a resource of a kind such as `bucket`.
pub fn not_found(kind: &str, name: &str) -> Status {
    let name = short(name);
    let details = ErrorDetails::with_resource_info(kind, &name, "", "");
    Status::with_error_details(Code::NotFound, format!("there is no {kind} {name}"), details)
}

/// FAILED_PRECONDITION, with a stable `reason` in capitals for programs and a message for people.
pub fn failed_precondition(reason: &str, message: impl Display) -> Status {
    with_reason(Code::FailedPrecondition, reason, message)
}

/// A status whose `ErrorInfo` has a stable `reason`.
pub(crate) fn with_reason(code: Code, reason: &str, message: impl Display) -> Status {
    Status::with_error_details(code, short(message), ErrorDetails::with_error_info(reason, "inquest", []))
}

fn short(text: impl Display) -> String {
    let mut text = text.to_string();
    text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES));
    text
}
