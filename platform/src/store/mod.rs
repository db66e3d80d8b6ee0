//! A service's own database: protobuf records in sled, with one writer at a time and syncs in groups.

mod key;
mod sync;
mod txn;

use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream};
use inquest_proto::names::Programs;
pub use key::Key;
pub(crate) use key::partition;
use prost::Message;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
pub use txn::Txn;

use crate::{
    Error, Result, ResultStream,
    blocking::{blocking, lock},
    folder, ids,
};

const CACHE_BYTES: u64 = 16 << 20;
/// A database that has just been closed gives up its lock a moment later.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    db: sled::Db,
    writer: Arc<tokio::sync::Mutex<()>>,
    commits: Mutex<u64>,
    syncer: Mutex<sync::Syncer>,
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
        let found = folder::open(path, format_version)?;
        if found != format_version {
            let problem = format!("{} has format version {found}, which no release wrote", path.display());
            return Err(Error::Corrupt(problem));
        }
        let db = open_database(path)?;
        folder::sync(path)?;
        Ok(Self(Arc::new(Inner {
            db,
            writer: Arc::default(),
            commits: Mutex::new(0),
            syncer: Mutex::new(sync::Syncer::new(path)),
            changed: watch::Sender::new(()),
            tasks_changed: watch::Sender::new(()),
            outbox_changed: watch::Sender::new(()),
            run_id: ids::random(),
            stopping,
        })))
    }

    pub fn get<M: Message + Default>(&self, key: &Key) -> Result<Option<M>> {
        self.0.db.get(&key.0)?.map(|bytes| decode(&bytes)).transpose()
    }

    /// The records whose keys start with `prefix`, in the order of their keys.
    pub fn scan<M: Message + Default>(
        &self,
        prefix: &Key,
    ) -> impl DoubleEndedIterator<Item = Result<(Key, M)>> + use<M> {
        self.0.db.scan_prefix(&prefix.0).map(decode_entry)
    }

    /// As [`Store::scan`], from the key `start` on.
    pub fn scan_from<M: Message + Default>(
        &self,
        prefix: &Key,
        start: &Key,
    ) -> impl Iterator<Item = Result<(Key, M)>> + use<M> {
        let prefix = prefix.0.clone();
        let is_within = move |entry: &sled::Result<(sled::IVec, _)>| {
            entry.as_ref().map_or(true, |(key, _)| key.starts_with(&prefix))
        };
        self.0.db.range(start.0.clone()..).take_while(is_within).map(decode_entry)
    }

    /// A table's records of one program or of a whole project, program by program.
    pub fn scan_programs<M: Message + Default>(
        &self,
        programs: &Programs,
        table: &str,
    ) -> impl Iterator<Item = Result<(Key, M)>> {
        Key::of_programs(programs, table).into_iter().flat_map(|prefix| self.scan(&prefix))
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
    pub(crate) async fn sync(&self) -> Result<()> {
        let (inner, wanted) = (self.0.clone(), *lock(&self.0.commits));
        blocking(move || {
            let mut syncer = lock(&inner.syncer);
            if syncer.synced_commit < wanted {
                let commits = *lock(&inner.commits);
                syncer.sync(&inner.db)?;
                syncer.synced_commit = commits;
                inner.changed.send_replace(());
            }
            Ok(())
        })
        .await
    }

    pub(crate) fn task_changes(&self) -> watch::Receiver<()> {
        self.0.tasks_changed.subscribe()
    }

    pub(crate) fn outbox_changes(&self) -> watch::Receiver<()> {
        self.0.outbox_changed.subscribe()
    }
}

fn open_database(path: &Path) -> Result<sled::Db> {
    let started = Instant::now();
    loop {
        match sled::Config::new().path(path).cache_capacity(CACHE_BYTES).open() {
            // sled gives this error no kind of its own.
            Err(sled::Error::Io(cause)) if cause.to_string().contains("acquire lock") => {
                if started.elapsed() > LOCK_PATIENCE {
                    return Err(Error::InUse(path.to_owned()));
                }
                std::thread::sleep(LOCK_PATIENCE / 100);
            }
            opened => return Ok(opened?),
        }
    }
}

fn decode_entry<M: Message + Default>(entry: sled::Result<(sled::IVec, sled::IVec)>) -> Result<(Key, M)> {
    let (key, bytes) = entry?;
    Ok((Key(key.to_vec()), decode(&bytes)?))
}

fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    M::decode(bytes).map_err(|error| Error::Corrupt(format!("a {}: {error}", std::any::type_name::<M>())))
}
