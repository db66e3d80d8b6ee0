//! The HTTP side: Inquest's own route, Sentry's, those of minidump uploaders, and OpenTelemetry's.

mod otlp;
mod plain;
mod sentry;
mod sentry_api;

use axum::{
    Router,
    extract::{FromRequest, FromRequestParts, Path, Query, Request},
    http::{Extensions, HeaderMap, HeaderValue, StatusCode, header as names},
    middleware::map_response,
    response::Response,
    routing::{MethodRouter, post},
};
use bytes::Bytes;
use inquest_ingest_engine::{ReadError, limits};
use inquest_platform::{Caller, bearer};
use inquest_proto::v1::refusal::Reason;
pub(crate) use sentry_api::Uploads;

use crate::{
    admission::{Owner, Ticket},
    body::{Incoming, Partial},
    intake::Intake,
    refusal::Refusal,
    senders::Sender,
};

/// What lets a page of any site report. No cookie is ever used, so this gives a page nothing but
/// what its key does.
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

/// A header's value; empty if it is absent or is not text.
pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().trim()
}

async fn allow_any_origin(mut response: Response) -> Response {
    for (name, value) in CORS_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// A request whose body is not yet read.
struct Post {
    intake: Intake,
    /// The project's number or id, where the path has one.
    project: Option<String>,
    uri: axum::http::Uri,
    headers: HeaderMap,
    extensions: Extensions,
    incoming: Incoming,
}

impl FromRequest<Intake> for Post {
    type Rejection = std::convert::Infallible;

    async fn from_request(request: Request, intake: &Intake) -> Result<Self, Self::Rejection> {
        let (mut head, body) = request.into_parts();
        let project = Path::<String>::from_request_parts(&mut head, intake).await.ok().map(|path| path.0);
        let (uri, headers, incoming) = (head.uri, head.headers, Incoming::new(body));
        Ok(Self { intake: intake.clone(), project, uri, headers, extensions: head.extensions, incoming })
    }
}

impl Post {
    fn header(&self, name: &str) -> &str {
        header(&self.headers, name)
    }

    fn query(&self) -> Vec<(String, String)> {
        Query::try_from_uri(&self.uri).map(|query| query.0).unwrap_or_default()
    }

    /// The token, in any of the places where senders put it.
    fn key(&self) -> Option<String> {
        let in_header = |name| inquest_ingest_engine::sentry::header_key(self.header(name));
        let in_headers =
            in_header("x-sentry-auth").or_else(|| in_header("authorization")).or(bearer(&self.headers));
        let in_query = || self.query().into_iter().find(|(name, _)| name == "sentry_key").map(|(_, key)| key);
        in_headers.map(Into::into).or_else(in_query)
    }

    /// Admits the request, before its key is checked.
    fn enter(&self, key: Option<&str>) -> Result<Ticket, Refusal> {
        Ok(self
            .intake
            .admission
            .enter(Owner::sender(key.unwrap_or_default().as_bytes(), &self.extensions))?)
    }

    async fn caller(&mut self, key: Option<&str>) -> Result<Caller, Refusal> {
        let advice =
            "send the DSN's key as `Authorization: Bearer KEY`, in `X-Sentry-Auth`, or as `?sentry_key=KEY`";
        let key = key.ok_or_else(|| Refusal::new(Reason::Unauthenticated, advice))?;
        let access = self.intake.platform.access();
        self.intake.with_retries(|| access.authenticate(key)).await
    }

    /// Checks the key, and counts the request against its project.
    async fn sender(&mut self, key: Option<&str>, ticket: &mut Ticket) -> Result<Sender, Refusal> {
        let caller = self.caller(key).await?;
        let (intake, project) = (&self.intake, self.project.as_deref().unwrap_or_default());
        let sender = intake.with_retries(|| intake.senders.to_number_or_id(&caller, project)).await?;
        ticket.assign(sender.owner)?;
        Ok(sender)
    }

    /// For a request that has its key in its headers or its query.
    async fn admit(&mut self) -> Result<(Sender, Ticket), Refusal> {
        let key = self.key();
        let mut ticket = self.enter(key.as_deref())?;
        Ok((self.sender(key.as_deref(), &mut ticket).await?, ticket))
    }

    /// The whole body, unpacked.
    async fn body(&mut self, limit: usize, ticket: &mut Ticket) -> Result<Bytes, Refusal> {
        let max_bytes = limit.min(self.intake.admission.max_body_bytes());
        limits::check_size("the body", self.announced_bytes().unwrap_or(0), max_bytes)?;
        let body = self.read(limit, ticket).await?.whole()?;
        self.unpack(body, limit, ticket).await?.whole()
    }

    /// The unpacked body, as far as it is within the limit and undamaged.
    async fn body_start(&mut self, limit: usize, ticket: &mut Ticket) -> Result<Partial, Refusal> {
        let read = self.read(limit, ticket).await?;
        let unpacked = self.unpack(read.bytes, limit, ticket).await?;
        Ok(Partial { cut: read.cut.or(unpacked.cut), ..unpacked })
    }

    fn announced_bytes(&self) -> Option<usize> {
        self.header(names::CONTENT_LENGTH.as_str()).parse().ok()
    }

    async fn read(&mut self, limit: usize, ticket: &mut Ticket) -> Result<Partial, Refusal> {
        let limit = limit.min(self.intake.admission.max_body_bytes());
        let bytes = match self.announced_bytes().filter(|bytes| *bytes <= limit) {
            Some(mut missing) => self.incoming.read_exact(&mut missing, ticket).await?,
            None => self.intake.read_at_most(&mut self.incoming, limit, ticket).await?,
        };
        let has_more = self.incoming.has_more_under(ticket).await?;
        Ok(Partial { bytes, cut: has_more.then_some(ReadError::TooLarge { what: "the body", limit }) })
    }

    async fn unpack(&mut self, body: Bytes, limit: usize, ticket: &mut Ticket) -> Result<Partial, Refusal> {
        self.intake.unpack(header(&self.headers, names::CONTENT_ENCODING.as_str()), body, limit, ticket).await
    }
}
