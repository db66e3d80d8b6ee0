//! Who asks for a page, and what is shown when it cannot be given.

use std::time::Duration;

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, header::COOKIE, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use inquest_platform::{Caller, Connection};
use inquest_proto::{
    names::{NameError, ProjectName},
    v1::token::Scope,
};
use maud::{Markup, html};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::{
    Console,
    fields::{Fields, link},
    frame, words,
};

pub(crate) const TOKEN_COOKIE: &str = "inquest_token";
/// Tells apart the people who share a token.
pub(crate) const BROWSER_COOKIE: &str = "inquest_browser";
/// How long a page waits for a service that it can do without.
const OPTIONAL_TIME: Duration = Duration::from_secs(3);

pub(crate) type Answer<T = Markup> = Result<T, Problem>;

/// A request of somebody who has signed in.
pub(crate) struct Visit {
    connection: Connection,
    caller: Caller,
    /// Without the first slash, so that a resource's page has its name here.
    pub(crate) path: String,
    pub(crate) query: Fields,
    pub(crate) browser_id: String,
}

pub(crate) enum Problem {
    /// With the page to go on to.
    SignIn(String),
    Refused(StatusCode, String),
}

impl FromRequestParts<Console> for Visit {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, console: &Console) -> Result<Self, Problem> {
        let uri = &request.uri;
        let sign_in = || Problem::SignIn(if request.method.is_safe() { uri.to_string() } else { "/".into() });
        let cookie = |wanted: &str| {
            let lines = request.headers.get_all(COOKIE).into_iter();
            let mut cookies = lines.flat_map(|line| line.to_str().unwrap_or_default().split(';'));
            cookies.find_map(|cookie| cookie.trim().strip_prefix(wanted)?.strip_prefix('='))
        };
        let token = percent_encoding::percent_decode_str(cookie(TOKEN_COOKIE).ok_or_else(sign_in)?)
            .decode_utf8_lossy();
        let caller = match console.platform.access().authenticate(&token).await {
            Err(status) if status.code() == Code::Unauthenticated => return Err(sign_in()),
            checked => checked?,
        };
        Ok(Self {
            connection: console.platform.connection_as(&token).map_err(Status::from)?,
            caller,
            browser_id: cookie(BROWSER_COOKIE).unwrap_or_default().to_owned(),
            path: uri.path().trim_start_matches('/').to_owned(),
            query: Fields::parse(uri.query().unwrap_or_default().as_bytes()),
        })
    }
}

impl Visit {
    /// A generated client, as in `visit.of(BucketServiceClient::new)`.
    pub(crate) fn of<C>(&self, new: fn(Connection) -> C) -> C {
        new(self.connection.clone())
    }

    /// Hides the controls of the class `writing` from a token that only reads. The services check each call.
    pub(crate) fn as_permitted(&self, content: Markup) -> Markup {
        match self.may(Scope::Write).is_ok() {
            true => content,
            false => html! { .read-only { (content) } },
        }
    }

    /// For what the console shows without a call that would check it.
    pub(crate) fn may(&self, scope: Scope) -> Answer<()> {
        Ok(self.caller.may(scope, &self.project()?)?)
    }

    pub(crate) fn is_administrator(&self) -> bool {
        self.caller.is_administrator()
    }

    pub(crate) fn project(&self) -> Result<ProjectName, NameError> {
        ProjectName::new(self.path.split('/').nth(1).unwrap_or_default())
    }
}

/// The answer of a call that a page can do without, such as one to a service that is down.
pub(crate) async fn optional<T>(
    call: impl Future<Output = Result<tonic::Response<T>, Status>>,
) -> Result<T, Status> {
    let answer = tokio::time::timeout(OPTIONAL_TIME, call).await;
    Ok(answer.map_err(|_| Status::unavailable("the service took too long to answer"))??.into_inner())
}

impl From<Status> for Problem {
    fn from(status: Status) -> Self {
        let code = match status.code() {
            Code::Unauthenticated => return Self::SignIn("/".into()),
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::InvalidArgument | Code::OutOfRange => StatusCode::BAD_REQUEST,
            Code::FailedPrecondition | Code::AlreadyExists | Code::Aborted => StatusCode::CONFLICT,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        // The API's names of fields mean nothing beside a form.
        let violation = status.get_details_bad_request().and_then(|mut it| it.field_violations.pop());
        let message = match violation {
            Some(it) => format!("{}: {}", words::field(&it.field), it.description),
            None => status.message().to_owned(),
        };
        Self::Refused(code, words::without_resource_names(&message))
    }
}

impl From<NameError> for Problem {
    fn from(error: NameError) -> Self {
        Status::from(error).into()
    }
}

impl Problem {
    pub(crate) fn unknown_action() -> Self {
        Self::mistake("the form does not say what to do")
    }

    pub(crate) fn mistake(message: impl Into<String>) -> Self {
        Self::Refused(StatusCode::BAD_REQUEST, message.into())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let (code, message) = match self {
            Self::SignIn(next) => {
                return Redirect::to(&link("/sign-in", [("next", next.as_str())])).into_response();
            }
            Self::Refused(code, message) => (code, message),
        };
        let title = match code {
            StatusCode::FORBIDDEN => "That is not allowed",
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::SERVICE_UNAVAILABLE => "A service does not answer",
            _ => "That cannot be done",
        };
        let body = html! {
            h1 { (title) }
            p role="alert" { (words::with_code(&words::sentence(&message))) }
            p.actions { a.button href="/" data-back { "Go back" } }
        };
        (code, frame::bare(title, &body)).into_response()
    }
}

pub(crate) async fn unknown_page() -> Problem {
    Problem::Refused(StatusCode::NOT_FOUND, "there is no such page".into())
}
