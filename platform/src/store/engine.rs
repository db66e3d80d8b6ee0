//! What a storage engine must do. `contract.rs` tests these promises on both engines.

use std::{collections::BTreeMap, fmt, ops::Bound, path::Path, str::FromStr};

use bytes::Bytes;

use super::{Key, commit, fjall_engine, sled_engine};
use crate::{DamageLog, Result};

/// Each key with its new value, or with `None` to delete it.
pub(super) type Writes = BTreeMap<Key, Option<Vec<u8>>>;
pub(super) type Entry = (Key, Bytes);
pub(super) type Entries = Box<dyn DoubleEndedIterator<Item = Result<Entry>> + Send>;
pub(super) type KeyRange = (Bound<Vec<u8>>, Bound<Vec<u8>>);

pub(super) const ALL_KEYS: KeyRange = (Bound::Unbounded, Bound::Unbounded);

/// The library that keeps a store's records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Sled,
    /// A log-structured merge tree, for very many records that are rewritten all the time.
    Fjall,
}

/// Ordered keys and values on the disk. There is one writer at a time, and any number of readers.
pub(super) trait Records: Send + Sync {
    /// Sees all of a batch of writes or none of it.
    fn get(&self, key: &Key) -> Result<Option<Bytes>>;

    /// As [`Records::get`], for the one writer, beside whom no batch is under way.
    fn get_as_writer(&self, key: &Key) -> Result<Option<Bytes>> {
        self.get(key)
    }

    /// The records as they are now, however long they take to read.
    fn view(&self) -> Box<dyn View>;

    /// Stores all of the writes or none. They survive a kill, and after [`Records::sync`] a power loss.
    fn apply(&self, writes: Writes) -> Result<()>;

    fn sync(&self) -> Result<()>;

    /// Whether so much of its files is dead that the records should be copied into new ones.
    fn is_bloated(&self) -> bool {
        false
    }

    /// About how much room a copy of the records needs.
    fn copy_bytes(&self) -> u64;

    /// Makes the records that are there now independent of the engine's journal.
    fn checkpoint(&self) -> Result<()> {
        Ok(())
    }
}

pub(super) trait View: Send + Sync {
    fn range(&self, range: KeyRange) -> Entries;
}

/// What an engine has made of its files.
pub(super) enum Opened {
    Usable(Box<dyn Records>),
    /// The files cannot be used any more, and these batches hold what could be saved of them.
    Salvaged(Salvage),
}

pub(super) struct Salvage {
    pub(super) batches: Box<dyn Iterator<Item = Result<Writes>>>,
    /// Whether they are known to hold everything that was acknowledged.
    pub(super) is_complete: bool,
}

/// What an engine needs to tell damage from a torn write, and to report it.
#[derive(Clone, Copy)]
pub(super) struct Recovery<'a> {
    pub(super) directory: &'a Path,
    /// The last commit that is known to have reached the disk. Format 1 does not number its commits.
    pub(super) synced: Option<u64>,
    pub(super) damage: &'a DamageLog,
}

impl Salvage {
    /// All that these records hold.
    pub(super) fn of(records: Box<dyn Records>, is_complete: bool) -> Self {
        let entries = records.view().range(ALL_KEYS).inspect(move |_| {
            // The records stay open for as long as they are read.
            let _ = &records;
        });
        Self { batches: Box::new(commit::copy_of(entries)), is_complete }
    }
}

impl Engine {
    pub(super) fn create(self, directory: &Path) -> Result<Box<dyn Records>> {
        match self {
            Self::Sled => sled_engine::create(directory),
            Self::Fjall => fjall_engine::create(directory),
        }
    }

    /// Checks every record, and repairs and reports any damage.
    pub(super) fn open(self, recovery: Recovery<'_>) -> Result<Opened> {
        match self {
            Self::Sled => sled_engine::open(recovery),
            Self::Fjall => fjall_engine::open(recovery),
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Sled => "sled",
            Self::Fjall => "fjall",
        })
    }
}

impl FromStr for Engine {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        [Self::Sled, Self::Fjall].into_iter().find(|it| it.to_string() == name).ok_or("must be sled or fjall")
    }
}
