//! Events wait in the store, beside the state that they tell of, until the bus has them.

use std::sync::Arc;

use inquest_proto::{
    events,
    names::ProgramName,
    v1::{Event, event::Data},
};

use crate::{
    Error, Key, Result, Store,
    backoff::Backoff,
    blocking,
    bus::{Log, Message, Topic},
    metrics, telemetry,
};

const BATCH: usize = 512;

pub(crate) fn table() -> Key {
    Key::local("outbox")
}

pub(crate) fn key(topic: Topic) -> Key {
    table().text(topic.name)
}

/// Within one run of one store the numbers rise, so a consumer knows a repeat by its number.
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

/// Publishes a store's messages of one topic in order, for ever. It ends only when the store fails.
pub(crate) async fn relay(store: Store, log: Arc<dyn Log>, topic: Topic) -> Result<()> {
    let mut changes = store.outbox_changes();
    // The store keeps a mark of each deleted key for a while, and a scan from the start would walk them all.
    let mut published = key(topic);
    loop {
        let waiting = store.scan_from::<Message>(&key(topic), &published).take(BATCH);
        let (keys, messages): (Vec<_>, Vec<_>) = waiting.collect::<Result<_>>()?;
        let Some(last) = keys.last() else {
            let _ = changes.changed().await;
            continue;
        };
        published = last.clone();
        // An event must never tell of a state that a crash could still undo.
        store.sync().await?;
        let mut backoff = Backoff::default();
        while let Err(error) = log.append_all(messages.clone()).await {
            tracing::warn!(%error, "events wait to be published");
            backoff.wait().await;
        }
        messages.iter().for_each(|message| metrics::count_published(topic, &message.subject));
        let mut txn = store.begin().await;
        keys.into_iter().for_each(|key| txn.delete(key));
        // If this is lost, the events are published again and consumers pass them over.
        blocking(move || txn.apply()).await?;
    }
}
