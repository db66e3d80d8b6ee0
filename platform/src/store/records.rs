//! The interface of a storage engine. `contract.rs` tests it on both engines.

use std::{collections::BTreeMap, ops::Bound};

use bytes::Bytes;

use super::Key;
use crate::Result;

/// Each key with its new value, or with `None` to delete it.
pub(super) type Writes = BTreeMap<Key, Option<Vec<u8>>>;
pub(super) type Entry = (Key, Bytes);
pub(super) type Entries = Box<dyn DoubleEndedIterator<Item = Result<Entry>> + Send>;
pub(super) type KeyRange = (Bound<Vec<u8>>, Bound<Vec<u8>>);

pub(super) const ALL_KEYS: KeyRange = (Bound::Unbounded, Bound::Unbounded);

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
