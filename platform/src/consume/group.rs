//! A group of messages that a handler processes in one transaction.

use std::sync::mpsc;

use crate::{
    Error, Result,
    bus::{Entry, Message},
    telemetry,
};

/// How many messages are prepared in one chunk. A group with only one chunk is not worth a second thread.
const PREPARED_AT_ONCE: usize = 32;
const PREPARED_AHEAD: usize = 4;

/// The waiting messages that a handler may take in one transaction.
pub struct Group<'e> {
    pub(super) entries: &'e [Entry],
    pub(super) taken: usize,
}

impl Group<'_> {
    /// Takes the next message, which then counts as handled.
    pub fn take<M: prost::Message + Default>(&mut self) -> Result<Option<(M, TracingContext)>> {
        let Some(Entry { message, .. }) = self.entries.get(self.taken) else { return Ok(None) };
        self.taken += 1;
        Ok(Some((decode(message)?, TracingContext::of(message))))
    }

    /// Passes messages to `handle` in order, until it returns false. Meanwhile another thread decodes later messages
    /// and calls `prepare` on them, including some that are then left for the next transaction.
    pub fn take_prepared<M: prost::Message + Default, P: Send>(
        &mut self,
        mut prepare: impl FnMut(M) -> Result<P> + Send,
        mut handle: impl FnMut(P, TracingContext) -> Result<bool>,
    ) -> Result<()> {
        let waiting = &self.entries[self.taken..];
        let mut chunks = waiting.chunks(PREPARED_AT_ONCE).map(move |chunk| -> Vec<Result<P>> {
            chunk.iter().map(|entry| decode(&entry.message).and_then(&mut prepare)).collect()
        });
        std::thread::scope(|scope| {
            let (first, (sender, later)) = (chunks.next(), mpsc::sync_channel(PREPARED_AHEAD));
            if waiting.len() > PREPARED_AT_ONCE {
                scope.spawn(move || chunks.try_for_each(|chunk| sender.send(chunk)).is_ok());
            } else {
                drop(sender);
            }
            for (entry, prepared) in waiting.iter().zip(first.into_iter().chain(later).flatten()) {
                self.taken += 1;
                if !handle(prepared?, TracingContext::of(&entry.message))? {
                    break;
                }
            }
            Ok(())
        })
    }
}

/// The tracing context of a message, which the resulting events inherit.
#[derive(Clone, Default)]
pub struct TracingContext(String);

impl TracingContext {
    pub(super) fn of(message: &Message) -> Self {
        Self(message.traceparent.clone())
    }

    /// Runs `work` in a span that continues the message's OpenTelemetry trace.
    pub fn in_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        let span = tracing::info_span!("handle", trace_id = tracing::field::Empty);
        telemetry::continue_trace(&span, &self.0);
        span.in_scope(work)
    }
}

pub(crate) fn decode<M: prost::Message + Default>(message: &Message) -> Result<M> {
    M::decode(message.payload.clone()).map_err(|error| Error::Invalid(error.to_string()))
}
