//! Messages as a handler of groups gets them.

use std::sync::mpsc;

use crate::{
    Error, Result,
    bus::{Entry, Message},
    telemetry,
};

/// Messages are prepared this many at a time. Fewer are not worth a thread.
const PREPARED_AT_ONCE: usize = 32;
const PREPARED_AHEAD: usize = 4;

/// The messages that wait together.
pub struct Group<'e> {
    pub(super) entries: &'e [Entry],
    pub(super) taken: usize,
}

impl Group<'_> {
    /// The next message, which counts as handled from now on.
    pub fn take<M: prost::Message + Default>(&mut self) -> Result<Option<(M, Cause)>> {
        let Some(Entry { message, .. }) = self.entries.get(self.taken) else { return Ok(None) };
        self.taken += 1;
        Ok(Some((decode(message)?, Cause::of(message))))
    }

    /// Gives messages to `handle` in order, for as long as it answers that it has room for more. Another
    /// thread decodes and prepares them meanwhile, also some that are then left for the next transaction.
    pub fn take_prepared<M: prost::Message + Default, P: Send>(
        &mut self,
        mut prepare: impl FnMut(M) -> Result<P> + Send,
        mut handle: impl FnMut(P, Cause) -> Result<bool>,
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
                if !handle(prepared?, Cause::of(&entry.message))? {
                    break;
                }
            }
            Ok(())
        })
    }
}

/// The trace context of a message, for the events that it leads to.
#[derive(Clone, Default)]
pub struct Cause(String);

impl Cause {
    pub(super) fn of(message: &Message) -> Self {
        Self(message.traceparent.clone())
    }

    /// Runs `work` as a part of the message's trace.
    pub fn in_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        let span = tracing::info_span!("handle", trace_id = tracing::field::Empty);
        telemetry::continue_trace(&span, &self.0);
        span.in_scope(work)
    }
}

pub(crate) fn decode<M: prost::Message + Default>(message: &Message) -> Result<M> {
    M::decode(message.payload.clone()).map_err(|error| Error::Invalid(error.to_string()))
}
