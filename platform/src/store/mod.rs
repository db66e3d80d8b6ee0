//! A service's own database: protobuf records, with one writer at a time and syncs in groups.

mod database;
mod key;
mod txn;

use std::{
    path::Path,
    sync::{Arc, Mutex},
};

use database::Database;
pub(crate) use database::Snapshot;
use futures_util::{StreamExt, stream};
use inquest_proto::names::{Programs, ProjectName};
pub use key::Key;
pub(crate) use key::Owner;
use prost::Message;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
pub use txn::Txn;

use crate::{
    Error, Replica, Result, ResultStream,
    blocking::{blocking, lock},
    folder, ids,
};

#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    db: Database,
    /// The name of its folder, which is that of its service.
    name: String,
    /// Whose partitions it holds.
    replica: Replica,
    /// The tables of the task queues that are being run.
    queues: Mutex<Vec<&'static str>>,
    writer: Arc<tokio::sync::Mutex<()>>,
    commits: Mutex<u64>,
    /// How many of the commits are on the disk.
    synced: Mutex<u64>,
    /// Fires after each sync.
    changed: watch::Sender<()>,
    /// Fires after a commit that changes a task queue.
    tasks_changed: watch::Sender<()>,
    /// Fires after a commit that emits an event.
    outbox_changed: watch::Sender<()>,
    /// New at every start, so that no event id comes again after a restore.
    run_id: String,
    stopping: CancellationToken,
}

impl Store {
    pub(crate) fn open(path: &Path, format_version: u32, stopping: CancellationToken) -> Result<Self> {
        Self::open_as(Replica::ONLY, path, format_version, stopping)
    }

    pub(crate) fn open_as(
        replica: Replica,
        path: &Path,
        format_version: u32,
        stopping: CancellationToken,
    ) -> Result<Self> {
        let found = folder::open(path, format_version)?;
        if found != format_version {
            let problem = format!("{} has format version {found}, which no release wrote", path.display());
            return Err(Error::Corrupt(problem));
        }
        let db = Database::open(path)?;
        folder::sync(path)?;
        Ok(Self(Arc::new(Inner {
            db,
            name: path.file_name().unwrap_or_default().to_string_lossy().into(),
            replica,
            queues: Mutex::default(),
            writer: Arc::default(),
            commits: Mutex::new(0),
            synced: Mutex::new(0),
            changed: watch::Sender::new(()),
            tasks_changed: watch::Sender::new(()),
            outbox_changed: watch::Sender::new(()),
            run_id: ids::random(),
            stopping,
        })))
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub fn replica(&self) -> Replica {
        self.0.replica
    }

    pub(crate) fn note_queue(&self, table: &'static str) {
        lock(&self.0.queues).push(table);
    }

    /// How many tasks each queue has.
    pub(crate) fn queue_lengths(&self) -> Vec<(&'static str, usize)> {
        let queues = lock(&self.0.queues).clone();
        queues.into_iter().map(|table| (table, self.scan_table::<()>(table).count())).collect()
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
        self.0.db.scan(prefix, prefix).map(decode_entry)
    }

    /// As [`Store::scan`], from the key `start` on.
    pub fn scan_from<M: Message + Default>(
        &self,
        prefix: &Key,
        start: &Key,
    ) -> impl Iterator<Item = Result<(Key, M)>> + use<M> {
        self.0.db.scan(prefix, start).map(decode_entry)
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

    /// Waits for its turn as the only writer. Do no slow work while holding the transaction.
    pub async fn begin(&self) -> Txn {
        Txn::new(self.clone(), self.0.writer.clone().lock_owned().await)
    }

    /// A record now and after each change, until `is_last` says so or the record is gone. Changes
    /// that follow each other closely may come as one.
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

    /// Returns once all that has been committed is on the disk. Callers that wait together share one sync.
    pub(crate) fn sync(&self) -> impl Future<Output = Result<()>> + use<> {
        let inner = self.0.clone();
        blocking(move || {
            let wanted = *lock(&inner.commits);
            let mut synced = lock(&inner.synced);
            if *synced < wanted {
                let commits = *lock(&inner.commits);
                inner.db.sync()?;
                *synced = commits;
                inner.changed.send_replace(());
            }
            Ok(())
        })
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

fn decode_entry<M: Message + Default>(entry: Result<fjall::KvPair>) -> Result<(Key, M)> {
    let (key, bytes) = entry?;
    Ok((Key(key.to_vec()), decode(&bytes)?))
}

pub(crate) fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    M::decode(bytes).map_err(|error| Error::Corrupt(format!("a {}: {error}", std::any::type_name::<M>())))
}
