//! Wrappers for HTTP bodies: one times out a slow request, and one keeps a guard alive until a response is sent.

use std::{
    error::Error,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::BoxError;
use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use tokio::time::{Instant, Sleep};

use super::limits::MIN_BYTES_PER_SECOND;

/// A gRPC message follows a byte of flags and four bytes of length.
const PREFIX_BYTES: usize = 5;

/// The error for a request body that arrived too slowly.
#[derive(Debug, thiserror::Error)]
#[error("the request paused for too long, or came at less than {MIN_BYTES_PER_SECOND} bytes a second")]
pub struct SlowBody;

impl SlowBody {
    /// Whether `error` was caused by a slow body.
    pub fn is_cause_of(error: &(dyn Error + 'static)) -> bool {
        std::iter::successors(Some(error), |error| (*error).source()).any(|error| error.is::<Self>())
    }
}

/// A request body with a time budget. Waiting for the client uses the budget up, and each byte that arrives restores a
/// little of it.
pub(super) struct TimedBody<B> {
    body: B,
    timeout: Duration,
    time_left: Duration,
    /// Set while the body waits for the client.
    timer: Option<Pin<Box<Sleep>>>,
    /// Set for gRPC, whose streams may pause between messages for any length of time.
    framing: Option<Framing>,
}

/// The position of a body within its current gRPC message.
#[derive(Default)]
struct Framing {
    prefix_read: usize,
    missing: u32,
}

impl<B> TimedBody<B> {
    pub(super) fn http(body: B, timeout: Duration) -> Self {
        Self { body, timeout, time_left: timeout, timer: None, framing: None }
    }

    pub(super) fn grpc(body: B, timeout: Duration) -> Self {
        Self { framing: Some(Framing::default()), ..Self::http(body, timeout) }
    }

    fn note_bytes(&mut self, bytes: &[u8]) {
        if let Some(timer) = self.timer.take() {
            self.time_left = timer.deadline().saturating_duration_since(Instant::now());
        }
        let earned = Duration::from_secs(bytes.len() as u64) / MIN_BYTES_PER_SECOND;
        self.time_left = self.timeout.min(self.time_left + earned);
        if let Some(framing) = &mut self.framing {
            framing.advance(bytes);
        }
    }
}

impl Framing {
    fn advance(&mut self, mut bytes: &[u8]) {
        while let [first, rest @ ..] = bytes {
            if self.prefix_read < PREFIX_BYTES {
                // The byte of flags is shifted out by the four that follow it.
                (self.prefix_read, self.missing) =
                    (self.prefix_read + 1, self.missing << 8 | u32::from(*first));
                bytes = rest;
            } else {
                let taken = bytes.len().min(self.missing as usize);
                self.missing -= taken as u32;
                bytes = &bytes[taken..];
            }
            if self.prefix_read == PREFIX_BYTES && self.missing == 0 {
                self.prefix_read = 0;
            }
        }
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> Body for TimedBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        if let Poll::Ready(frame) = Pin::new(&mut this.body).poll_frame(context) {
            if let Some(bytes) = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()) {
                this.note_bytes(bytes);
            }
            return Poll::Ready(frame.map(|frame| frame.map_err(Into::into)));
        }
        if this.framing.as_ref().is_some_and(|framing| framing.prefix_read == 0) {
            this.time_left = this.timeout;
            return Poll::Pending;
        }
        let timer = this.timer.get_or_insert_with(|| Box::pin(tokio::time::sleep(this.time_left)));
        ready!(timer.as_mut().poll(context));
        let mut status = tonic::Status::unavailable(SlowBody.to_string());
        status.set_source(std::sync::Arc::new(SlowBody));
        Poll::Ready(Some(Err(if this.framing.is_some() { status.into() } else { SlowBody.into() })))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// A response body that keeps a guard alive until the body is dropped.
pub(super) struct BodyWithGuard<B, T> {
    body: B,
    _held: T,
}

impl<B, T> BodyWithGuard<B, T> {
    pub(super) fn new(body: B, held: T) -> Self {
        Self { body, _held: held }
    }
}

impl<B: Body + Unpin, T: Unpin> Body for BodyWithGuard<B, T> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_of_messages_are_found_however_the_bytes_are_split() {
        let messages = [&[1, 0, 0, 1, 2][..], &[7; 258], &[0; 5], &[0, 0, 0, 0, 1, 9]].concat();
        for size in 1..=messages.len() {
            let (mut framing, mut read) = (Framing::default(), 0);
            for chunk in messages.chunks(size) {
                framing.advance(chunk);
                read += chunk.len();
                assert_eq!(framing.prefix_read == 0, [263, 268, 274].contains(&read), "{read} by {size}");
            }
        }
    }
}
