//! Commit numbers. Each commit stores its number as a record, so every copy of a store shows how recent it is.

use std::{iter, sync::LazyLock};

use prost::Message;

use super::{
    Key, decode,
    records::{Entry, Records, Writes},
};
use crate::Result;

/// sled needs much memory for a large batch, so a copy is written in batches of at most this size.
const BATCH_RECORDS: usize = 512;
const BATCH_BYTES: usize = 4 << 20;

pub(super) static KEY: LazyLock<Key> = LazyLock::new(|| Key::local("commit"));

/// The number of the last commit that the records hold.
pub(super) fn last_in(records: &dyn Records) -> Result<u64> {
    records.get(&KEY)?.map_or(Ok(0), |bytes| decode(&bytes))
}

pub(super) fn numbered(mut writes: Writes, number: u64) -> Writes {
    writes.insert(KEY.clone(), Some(number.encode_to_vec()));
    writes
}

/// The number of the commit that made these writes.
pub(super) fn number_of(writes: &Writes) -> Option<u64> {
    decode(writes.get(&KEY)?.as_ref()?).ok()
}

/// Applies the batches that directly follow the records' last commit, and returns the new last commit.
pub(super) fn catch_up(records: &dyn Records, batches: impl Iterator<Item = Result<Writes>>) -> Result<u64> {
    let mut last = last_in(records)?;
    for writes in batches {
        let writes = writes?;
        if number_of(&writes) == Some(last + 1) {
            records.apply(writes)?;
            last += 1;
        }
    }
    Ok(last)
}

/// The batches that store a copy of these entries.
pub(super) fn copy_of(
    mut entries: impl Iterator<Item = Result<Entry>>,
) -> impl Iterator<Item = Result<Writes>> {
    let mut next_batch = move || {
        let (mut writes, mut bytes) = (Writes::new(), 0);
        while writes.len() < BATCH_RECORDS && bytes < BATCH_BYTES {
            let Some((key, value)) = entries.next().transpose()? else { break };
            bytes += value.len();
            writes.insert(key, Some(value.into()));
        }
        Ok(Some(writes).filter(|writes| !writes.is_empty()))
    };
    iter::from_fn(move || next_batch().transpose())
}
