//! The errors that a page can end in, and the pages that show them.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use inquest_proto::names::NameError;
use maud::{Markup, html};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::{formatting, layout, urls::link};

pub(crate) type PageResult<T = Markup> = Result<T, PageError>;

pub(crate) enum PageError {
    /// The user must sign in, and is then redirected to this URL.
    SignIn(String),
    /// The request failed with this HTTP status and message.
    Failed(StatusCode, String),
}

impl From<Status> for PageError {
    fn from(status: Status) -> Self {
        let code = match status.code() {
            Code::Unauthenticated => return Self::SignIn("/".into()),
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::InvalidArgument | Code::OutOfRange => StatusCode::BAD_REQUEST,
            Code::FailedPrecondition | Code::AlreadyExists | Code::Aborted => StatusCode::CONFLICT,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        // Name the field as the form does, because the API's field names mean nothing to the user.
        let violation = status.get_details_bad_request().and_then(|mut it| it.field_violations.pop());
        let message = match violation {
            Some(it) => format!("{}: {}", formatting::field(&it.field), it.description),
            None => status.message().to_owned(),
        };
        Self::Failed(code, formatting::without_resource_names(&message))
    }
}

impl From<NameError> for PageError {
    fn from(error: NameError) -> Self {
        Status::from(error).into()
    }
}

impl PageError {
    pub(crate) fn unknown_action() -> Self {
        Self::bad_request("the form does not say what to do")
    }

    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self::Failed(StatusCode::BAD_REQUEST, message.into())
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        let (code, message) = match self {
            Self::SignIn(next) => {
                return Redirect::to(&link("/sign-in", [("next", next.as_str())])).into_response();
            }
            Self::Failed(code, message) => (code, message),
        };
        let title = match code {
            StatusCode::FORBIDDEN => "That is not allowed",
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::SERVICE_UNAVAILABLE => "A service does not answer",
            _ => "That cannot be done",
        };
        let body = html! {
            h1 { (title) }
            p role="alert" { (formatting::with_code(&formatting::sentence(&message))) }
            p.actions { a.button href="/" data-back { "Go back" } }
        };
        (code, layout::standalone_page(title, &body)).into_response()
    }
}

pub(crate) async fn unknown_page() -> PageError {
    PageError::Failed(StatusCode::NOT_FOUND, "there is no such page".into())
}
