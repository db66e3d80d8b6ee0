//! Records in fjall: a log-structured merge tree, with a journal.

mod journal;
mod recovery;

use std::{
    error::Error as _,
    io::{self, ErrorKind},
    iter,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use fjall::{
    CompressionType, Keyspace, KeyspaceCreateOptions, PersistMode, Readable,
    compaction::Leveled,
    config::{CompressionPolicy, PinningPolicy},
};
pub(super) use recovery::open;

use super::{
    Key,
    records::{Entries, KeyRange, Records, View, Writes},
};
use crate::{Error, Result};

const CACHE_BYTES: u64 = 16 << 20;
/// Writes of this size are sorted in memory before they go to a file.
const MEMTABLE_BYTES: u64 = 16 << 20;
/// The smallest journal limit that fjall allows. The journal is read at every start.
const JOURNAL_BYTES: u64 = 64 << 20;
/// Twice fjall's default, which halves how often older records are rewritten.
const FLUSHES_PER_COMPACTION: u8 = 8;
const MAX_OPEN_FILES: usize = 100;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

struct Fjall {
    records: Keyspace,
    whole: fjall::Database,
    directory: PathBuf,
}

struct FjallView {
    instant: fjall::Snapshot,
    records: Keyspace,
    directory: PathBuf,
}

pub(super) fn create(directory: &Path) -> Result<Box<dyn Records>> {
    Ok(Box::new(Fjall::open(directory)?))
}

impl Fjall {
    fn open(directory: &Path) -> Result<Self> {
        let builder = fjall::Database::builder(directory)
            .cache_size(CACHE_BYTES)
            .max_journaling_size(JOURNAL_BYTES)
            .journal_compression(CompressionType::None)
            .max_cached_files(Some(MAX_OPEN_FILES))
            // A second worker would spin while the first worker compacts.
            .worker_threads(1);
        let whole = builder.open().map_err(failed(directory))?;
        // Filters and indexes are small, and reloading one would cost more than reading the record itself.
        let options = || {
            KeyspaceCreateOptions::default()
                .max_memtable_size(MEMTABLE_BYTES)
                .filter_block_pinning_policy(PinningPolicy::all(true))
                .index_block_pinning_policy(PinningPolicy::all(true))
                // Compressing each record again at every compaction would take a tenth of a busy server's time.
                .data_block_compression_policy(CompressionPolicy::disabled())
                .compaction_strategy(Arc::new(Leveled::default().with_l0_threshold(FLUSHES_PER_COMPACTION)))
        };
        let records = whole.keyspace("records", options).map_err(failed(directory))?;
        Ok(Self { records, whole, directory: directory.to_owned() })
    }
}

impl Records for Fjall {
    fn get(&self, key: &Key) -> Result<Option<Bytes>> {
        let value = self.whole.snapshot().get(&self.records, &key.0).map_err(failed(&self.directory))?;
        Ok(value.map(Bytes::from_owner))
    }

    fn get_as_writer(&self, key: &Key) -> Result<Option<Bytes>> {
        Ok(self.records.get(&key.0).map_err(failed(&self.directory))?.map(Bytes::from_owner))
    }

    fn view(&self) -> Box<dyn View> {
        let (records, directory) = (self.records.clone(), self.directory.clone());
        Box::new(FjallView { instant: self.whole.snapshot(), records, directory })
    }

    fn apply(&self, mut writes: Writes) -> Result<()> {
        journal::stamp(&mut writes, self.whole.seqno());
        let mut batch = self.whole.batch();
        for (Key(key), written) in writes {
            match written {
                Some(bytes) => batch.insert(&self.records, key, bytes),
                None => batch.remove(&self.records, key),
            }
        }
        batch.commit().map_err(failed(&self.directory))
    }

    fn sync(&self) -> Result<()> {
        self.whole.persist(PersistMode::SyncData).map_err(failed(&self.directory))
    }

    /// The copy passes through a journal, and may be compacted meanwhile.
    fn copy_bytes(&self) -> u64 {
        2 * (self.records.disk_space() + MEMTABLE_BYTES) + JOURNAL_BYTES
    }

    /// Also writes the newest records to a table, so that damage to the journal loses nothing.
    fn checkpoint(&self) -> Result<()> {
        self.records.rotate_memtable().map_err(failed(&self.directory))?;
        let started = Instant::now();
        while self.records.sealed_memtable_count() > 0 && started.elapsed() < FLUSH_TIMEOUT {
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }
}

impl View for FjallView {
    fn range(&self, range: KeyRange) -> Entries {
        let directory = self.directory.clone();
        Box::new(self.instant.range(&self.records, range).map(move |entry| {
            let (key, value) = entry.into_inner().map_err(failed(&directory))?;
            Ok((Key(key.to_vec()), Bytes::from_owner(value)))
        }))
    }
}

/// Converts an error, distinguishing a system failure, such as a full disk, from damage to fjall's files.
fn failed(directory: &Path) -> impl Fn(fjall::Error) -> Error {
    move |error| {
        let is_system_error = |cause: &&io::Error| {
            cause.raw_os_error().is_some()
                && !matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput)
        };
        let mut causes = iter::successors(error.source(), |cause| (*cause).source());
        let cause = match (causes.find_map(|cause| cause.downcast_ref().filter(is_system_error)), &error) {
            (Some(cause), _) => cause.to_string(),
            (None, fjall::Error::Locked) => return Error::InUse(directory.to_owned()),
            (None, fjall::Error::Poisoned) => "an earlier write failed; the log has the cause".to_owned(),
            (None, _) => return Error::damaged(directory, &error),
        };
        Error::Store { directory: directory.to_owned(), cause }
    }
}
