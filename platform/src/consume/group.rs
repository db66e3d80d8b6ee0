//! Messages as a handler of groups gets them.

use crate::{
    Error, Result,
    bus::{Entry, Message},
    telemetry,
};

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
        let span = tracing::info_span!("handle");
        telemetry::continue_trace(&span, &self.0);
        span.in_scope(work)
    }
}

pub(crate) fn decode<M: prost::Message + Default>(message: &Message) -> Result<M> {
    M::decode(message.payload.clone()).map_err(|error| Error::Invalid(error.to_string()))
}
