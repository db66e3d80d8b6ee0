//! The steps that every HTTP handler shares: admission, authentication and reading the body.

use axum::{
    extract::{FromRequest, FromRequestParts, Path, Query, Request},
    http::{Extensions, HeaderMap, header as names},
};
use bytes::Bytes;
use inquest_ingest_engine::{ReadError, limits};
use inquest_platform::{Caller, bearer};
use inquest_proto::v1::refusal::Reason;

use crate::{
    admission::{Owner, Ticket},
    body::{Incoming, PartialBody},
    headers::header,
    intake::Intake,
    refusal::Refusal,
    senders::Sender,
};

/// An HTTP request whose body has not been read yet.
pub(super) struct HttpRequest {
    pub(super) intake: Intake,
    /// The project's number or id, where the path has one.
    pub(super) project: Option<String>,
    pub(super) uri: axum::http::Uri,
    pub(super) headers: HeaderMap,
    extensions: Extensions,
    incoming: Incoming,
}

impl FromRequest<Intake> for HttpRequest {
    type Rejection = std::convert::Infallible;

    async fn from_request(request: Request, intake: &Intake) -> Result<Self, Self::Rejection> {
        let (mut head, body) = request.into_parts();
        let project = Path::<String>::from_request_parts(&mut head, intake).await.ok().map(|path| path.0);
        let (uri, headers, incoming) = (head.uri, head.headers, Incoming::new(body));
        Ok(Self { intake: intake.clone(), project, uri, headers, extensions: head.extensions, incoming })
    }
}

impl HttpRequest {
    pub(super) fn header(&self, name: &str) -> &str {
        header(&self.headers, name)
    }

    pub(super) fn query(&self) -> Vec<(String, String)> {
        Query::try_from_uri(&self.uri).map(|query| query.0).unwrap_or_default()
    }

    /// Returns the token, from whichever header or query parameter the client used.
    pub(super) fn key(&self) -> Option<String> {
        let in_header = |name| inquest_ingest_engine::sentry::header_key(self.header(name));
        let in_headers =
            in_header("x-sentry-auth").or_else(|| in_header("authorization")).or(bearer(&self.headers));
        let in_query = || self.query().into_iter().find(|(name, _)| name == "sentry_key").map(|(_, key)| key);
        in_headers.map(Into::into).or_else(in_query)
    }

    /// Admits the request, before its key is checked.
    pub(super) fn enter(&self, key: Option<&str>) -> Result<Ticket, Refusal> {
        Ok(self
            .intake
            .admission
            .enter(Owner::sender(key.unwrap_or_default().as_bytes(), &self.extensions))?)
    }

    pub(super) async fn caller(&mut self, key: Option<&str>) -> Result<Caller, Refusal> {
        let hint =
            "send the DSN's key as `Authorization: Bearer KEY`, in `X-Sentry-Auth`, or as `?sentry_key=KEY`";
        let key = key.ok_or_else(|| Refusal::new(Reason::Unauthenticated, hint))?;
        let access = self.intake.platform.access();
        self.intake.with_retries(|| access.authenticate(key)).await
    }

    /// Authenticates the key, and charges the request to its project.
    pub(super) async fn sender(&mut self, key: Option<&str>, ticket: &mut Ticket) -> Result<Sender, Refusal> {
        let caller = self.caller(key).await?;
        let (intake, project) = (&self.intake, self.project.as_deref().unwrap_or_default());
        let sender = intake.with_retries(|| intake.senders.to_number_or_id(&caller, project)).await?;
        ticket.assign(sender.owner)?;
        Ok(sender)
    }

    /// Admits and authenticates a request that has its key in its headers or its query.
    pub(super) async fn admit(&mut self) -> Result<(Sender, Ticket), Refusal> {
        let key = self.key();
        let mut ticket = self.enter(key.as_deref())?;
        Ok((self.sender(key.as_deref(), &mut ticket).await?, ticket))
    }

    /// Reads and decompresses the whole body.
    pub(super) async fn body(&mut self, limit: usize, ticket: &mut Ticket) -> Result<Bytes, Refusal> {
        let max_bytes = limit.min(self.intake.admission.max_body_bytes());
        limits::check_size("the body", self.content_length().unwrap_or(0), max_bytes)?;
        let body = self.read(limit, ticket).await?.whole()?;
        self.decompress(body, limit, ticket).await?.whole()
    }

    /// Reads and decompresses as much of the body as is undamaged and within the limit.
    pub(super) async fn body_start(
        &mut self,
        limit: usize,
        ticket: &mut Ticket,
    ) -> Result<PartialBody, Refusal> {
        let read = self.read(limit, ticket).await?;
        let decompressed = self.decompress(read.bytes, limit, ticket).await?;
        Ok(PartialBody { truncation: read.truncation.or(decompressed.truncation), ..decompressed })
    }

    fn content_length(&self) -> Option<usize> {
        self.header(names::CONTENT_LENGTH.as_str()).parse().ok()
    }

    async fn read(&mut self, limit: usize, ticket: &mut Ticket) -> Result<PartialBody, Refusal> {
        let limit = limit.min(self.intake.admission.max_body_bytes());
        let bytes = match self.content_length().filter(|bytes| *bytes <= limit) {
            Some(mut missing) => self.incoming.read_exact(&mut missing, ticket).await?,
            None => self.intake.read_at_most(&mut self.incoming, limit, ticket).await?,
        };
        let has_more = self.incoming.has_more_with_ticket(ticket).await?;
        Ok(PartialBody {
            bytes,
            truncation: has_more.then_some(ReadError::TooLarge { what: "the body", limit }),
        })
    }

    async fn decompress(
        &mut self,
        body: Bytes,
        limit: usize,
        ticket: &mut Ticket,
    ) -> Result<PartialBody, Refusal> {
        self.intake
            .decompress(header(&self.headers, names::CONTENT_ENCODING.as_str()), body, limit, ticket)
            .await
    }
}
