//! Reads and decompresses a request's body. All memory is charged to the request's ticket before it is used.

use std::{
    borrow::Cow,
    time::{Duration, Instant},
};

use axum::body::{Body, BodyDataStream, HttpBody};
use bytes::Bytes;
use futures_util::StreamExt;
use inquest_ingest_engine::{ReadError, encoding};
use inquest_platform::SlowBody;
use inquest_proto::v1::refusal::Reason;

use crate::{
    admission::Ticket,
    intake::Intake,
    refusal::Refusal,
    workers::{Cost, INLINE_BYTES},
};

/// A refused body is read and discarded for this long, because many clients read no response until they have sent
/// everything.
const DISCARD_TIME: Duration = Duration::from_secs(10);
/// A body that takes longer than this counts as slow, and then checks at this interval whether it may keep its memory.
const WAITING_INTERVAL: Duration = Duration::from_millis(500);
/// A body of unknown length is read in blocks, because one growing buffer would need up to three times its size.
const BLOCK_BYTES: usize = 256 << 10;
/// Most bodies decompress to less than this, and are decompressed in one step on the request's own task.
const SMALL_DECOMPRESSED_BYTES: usize = 128 << 10;
/// The largest window that a decoder uses, which is Brotli's.
const DECODER_BYTES: usize = 16 << 20;

pub(crate) struct Incoming {
    /// The rest of the body, or `None` at its end.
    chunks: Option<BodyDataStream>,
    unread: Bytes,
}

/// As much of a body as could be read.
pub(crate) struct PartialBody {
    pub(crate) bytes: Bytes,
    /// Why the body is incomplete, if it is.
    pub(crate) truncation: Option<ReadError>,
}

impl Incoming {
    pub(crate) fn new(body: Body) -> Self {
        Self { chunks: Some(body.into_data_stream()), unread: Bytes::new() }
    }

    /// Waits for more data, and returns whether there is any. The server times out a body that is too slow.
    pub(crate) async fn has_more(&mut self) -> Result<bool, Refusal> {
        while let (true, Some(chunks)) = (self.unread.is_empty(), &mut self.chunks) {
            match chunks.next().await {
                Some(Ok(chunk)) => self.unread = chunk,
                Some(Err(error)) => {
                    self.chunks = None;
                    return Err(match SlowBody::is_cause_of(&error) {
                        true => Refusal::new(Reason::Timeout, SlowBody),
                        false => {
                            Refusal::new(Reason::Malformed, format_args!("the body is cut short: {error}"))
                        }
                    });
                }
                None => self.chunks = None,
            }
        }
        Ok(!self.unread.is_empty())
    }

    /// Like [`Incoming::has_more`], but fails if other requests need the ticket's capacity during the wait.
    pub(crate) async fn has_more_with_ticket(&mut self, ticket: &mut Ticket) -> Result<bool, Refusal> {
        loop {
            match tokio::time::timeout(WAITING_INTERVAL, self.has_more()).await {
                Ok(has_more) => return has_more,
                Err(_) => ticket.note_waiting()?,
            }
        }
    }

    /// Reads `missing` bytes, or up to the end of the body, and counts `missing` down, even after an error. All memory
    /// is reserved first, so that uploads which cannot all fit do not all fail halfway.
    pub(crate) async fn read_exact(
        &mut self,
        missing: &mut usize,
        ticket: &mut Ticket,
    ) -> Result<Bytes, Refusal> {
        ticket.grow_to(*missing).await?;
        let (mut whole, started) = (Vec::new(), Instant::now());
        while *missing > 0 && self.has_more_with_ticket(ticket).await? {
            let chunk = self.next(*missing).await?;
            *missing -= chunk.len();
            if *missing == 0 && whole.is_empty() {
                return Ok(chunk);
            } else if *missing > 0 && started.elapsed() > WAITING_INTERVAL {
                ticket.note_waiting()?;
            }
            whole.reserve_exact(chunk.len() + *missing);
            whole.extend_from_slice(&chunk);
        }
        Ok(whole.into())
    }

    /// Returns up to `max_bytes` of the body. The result is empty at the end.
    pub(crate) async fn next(&mut self, max_bytes: usize) -> Result<Bytes, Refusal> {
        self.has_more().await?;
        Ok(self.unread.split_to(self.unread.len().min(max_bytes)))
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        let unfinished = self.chunks.take().filter(|chunks| !chunks.is_end_stream());
        if let (Some(mut chunks), Ok(runtime)) = (unfinished, tokio::runtime::Handle::try_current()) {
            let discard = async move { while let Some(Ok(_)) = chunks.next().await {} };
            runtime.spawn(tokio::time::timeout(DISCARD_TIME, discard));
        }
    }
}

impl PartialBody {
    pub(crate) fn whole(self) -> Result<Bytes, Refusal> {
        self.truncation.map_or(Ok(self.bytes), |cause| Err(cause.into()))
    }
}

impl Intake {
    /// Reads a body of unknown length, up to `limit` bytes.
    pub(crate) async fn read_at_most(
        &self,
        incoming: &mut Incoming,
        limit: usize,
        ticket: &mut Ticket,
    ) -> Result<Bytes, Refusal> {
        let (mut blocks, mut block, mut bytes) = (Vec::new(), Vec::new(), 0);
        let started = Instant::now();
        while bytes < limit && incoming.has_more_with_ticket(ticket).await? {
            let chunk = incoming.next((limit - bytes).min(BLOCK_BYTES - block.len())).await?;
            bytes += chunk.len();
            ticket.grow_to(bytes).await?;
            if started.elapsed() > WAITING_INTERVAL {
                ticket.note_waiting()?;
            }
            block.extend_from_slice(&chunk);
            if block.len() == BLOCK_BYTES {
                block.shrink_to_fit();
                blocks.push(std::mem::replace(&mut block, Vec::with_capacity(BLOCK_BYTES)));
            }
        }
        if blocks.is_empty() {
            return Ok(block.into());
        }
        let join = move || {
            let mut whole = Vec::with_capacity(bytes);
            blocks.into_iter().chain([block]).for_each(|block| whole.extend_from_slice(&block));
            whole.into()
        };
        Ok(self.workers.run(ticket.project(), Cost::times(1, bytes), join).await)
    }

    /// Decompresses a body that has the `Content-Encoding` named by `coding`, up to `limit` bytes.
    pub(crate) async fn decompress(
        &self,
        coding: &str,
        body: Bytes,
        limit: usize,
        ticket: &mut Ticket,
    ) -> Result<PartialBody, Refusal> {
        if !encoding::is_compressed(coding) {
            return Ok(PartialBody { bytes: body, truncation: None });
        }
        let limit = limit.min(self.admission.max_body_bytes());
        if body.len() <= INLINE_BYTES
            && let Ok(bytes) =
                encoding::decode(coding, &body, limit.min(SMALL_DECOMPRESSED_BYTES)).map(Cow::into_owned)
        {
            ticket.grow_to(bytes.len()).await?;
            return Ok(PartialBody { bytes: bytes.into(), truncation: None });
        }
        // The size is needed to reserve memory, so the body is decompressed twice: first only to measure it.
        let (coding, project) = (coding.to_owned(), ticket.project());
        let measure = {
            let (coding, body) = (coding.clone(), body.clone());
            move || encoding::measure(&coding, &body, limit)
        };
        let (size, ended) =
            self.workers.run(project, Cost { bytes: limit, memory: DECODER_BYTES }, measure).await;
        ticket.grow_to(size).await?;
        let cost = Cost { bytes: size + body.len(), memory: size.min(body.len()) + size.min(DECODER_BYTES) };
        let bytes =
            self.workers.run(project, cost, move || encoding::decode_start(&coding, &body, size)).await;
        Ok(PartialBody { bytes: bytes.into(), truncation: ended.err() })
    }
}
