//! Checks fjall's journal before fjall reads it.
//!
//! fjall refuses to start after some torn writes, and silently treats other damage as the end of the journal. Its
//! checksum also omits a batch's sequence number, which decides whether the batch is replayed.

use std::{
    iter,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use xxhash_rust::xxh3::xxh3_64;

use crate::{Key, Result, directory, store::records::Writes};

// The tags of the journal's entries, in fjall's format 3.
const START: u8 = 1;
const ITEM: u8 = 2;
const END: u8 = 3;
const TRAILER: &[u8] = b"FJL\x03";
const START_BYTES: usize = 13;
const ITEM_HEADER_BYTES: usize = 21;
const END_BYTES: usize = 13;
/// fjall's flushes and compactions also use sequence numbers, so a batch's number may be slightly above its stamp.
const MAX_SEQUENCE_LEAD: u64 = 8;

/// The key under which each batch stores its expected sequence number (its stamp), which the checksum does cover.
static STAMP: LazyLock<Key> = LazyLock::new(|| Key::local("sequence"));

pub(super) fn stamp(writes: &mut Writes, sequence: u64) {
    writes.insert(STAMP.clone(), Some(sequence.to_le_bytes().into()));
}

/// A batch with a valid checksum.
struct Batch<'a> {
    sequence: u64,
    items: Vec<(&'a [u8], Option<&'a [u8]>)>,
    bytes: usize,
}

/// The journal's files, oldest first.
pub(super) fn files(directory: &Path) -> Result<Vec<PathBuf>> {
    let number = |path: &Path| path.file_name()?.to_str()?.strip_suffix(".jnl")?.parse::<u64>().ok();
    let mut files = directory::list(directory)?;
    files.retain(|path| number(path).is_some());
    files.sort_by_key(|path| number(path));
    Ok(files)
}

/// The length of the prefix that fjall can safely replay.
pub(super) fn valid_length(bytes: &[u8]) -> usize {
    let (mut offset, mut previous) = (0, None::<(usize, u64)>);
    while let Some(batch) = Batch::parse(&bytes[offset..]).filter(Batch::matches_stamp) {
        match previous {
            // Either of the two sequence numbers may be the damaged one.
            Some((start, sequence)) if batch.sequence <= sequence => return start,
            _ => previous = Some((offset, batch.sequence)),
        }
        offset += batch.bytes;
    }
    offset
}

/// Every readable batch, including batches after damage.
pub(super) fn batches(bytes: Vec<u8>) -> impl Iterator<Item = Writes> {
    let mut offset = 0;
    iter::from_fn(move || {
        loop {
            if let Some(batch) = Batch::parse(&bytes[offset..]) {
                offset += batch.bytes;
                let owned = |(key, value): (&[u8], Option<&[u8]>)| (Key(key.into()), value.map(Vec::from));
                return Some(batch.items.into_iter().map(owned).collect());
            }
            offset += memchr::memmem::find(&bytes[offset..], TRAILER)? + TRAILER.len();
        }
    })
}

impl<'a> Batch<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (start, body) =
            bytes.split_first_chunk::<START_BYTES>().filter(|(start, _)| start[0] == START)?;
        let (mut items, mut rest) = (Vec::new(), body);
        for _ in 0..number(&start[1..5]) {
            let (header, content) =
                rest.split_first_chunk::<ITEM_HEADER_BYTES>().filter(|(it, _)| it[0] == ITEM)?;
            let (key, content) = content.split_at_checked(number(&header[11..13]) as usize)?;
            let (value, after) = content.split_at_checked(number(&header[17..21]) as usize)?;
            let is_deletion = header[1] != 0;
            items.push((key, (!is_deletion).then_some(value)));
            rest = after;
        }
        let (end, body) = (rest.first_chunk::<END_BYTES>()?, &body[..body.len() - rest.len()]);
        let is_whole = end[0] == END && number(&end[1..9]) == xxh3_64(body) && end.ends_with(TRAILER);
        is_whole.then(|| Self {
            sequence: number(&start[5..]),
            items,
            bytes: START_BYTES + body.len() + END_BYTES,
        })
    }

    /// Whether the batch's sequence number agrees with its stamp. Batches of format 1 have no stamp.
    fn matches_stamp(&self) -> bool {
        let stamp = self.items.iter().rfind(|(key, _)| *key == STAMP.0).and_then(|(_, value)| *value);
        stamp.map(number).is_none_or(|stamp| (stamp..=stamp + MAX_SEQUENCE_LEAD).contains(&self.sequence))
    }
}

/// Reads a little-endian number of up to eight bytes.
fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
}
