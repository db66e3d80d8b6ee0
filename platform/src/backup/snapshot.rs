//! Exports one replica's state for a backup.

use futures_util::{StreamExt, stream};
use inquest_proto::internal::v1::{Item, Items, Place, Record, Waiting, item::Kind};
use tokio::sync::mpsc;

use super::{frames::Batch, item};
use crate::{
    Archive, Error, Key, Result, ResultStream, archive, blocking,
    bus::{Message, TOPICS},
    consume::{DeadLetter, Position, inbox},
    hosting::Hosted,
    outbox,
    store::{Owner, Snapshot, decode},
};

/// Streams the replica's state. Changes that are made after this function returns are not included.
pub(crate) async fn snapshot(hosted: Hosted) -> Result<ResultStream<Items>> {
    let snapshot = hosted.store.snapshot();
    hosted.store.sync().await?;
    let (sender, mut receiver) = mpsc::channel(2);
    tokio::spawn(blocking(move || {
        let mut batch = Batch::default();
        let mut send = |item| match batch.add(item) {
            Some(items) => sender.blocking_send(Ok(Items { items })).map_err(|_| Error::Stopping),
            None => Ok(()),
        };
        if let Err(error) = copy(&hosted, &snapshot, &mut send) {
            let _ = sender.blocking_send(Err(error.into()));
        }
    }));
    Ok(stream::poll_fn(move |context| receiver.poll_recv(context)).boxed())
}

fn copy(hosted: &Hosted, snapshot: &Snapshot, send: &mut impl FnMut(Item) -> Result<()>) -> Result<()> {
    for topic in TOPICS {
        let incoming: fn(Waiting) -> Kind = Kind::Incoming;
        for (table, kind) in [(inbox::key(topic), incoming), (outbox::key(topic), Kind::Outgoing)] {
            for entry in snapshot.scan(&table) {
                let (_, message) = entry?;
                let partition = topic.partition_of(&decode::<Message>(&message)?.subject);
                let kind = kind(Waiting { topic: topic.name.into(), message: message.to_vec() });
                // A message for all replicas is assigned to partition 0, so that only the first replica publishes it.
                send(item(partition.or(matches!(kind, Kind::Outgoing(_)).then_some(0)), kind))?;
            }
        }
        for entry in snapshot.scan(&Position::key(topic)) {
            send(item(None, Kind::Place(Place { topic: topic.name.into(), position: entry?.1.to_vec() })))?;
        }
    }
    send(item(None, Kind::End(true)))?;

    for entry in snapshot.scan(&DeadLetter::table()) {
        let (_, letter) = entry?;
        send(item(Some(decode::<DeadLetter>(&letter)?.partition()), Kind::Letter(letter.to_vec())))?;
    }
    for entry in snapshot.scan(&Key(Vec::new())) {
        let (key, value) = entry?;
        let partition = match key.owner() {
            Owner::Partition(partition) => Some(partition),
            Owner::ProjectTasks => None,
            Owner::ProjectRecords if hosted.store.replica().is_first() => None,
            Owner::ProjectRecords | Owner::Replica => continue,
        };
        send(item(partition, Kind::Record(Record { key: key.0, value: value.to_vec() })))?;
    }
    hosted.archives.iter().try_for_each(Archive::sync)?;
    archive::export(&hosted.directory, &hosted.options.damage, send)?;
    send(item(None, Kind::End(true)))
}
