//! Implements gRPC's framing, in which each message is preceded by a compression flag and its length.

use std::convert::Infallible;

use axum::{
    body::Body,
    http::{HeaderMap, HeaderValue, header::CONTENT_TYPE},
    response::Response,
};
use bytes::{BufMut, Bytes};
use futures_util::{Stream, StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use inquest_ingest_engine::limits;
use inquest_platform::SlowBody;
use inquest_proto::v1::refusal::Reason;
use tonic::Status;

use crate::{
    admission::{Overload, Ticket},
    body::Incoming,
    headers::header,
    intake::Intake,
    refusal::Refusal,
};

const PREFIX_BYTES: usize = 5;

/// Reads the messages of one call.
pub(super) struct Messages {
    intake: Intake,
    incoming: Incoming,
    coding: String,
}

/// The five bytes that precede a message.
#[derive(Clone, Copy)]
pub(super) struct Prefix {
    is_compressed: bool,
    pub(super) length: usize,
}

/// A message with its ticket, or the refusal of that one message.
pub(super) type Received = Result<(Bytes, Ticket), Refusal>;

impl Messages {
    pub(super) fn new(intake: Intake, headers: &HeaderMap, body: Body) -> Self {
        Self { intake, incoming: Incoming::new(body), coding: header(headers, "grpc-encoding").into() }
    }

    /// Reads the request of a unary call.
    pub(super) async fn single_message(
        mut self,
        limit: usize,
        ticket: &mut Ticket,
    ) -> Result<Bytes, Refusal> {
        // The server's body timeout does not apply between messages, since a call may be a stream. So apply it here.
        let (timeout, too_slow) = (self.intake.body_timeout, |_| Refusal::new(Reason::Timeout, SlowBody));
        tokio::time::timeout(timeout, self.incoming.has_more_with_ticket(ticket))
            .await
            .map_err(too_slow)??;
        let none = || Refusal::new(Reason::Malformed, "the call has no message");
        let prefix = self.prefix().await?.ok_or_else(none)?;
        let message = self.read(prefix, &mut { prefix.length }, limit, ticket).await?;
        match tokio::time::timeout(timeout, self.incoming.has_more_with_ticket(ticket))
            .await
            .map_err(too_slow)??
        {
            true => Err(Refusal::new(Reason::Malformed, "the call has more than one message")),
            false => Ok(message),
        }
    }

    /// Reads the next message's prefix, without a timeout. Returns `None` at the end of the call.
    pub(super) async fn prefix(&mut self) -> Result<Option<Prefix>, Refusal> {
        if !self.incoming.has_more().await? {
            return Ok(None);
        }
        let mut bytes = Vec::with_capacity(PREFIX_BYTES);
        while bytes.len() < PREFIX_BYTES {
            bytes.extend_from_slice(&self.next_bytes(PREFIX_BYTES - bytes.len()).await?);
        }
        let length = u32::from_be_bytes(std::array::from_fn(|at| bytes[at + 1])) as usize;
        Ok(Some(Prefix { is_compressed: bytes[0] != 0, length }))
    }

    /// Reads one message of a stream. A refused message is read and discarded. The outer error ends the call.
    pub(super) async fn message(
        &mut self,
        prefix: Prefix,
        limit: usize,
        ticket: Result<Ticket, Overload>,
    ) -> Result<Received, Refusal> {
        let mut missing = prefix.length;
        let received = async {
            let mut ticket = ticket?;
            Ok::<_, Refusal>((self.read(prefix, &mut missing, limit, &mut ticket).await?, ticket))
        };
        let received = match received.await {
            Err(refusal) if refusal.reason == Reason::Timeout => return Err(refusal),
            received => received,
        };
        while missing > 0 {
            missing -= self.next_bytes(missing).await?.len();
        }
        Ok(received)
    }

    async fn read(
        &mut self,
        prefix: Prefix,
        missing: &mut usize,
        limit: usize,
        ticket: &mut Ticket,
    ) -> Result<Bytes, Refusal> {
        limits::check_size("the request", prefix.length, limit.min(self.intake.admission.max_body_bytes()))?;
        let bytes = self.incoming.read_exact(missing, ticket).await?;
        match (*missing, prefix.is_compressed) {
            (0, true) => self.intake.decompress(&self.coding, bytes, limit, ticket).await?.whole(),
            (0, false) => Ok(bytes),
            _ => Err(truncated()),
        }
    }

    async fn next_bytes(&mut self, max_bytes: usize) -> Result<Bytes, Refusal> {
        let chunk = Some(self.incoming.next(max_bytes).await?).filter(|chunk| !chunk.is_empty());
        chunk.ok_or_else(truncated)
    }
}

fn truncated() -> Refusal {
    Refusal::new(Reason::Malformed, "a message is cut short")
}

pub(super) fn push(frames: &mut Vec<u8>, message: &[u8]) {
    frames.put_u8(0);
    frames.put_u32(message.len() as u32);
    frames.extend_from_slice(message);
}

/// Builds the response of a unary call.
pub(super) fn single(message: &[u8]) -> Response {
    let mut frames = Vec::new();
    push(&mut frames, message);
    respond(stream::iter([frames]), || Status::ok(""))
}

/// Builds a response that streams the framed messages, followed by the status that `final_status` returns.
pub(super) fn respond(
    frames: impl Stream<Item = Vec<u8>> + Send + 'static,
    final_status: impl FnOnce() -> Status + Send + 'static,
) -> Response {
    let trailers = stream::once(async {
        let mut trailers = final_status().into_http::<()>().into_parts().0.headers;
        trailers.remove(CONTENT_TYPE);
        Frame::trailers(trailers)
    });
    let frames = frames.map(|bytes| Frame::data(Bytes::from(bytes))).chain(trailers);
    let mut response = Response::new(Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>))));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}
