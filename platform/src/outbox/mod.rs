//! The transactional outbox: events are stored with the state that they describe, until the bus has them.

mod relay;

use inquest_proto::{
    events,
    names::ProgramName,
    v1::{Event, event::Data},
};
pub(crate) use relay::relay;

use crate::{
    Error, Key, Result,
    bus::{Message, Topic},
    telemetry,
};

pub(crate) fn table() -> Key {
    Key::local("outbox")
}

pub(crate) fn key(topic: Topic) -> Key {
    table().text(topic.name)
}

/// The id of an outgoing message. Numbers increase within one run of a store, so a consumer can detect a duplicate by
/// its number.
pub(crate) fn event_id(run_id: &str, number: u64) -> String {
    format!("{run_id}-{number}")
}

pub(crate) fn split_event_id(id: &str) -> Option<(&str, u64)> {
    let (run_id, number) = id.split_once('-')?;
    Some((run_id, number.parse().ok()?))
}

pub(crate) fn message(id: String, data: Data) -> Result<Message> {
    let subject = events::subject(&ProgramName::of(data.resource())?, data.noun_and_verb());
    let event = Event { traceparent: telemetry::traceparent(), ..Event::new(id, data)? };
    let payload = event.to_cloud_event().map_err(|error| Error::Invalid(format!("an event: {error}")))?;
    Message { id: event.id, subject, traceparent: event.traceparent, payload: payload.into() }.checked()
}
