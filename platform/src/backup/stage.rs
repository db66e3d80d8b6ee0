//! Writes a replica's share of a backup into a staging directory next to its current state.

use inquest_proto::internal::v1::{Item, StageRequest, Waiting, item::Kind};
use tonic::{Status, Streaming};

use super::frames::damaged;
use crate::{
    Key, Replica, Result, Store, Txn,
    archive::Importer,
    blocking,
    bus::{Message, Topic},
    consume::{DeadLetter, Position, inbox},
    directory,
    hosting::{self, Hosted},
    outbox,
    store::{self, decode},
};

/// Stages the items of a request stream. The caller has already read `first` from the stream.
pub(crate) async fn stage(
    hosted: &Hosted,
    replica: Replica,
    first: StageRequest,
    mut remaining: Streaming<StageRequest>,
) -> Result<(), Status> {
    let directory = hosting::staging_directory(&hosted.directory);
    directory::remove(&directory)?;
    let store = Store::open(&directory, &store::Options { replica, ..hosted.options.clone() })?;
    let (mut importer, mut items) = (Importer::new(&directory), first.items);
    loop {
        let (is_last, mut txn) =
            (matches!(items.last(), Some(Item { kind: Some(Kind::End(_)), .. })), store.begin().await);
        let write = move || {
            items.into_iter().try_for_each(|item| write_item(&mut txn, &mut importer, item))?;
            txn.apply().map(|_| importer)
        };
        importer = blocking(write).await?;
        if is_last {
            store.sync().await?;
            drop(store);
            return Ok(
                blocking(move || importer.finish().and_then(|()| hosting::seal(&directory, replica))).await?
            );
        }
        items = remaining.message().await?.ok_or_else(|| Status::aborted("the restore was abandoned"))?.items;
    }
}

fn write_item(txn: &mut Txn, importer: &mut Importer, Item { partition, kind }: Item) -> Result<()> {
    let waiting = |it: Waiting| Result::Ok((Topic::named(&it.topic)?, decode::<Message>(&it.message)?));
    match kind.ok_or_else(damaged)? {
        Kind::Record(record) => txn.put_encoded(Key(record.key), record.value),
        Kind::Incoming(it) => waiting(it).and_then(|(topic, message)| inbox::add(txn, topic, &message))?,
        Kind::Outgoing(it) => {
            let ((topic, message), number) = (waiting(it)?, txn.next_number()?);
            txn.put(outbox::key(topic).number(number), &message);
        }
        Kind::Letter(letter) => decode::<DeadLetter>(&letter)?.insert(txn)?,
        Kind::Place(place) => txn.put_encoded(Position::key(Topic::named(&place.topic)?), place.position),
        Kind::ArchiveFile(file) => importer.begin_file(file)?,
        Kind::Archived(record) => importer.add(partition.unwrap_or_default() as u8, record)?,
        Kind::End(_) => {}
        _ => return Err(damaged()),
    }
    Ok(())
}
