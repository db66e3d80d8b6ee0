//! A service's own database: protobuf records, with one writer at a time and syncs in groups.

mod codec;
mod commit;
#[cfg(test)]
mod contract;
mod database;
mod engine;
mod fjall_engine;
mod generation;
mod key;
mod options;
mod records;
mod salvage;
mod sled_engine;
mod txn;

use std::{
    path::Path,
    sync::{Arc, Mutex},
};

pub(crate) use codec::decode;
use database::Database;
pub(crate) use database::Snapshot;
pub use engine::Engine;
use futures_util::{StreamExt, stream};
use inquest_proto::names::{Programs, ProjectName};
pub use key::Key;
pub(crate) use key::Owner;
pub(crate) use options::Options;
use prost::Message;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
pub use txn::Txn;

use crate::{
    Error, Replica, Result, ResultStream,
    blocking::{blocking, lock},
    ids,
};

/// A handle to one database. Clones share the same files and the same writer lock.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    db: Database,
    /// The name of the store's directory, which is the service's name.
    name: String,
    /// The replica whose partitions the store holds.
    replica: Replica,
    /// The tables of the task queues that are being run.
    queues: Mutex<Vec<&'static str>>,
    writer: Arc<tokio::sync::Mutex<()>>,
    /// Fires after each sync.
    changed: watch::Sender<()>,
    /// Fires after a commit that changes a task queue.
    tasks_changed: watch::Sender<()>,
    /// Fires after a commit that emits an event.
    outbox_changed: watch::Sender<()>,
    /// A random id for this run of the store, so that event ids are not reused after a restore.
    run_id: String,
    stopping: CancellationToken,
}

impl Store {
    pub(crate) fn open(path: &Path, options: &Options) -> Result<Self> {
        let db = Database::open(path, options)?;
        Ok(Self(Arc::new(Inner {
            db,
            name: path.file_name().unwrap_or_default().to_string_lossy().into(),
            replica: options.replica,
            queues: Mutex::default(),
            writer: Arc::default(),
            changed: watch::Sender::new(()),
            tasks_changed: watch::Sender::new(()),
            outbox_changed: watch::Sender::new(()),
            run_id: ids::random(),
            stopping: options.stopping.clone(),
        })))
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub fn replica(&self) -> Replica {
        self.0.replica
    }

    pub(crate) fn register_queue(&self, table: &'static str) {
        lock(&self.0.queues).push(table);
    }

    pub(crate) fn queues(&self) -> Vec<&'static str> {
        lock(&self.0.queues).clone()
    }

    /// How many tasks each queue has.
    pub(crate) fn queue_lengths(&self) -> Vec<(&'static str, usize)> {
        self.queues().into_iter().map(|table| (table, self.scan_table::<()>(table).count())).collect()
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        self.0.db.snapshot()
    }

    pub fn get<M: Message + Default>(&self, key: &Key) -> Result<Option<M>> {
        self.0.db.get(key)?.map(|bytes| decode(&bytes)).transpose()
    }

    /// The records whose keys start with `prefix`, in the order of their keys.
    pub fn scan<M: Message + Default>(
        &self,
        prefix: &Key,
    ) -> impl DoubleEndedIterator<Item = Result<(Key, M)>> + use<M> {
        self.snapshot().scan(prefix).map(decode_entry)
    }

    /// Like [`Store::scan`], starting at the key `start`.
    pub(crate) fn scan_from<M: Message + Default>(
        &self,
        prefix: &Key,
        start: &Key,
    ) -> impl Iterator<Item = Result<(Key, M)>> + use<M> {
        self.snapshot().scan_from(prefix, start).map(decode_entry)
    }

    /// A table's records of one program or of a whole project, program by program.
    pub fn scan_programs<M: Message + Default>(
        &self,
        programs: &Programs,
        table: &str,
    ) -> impl Iterator<Item = Result<(Key, M)>> {
        Key::of_programs(programs, table).into_iter().flat_map(|prefix| self.scan(&prefix))
    }

    /// The records of a project's programs under a term; see [`Key::in_index`].
    pub fn scan_index<M: Message + Default>(
        &self,
        project: &ProjectName,
        table: &str,
        term: &str,
    ) -> impl Iterator<Item = Result<(Key, M)>> {
        Key::of_table(table).flat_map(|prefix| self.scan(&prefix.text(project.id()).text(term)))
    }

    /// A table's records of all projects.
    pub fn scan_table<M: Message + Default>(&self, table: &str) -> impl Iterator<Item = Result<(Key, M)>> {
        Key::of_table(table).flat_map(|prefix| self.scan(&prefix))
    }

    /// Streams a record now and after each change, until `is_last` returns true or the record is deleted. Changes in
    /// quick succession may be delivered as one.
    pub fn watch<M: Message + Default + PartialEq + Clone + 'static>(
        &self,
        key: Key,
        is_last: fn(&M) -> bool,
    ) -> ResultStream<M> {
        let start = (self.clone(), key, self.0.changed.subscribe(), None::<M>);
        stream::try_unfold(start, move |(store, key, mut changed, sent)| async move {
            if sent.as_ref().is_some_and(is_last) {
                return Ok(None);
            }
            loop {
                match store.get::<M>(&key)? {
                    None => return Ok(None),
                    Some(record) if sent.as_ref() != Some(&record) => {
                        return Ok(Some((record.clone(), (store, key, changed, Some(record)))));
                    }
                    Some(_) => {}
                }
                if store.0.stopping.run_until_cancelled(changed.changed()).await.is_none() {
                    return Err(Error::Stopping.into());
                }
            }
        })
        .boxed()
    }

    /// Returns once all commits are on the disk. Concurrent callers share one sync.
    pub(crate) fn sync(&self) -> impl Future<Output = Result<()>> + use<> {
        let inner = self.0.clone();
        blocking(move || {
            if inner.db.sync()? {
                inner.changed.send_replace(());
            }
            Ok(())
        })
    }

    /// Rewrites the files, so that nothing that was deleted or overwritten stays on the disk. Writers wait meanwhile.
    pub async fn compact(&self) -> Result<()> {
        let (inner, turn) = (self.0.clone(), self.0.writer.clone().lock_owned().await);
        blocking(move || inner.db.compact().map(|()| drop(turn))).await
    }

    /// Writes everything to the disk before the process ends.
    pub(crate) fn close(&self) -> Result<()> {
        self.0.db.close()
    }

    /// Waits until the engine fails, and returns the error. Only a restart checks and repairs the engine's files.
    pub(crate) fn until_failure(&self) -> impl Future<Output = Result<()>> + use<> {
        let failure = self.0.db.failure();
        async move { failure.await.map_or(Ok(()), |cause| Err(Error::Invalid(cause))) }
    }

    /// Returns once a table has fewer records than this.
    pub(crate) async fn until_fewer(&self, table: &'static str, count: usize) {
        let mut changed = self.0.changed.subscribe();
        while self.scan_table::<()>(table).nth(count.saturating_sub(1)).is_some() {
            let _ = changed.changed().await;
        }
    }

    pub(crate) fn task_changes(&self) -> watch::Receiver<()> {
        self.0.tasks_changed.subscribe()
    }

    pub(crate) fn outbox_changes(&self) -> watch::Receiver<()> {
        self.0.outbox_changed.subscribe()
    }
}

fn decode_entry<M: Message + Default>(entry: Result<records::Entry>) -> Result<(Key, M)> {
    let (key, bytes) = entry?;
    Ok((key, decode(&bytes)?))
}
