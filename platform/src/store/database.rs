//! Ordered keys and values on the disk: a log-structured merge tree, with a journal.

use std::{
    ops::Bound,
    path::Path,
    time::{Duration, Instant},
};

use fjall::{
    CompressionType, Keyspace, KeyspaceCreateOptions, KvPair, PersistMode, Readable, Slice,
    config::{CompressionPolicy, PinningPolicy},
};

use super::Key;
use crate::{Error, Result};

const CACHE_BYTES: u64 = 16 << 20;
/// Writes of this size are sorted in memory before they go to a file.
const MEMTABLE_BYTES: u64 = 16 << 20;
/// The least that fjall allows. It is read again at every start.
const JOURNAL_BYTES: u64 = 64 << 20;
const MAX_OPEN_FILES: usize = 100;
const MAX_KEY_BYTES: usize = u16::MAX as usize;
/// A database that has just been closed gives up its lock a moment later.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Database {
    records: Keyspace,
    whole: fjall::Database,
}

impl Database {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let started = Instant::now();
        let whole = loop {
            let builder = fjall::Database::builder(folder.join("records"))
                .cache_size(CACHE_BYTES)
                .max_journaling_size(JOURNAL_BYTES)
                .journal_compression(CompressionType::None)
                .max_cached_files(Some(MAX_OPEN_FILES))
                // A second one spins while the first compacts.
                .worker_threads(1);
            match builder.open() {
                Err(fjall::Error::Locked) if started.elapsed() > LOCK_PATIENCE => {
                    return Err(Error::InUse(folder.to_owned()));
                }
                Err(fjall::Error::Locked) => std::thread::sleep(LOCK_PATIENCE / 100),
                opened => break opened?,
            }
        };
        // Filters and indexes are small, and reading one back would cost more than the record that is sought.
        let options = || {
            KeyspaceCreateOptions::default()
                .max_memtable_size(MEMTABLE_BYTES)
                .filter_block_pinning_policy(PinningPolicy::all(true))
                .index_block_pinning_policy(PinningPolicy::all(true))
                .data_block_compression_policy(CompressionPolicy::new([
                    CompressionType::None,
                    CompressionType::Lz4,
                ]))
        };
        Ok(Self { records: whole.keyspace("records", options)?, whole })
    }

    /// Sees all of a batch or none of it.
    pub(super) fn get(&self, key: &Key) -> Result<Option<Slice>> {
        Ok(fitting(key).map(|key| self.whole.snapshot().get(&self.records, key)).transpose()?.flatten())
    }

    /// A quicker [`Database::get`] for the one writer, beside whom no batch is under way.
    pub(super) fn get_as_writer(&self, key: &Key) -> Result<Option<Slice>> {
        Ok(fitting(key).map(|key| self.records.get(key)).transpose()?.flatten())
    }

    /// The entries from `start` on whose keys begin with `prefix`, as they are now.
    pub(super) fn scan(
        &self,
        prefix: &Key,
        start: &Key,
    ) -> impl DoubleEndedIterator<Item = Result<KvPair>> + use<> {
        let end = prefix.successor().map_or(Bound::Unbounded, Bound::Excluded);
        let entries = fitting(start.max(prefix))
            .map(|start| self.records.range((Bound::Included(start.to_vec()), end)));
        entries.into_iter().flatten().map(|entry| Ok(entry.into_inner()?))
    }

    /// All entries as they are now, however long they take to read.
    pub(super) fn snapshot(&self) -> Snapshot {
        Snapshot { instant: self.whole.snapshot(), records: self.records.clone() }
    }

    /// Stores all of the writes or none. They survive a kill, and after [`Database::sync`] a power loss.
    pub(super) fn apply(&self, writes: impl IntoIterator<Item = (Key, Option<Vec<u8>>)>) -> Result<()> {
        let mut batch = self.whole.batch();
        for (Key(key), written) in writes {
            if key.len() > MAX_KEY_BYTES {
                return Err(Error::TooLarge { what: "a name", bytes: key.len(), limit: MAX_KEY_BYTES });
            }
            match written {
                Some(bytes) => batch.insert(&self.records, key, bytes),
                None => batch.remove(&self.records, key),
            }
        }
        Ok(batch.commit()?)
    }

    pub(super) fn sync(&self) -> Result<()> {
        Ok(self.whole.persist(PersistMode::SyncData)?)
    }
}

pub(crate) struct Snapshot {
    instant: fjall::Snapshot,
    records: Keyspace,
}

impl Snapshot {
    /// The encoded records whose keys begin with `prefix`.
    pub(crate) fn scan(&self, prefix: &Key) -> impl Iterator<Item = Result<(Key, Slice)>> + use<> {
        let entries = self.instant.prefix(&self.records, prefix.0.clone());
        entries.map(|entry| Ok(entry.into_inner().map(|(key, value)| (Key(key.to_vec()), value))?))
    }
}

/// No record has a longer key, and fjall would panic at one.
fn fitting(key: &Key) -> Option<&[u8]> {
    (key.0.len() <= MAX_KEY_BYTES).then_some(&key.0)
}
