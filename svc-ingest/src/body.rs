//! A request's bytes as they come, each charged to a ticket before it is kept.

use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use bytes::Bytes;
use futures_util::StreamExt;
use inquest_ingest_engine::limits;
use inquest_proto::v1::refusal::Reason;

use crate::{admission::Ticket, refusal::Refusal};

/// Many clients read no answer until they have sent all, so a refused body is read on for this long.
const DISCARD_TIME: Duration = Duration::from_secs(10);

pub(crate) struct Incoming {
    /// `None` once there is no more to read.
    chunks: Option<BodyDataStream>,
    unread: Bytes,
}

impl Incoming {
    pub(crate) fn new(body: Body) -> Self {
        Self { chunks: Some(body.into_data_stream()), unread: Bytes::new() }
    }

    /// Waits, however long it takes, and says whether there is another byte.
    pub(crate) async fn has_more(&mut self) -> Result<bool, Refusal> {
        while let (true, Some(chunks)) = (self.unread.is_empty(), &mut self.chunks) {
            match chunks.next().await {
                Some(Ok(chunk)) => self.unread = chunk,
                Some(Err(error)) => {
                    self.chunks = None;
                    return Err(Refusal::new(
                        Reason::Malformed,
                        format_args!("the body is cut short: {error}"),
                    ));
                }
                None => self.chunks = None,
            }
        }
        Ok(!self.unread.is_empty())
    }

    /// Up to `max_bytes`; none at the end.
    pub(crate) async fn next(&mut self, max_bytes: usize) -> Result<Bytes, Refusal> {
        if self.unread.is_empty() {
            let stalled = |_| Refusal::new(Reason::Timeout, "the request paused for too long");
            tokio::time::timeout(limits::PAUSE, self.has_more()).await.map_err(stalled)??;
        }
        Ok(self.unread.split_to(self.unread.len().min(max_bytes)))
    }

    pub(crate) async fn read_to_end(&mut self, limit: usize, ticket: &mut Ticket) -> Result<Bytes, Refusal> {
        let mut body = Vec::new();
        loop {
            let chunk = self.next(usize::MAX).await?;
            if chunk.is_empty() {
                return Ok(body.into());
            }
            limits::check_size("the body", body.len() + chunk.len(), limit)?;
            ticket.charge(chunk.len())?;
            body.extend_from_slice(&chunk);
        }
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        if let (Some(mut chunks), Ok(runtime)) = (self.chunks.take(), tokio::runtime::Handle::try_current()) {
            let discard = async move { while let Some(Ok(_)) = chunks.next().await {} };
            runtime.spawn(tokio::time::timeout(DISCARD_TIME, discard));
        }
    }
}
