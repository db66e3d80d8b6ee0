//! Moves messages from a store's outbox to the bus.

use std::sync::Arc;

use super::key;
use crate::{
    Result, Store,
    backoff::Backoff,
    blocking,
    bus::{Log, Message, Topic},
    metrics,
};

const BATCH: usize = 512;

/// Publishes a store's messages of one topic in order. It runs until the store fails.
pub(crate) async fn relay(store: Store, log: Arc<dyn Log>, topic: Topic) -> Result<()> {
    let mut changes = store.outbox_changes();
    // The store keeps a tombstone for each deleted key for a while, so a scan from the start would be slow.
    let mut published = key(topic);
    loop {
        let waiting = store.scan_from::<Message>(&key(topic), &published).take(BATCH);
        let (keys, messages): (Vec<_>, Vec<_>) = waiting.collect::<Result<_>>()?;
        let Some(last) = keys.last() else {
            let _ = changes.changed().await;
            continue;
        };
        published = last.clone();
        // An event must never describe a state that a crash could still undo.
        store.sync().await?;
        let mut backoff = Backoff::default();
        while let Err(error) = log.append_all(messages.clone()).await {
            tracing::warn!(%error, "events wait to be published");
            backoff.wait().await;
        }
        messages.iter().for_each(|message| metrics::count_published(topic, &message.subject));
        let mut txn = store.begin().await;
        keys.into_iter().for_each(|key| txn.delete(key));
        // If this write is lost, the events are published again and consumers skip them.
        blocking(move || txn.apply()).await?;
    }
}
