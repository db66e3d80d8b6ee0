//! Authenticates a request, and gives its page access to the services.

use std::time::Duration;

use axum::{
    extract::FromRequestParts,
    http::{header::COOKIE, request::Parts},
};
use inquest_platform::{Caller, Connection};
use inquest_proto::{
    names::{NameError, ProjectName},
    v1::token::Scope,
};
use maud::{Markup, html};
use tonic::{Code, Status};

use crate::{
    error::{PageError, PageResult},
    fields::Fields,
    state::Console,
};

pub(crate) const TOKEN_COOKIE: &str = "inquest_token";
/// The cookie with a random id that distinguishes people who share a token.
pub(crate) const BROWSER_COOKIE: &str = "inquest_browser";
/// How long a page waits for a service that it does not strictly need.
const OPTIONAL_CALL_TIMEOUT: Duration = Duration::from_secs(3);

/// A request from a signed-in user.
pub(crate) struct RequestContext {
    connection: Connection,
    caller: Caller,
    /// The URL's path without its leading slash. On a resource's page, this is the resource's name.
    pub(crate) path: String,
    pub(crate) query: Fields,
    pub(crate) browser_id: String,
}

impl FromRequestParts<Console> for RequestContext {
    type Rejection = PageError;

    async fn from_request_parts(request: &mut Parts, console: &Console) -> Result<Self, PageError> {
        let uri = &request.uri;
        let sign_in =
            || PageError::SignIn(if request.method.is_safe() { uri.to_string() } else { "/".into() });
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

impl RequestContext {
    /// Returns the generated client of one service, as in `ctx.service(BucketServiceClient::new)`.
    pub(crate) fn service<C>(&self, new: fn(Connection) -> C) -> C {
        new(self.connection.clone())
    }

    /// Hides the elements of the CSS class `writing` if the token cannot write. This is only cosmetic, since the
    /// services check every call.
    pub(crate) fn hide_controls_if_read_only(&self, content: Markup) -> Markup {
        match self.require_scope(Scope::Write).is_ok() {
            true => content,
            false => html! { .read-only { (content) } },
        }
    }

    /// Fails unless the token has this scope. Use it for content that no service call would check.
    pub(crate) fn require_scope(&self, scope: Scope) -> PageResult<()> {
        Ok(self.caller.authorize(scope, &self.project()?)?)
    }

    pub(crate) fn is_administrator(&self) -> bool {
        self.caller.is_administrator()
    }

    pub(crate) fn project(&self) -> Result<ProjectName, NameError> {
        ProjectName::new(self.path.split('/').nth(1).unwrap_or_default())
    }
}

/// Awaits a call that a page can do without, and gives up early if the service is slow or down.
pub(crate) async fn optional<T>(
    call: impl Future<Output = Result<tonic::Response<T>, Status>>,
) -> Result<T, Status> {
    let answer = tokio::time::timeout(OPTIONAL_CALL_TIMEOUT, call).await;
    Ok(answer.map_err(|_| Status::unavailable("the service took too long to answer"))??.into_inner())
}
