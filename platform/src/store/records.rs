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
    /// Reads a value. It sees either all writes of a batch or none.
    fn get(&self, key: &Key) -> Result<Option<Bytes>>;

    /// Like [`Records::get`], for the single writer, which cannot race with a batch.
    fn get_as_writer(&self, key: &Key) -> Result<Option<Bytes>> {
        self.get(key)
    }

    /// A snapshot of the records, which later writes do not affect.
    fn view(&self) -> Box<dyn View>;

    /// Stores all of the writes or none. They survive a kill at once, and a power loss after [`Records::sync`].
    fn apply(&self, writes: Writes) -> Result<()>;

    fn sync(&self) -> Result<()>;

    /// Whether the files hold so much dead data that they should be compacted.
    fn is_bloated(&self) -> bool {
        false
    }

    /// The approximate disk space that a copy of the records needs.
    fn copy_bytes(&self) -> u64;

    /// Makes the records that are there now independent of the engine's journal.
    fn checkpoint(&self) -> Result<()> {
        Ok(())
    }
}

pub(super) trait View: Send + Sync {
    fn range(&self, range: KeyRange) -> Entries;
}
