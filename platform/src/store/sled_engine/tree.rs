//! The layout of records in sled.
//!
//! sled moves a page of more than 128 KiB into a separate file, which it never syncs. A page has up to 17 entries, so
//! large values are split into chunks that keep every page below that size.

use std::{
    collections::BTreeMap,
    fs::File,
    io::ErrorKind,
    ops::Bound,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, Weak},
};

use bytes::Bytes;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{
    Error, Key, Result, directory, ids, lock,
    store::records::{Entry, KeyRange, Writes},
};

const CACHE_BYTES: u64 = 8 << 20;
const CHUNK_BYTES: usize = 4 << 10;
/// The one file in which sled keeps its pages.
const LOG_FILE: &str = "db";
const SETTINGS_FILE: &str = "conf";

// The first byte of a key in sled says what the entry is.
/// A record. Its value is the number of further chunks, followed by the first chunk.
const RECORD: u8 = 0;
/// A further chunk. Its key holds the hash of the record's key, and the chunk's number.
const CHUNK: u8 = 1;
/// The [`Digest`] of all other entries.
const DIGEST: u8 = 2;

/// The keys that were written since a view was created, each with the value that it had then.
pub(super) type Overwritten = Mutex<BTreeMap<Vec<u8>, Option<Bytes>>>;

pub(super) struct Tree {
    db: sled::Db,
    log: File,
    directory: PathBuf,
    /// The current digest. A write locks it exclusively, so that no reader sees part of a batch.
    digest: RwLock<Digest>,
    /// The overwritten values of each open view.
    views: Mutex<Vec<Weak<Overwritten>>>,
}

/// See [`Tree::hold_writes`].
pub(super) struct Hold<'t>(RwLockReadGuard<'t, Digest>);

/// The sums of all entries' hashes and sizes. Sums do not depend on order, so they can be updated incrementally.
#[derive(Clone, Copy, Default, PartialEq)]
struct Digest {
    hash: u64,
    bytes: u64,
}

impl Digest {
    fn add(&mut self, key: &[u8], value: &[u8]) {
        self.hash = self.hash.wrapping_add(xxh3_64_with_seed(value, xxh3_64(key)));
        self.bytes += (key.len() + value.len()) as u64;
    }

    fn subtract(&mut self, key: &[u8], value: &[u8]) {
        self.hash = self.hash.wrapping_sub(xxh3_64_with_seed(value, xxh3_64(key)));
        self.bytes = self.bytes.saturating_sub((key.len() + value.len()) as u64);
    }

    fn encode(self) -> Vec<u8> {
        [self.hash, self.bytes].map(u64::to_le_bytes).concat()
    }
}

impl Tree {
    /// Opens or creates a tree. An existing tree must pass [`Tree::verify`] before it is used.
    pub(super) fn open(directory: &Path) -> Result<Self> {
        directory::create(directory)?;
        let path = directory.join(LOG_FILE);
        // sled does not wait for its lock, and a tree that has just been closed holds the lock a moment longer. Unlock
        // explicitly, because a child process that another thread is starting may share the open file.
        directory::lock(directory, &path)?.unlock().map_err(Error::io("unlock", &path))?;
        let db = sled::Config::new()
            .path(directory)
            .cache_capacity(CACHE_BYTES)
            .open()
            .map_err(failed(directory))?;
        let log = File::open(&path).map_err(Error::io("open", &path))?;
        directory::sync(&directory.join(SETTINGS_FILE))?;
        directory::sync(directory)?;
        Ok(Self {
            db,
            log,
            directory: directory.to_owned(),
            digest: RwLock::default(),
            views: Mutex::default(),
        })
    }

    /// Reads every entry, calling `progress` for each, and compares them with the stored digest.
    pub(super) fn verify(mut self, progress: impl Fn()) -> Result<Self> {
        let mut found = Digest::default();
        for entry in self.db.range(..[DIGEST]) {
            let (key, value) = entry.map_err(failed(&self.directory))?;
            found.add(&key, &value);
            progress();
        }
        if self.entry(&[DIGEST])?.map_or_else(|| Digest::default().encode(), |it| it.to_vec())
            != found.encode()
        {
            return Err(Error::damaged(&self.directory, "its entries do not match their digest"));
        }
        self.digest = RwLock::new(found);
        Ok(self)
    }

    pub(super) fn live_bytes(&self) -> u64 {
        self.hold_writes().0.bytes
    }

    /// Blocks writes until the returned guard is dropped.
    pub(super) fn hold_writes(&self) -> Hold<'_> {
        Hold(self.digest.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// The first or the last record in a range.
    pub(super) fn end_of(
        &self,
        (start, end): &KeyRange,
        is_last: bool,
        _: &Hold<'_>,
    ) -> Result<Option<Entry>> {
        let within_records = |bound: &Bound<Vec<u8>>, limit| match bound {
            Bound::Unbounded => limit,
            bound => bound.as_ref().map(|key| record_key(key)),
        };
        let start = within_records(start, Bound::Included(vec![RECORD]));
        let mut entries = self.db.range((start, within_records(end, Bound::Excluded(vec![CHUNK]))));
        let entry = if is_last { entries.next_back() } else { entries.next() };
        let Some((key, head)) = entry.transpose().map_err(failed(&self.directory))? else { return Ok(None) };
        let key = Key(key[1..].to_vec());
        self.assemble(&key, &head).map(|value| Some((key, value)))
    }

    fn entry(&self, key: &[u8]) -> Result<Option<sled::IVec>> {
        self.db.get(key).map_err(failed(&self.directory))
    }

    fn record(&self, key: &Key) -> Result<Option<Bytes>> {
        self.entry(&record_key(&key.0))?.map(|head| self.assemble(key, &head)).transpose()
    }

    fn assemble(&self, key: &Key, head: &[u8]) -> Result<Bytes> {
        let incomplete = || Error::damaged(&self.directory, "a part of a record is missing");
        let (count, first) = head.split_first_chunk().ok_or_else(incomplete)?;
        let mut value = first.to_vec();
        for number in 0..u32::from_le_bytes(*count) {
            value.extend_from_slice(&self.entry(&chunk_key(key, number))?.ok_or_else(incomplete)?);
        }
        Ok(value.into())
    }

    pub(super) fn get(&self, key: &Key) -> Result<Option<Bytes>> {
        let _hold = self.hold_writes();
        self.record(key)
    }

    /// Starts collecting the old values of overwritten keys, for a new view.
    pub(super) fn track_overwrites(&self) -> Arc<Overwritten> {
        let (_hold, overwritten) = (self.hold_writes(), Arc::default());
        let mut views = lock(&self.views);
        views.retain(|view| view.strong_count() > 0);
        views.push(Arc::downgrade(&overwritten));
        overwritten
    }

    pub(super) fn apply(&self, writes: Writes) -> Result<()> {
        let mut stored = self.digest.write().unwrap_or_else(PoisonError::into_inner);
        let views: Vec<_> = lock(&self.views).iter().filter_map(Weak::upgrade).collect();
        let (mut batch, mut digest) = (sled::Batch::default(), *stored);
        for (key, new) in writes {
            let old = self.record(&key)?;
            for (key, value) in old.iter().flat_map(|old| entries_of(&key, old)) {
                digest.subtract(&key, &value);
                batch.remove(key);
            }
            for (key, value) in new.iter().flat_map(|new| entries_of(&key, new)) {
                digest.add(&key, &value);
                batch.insert(key, value);
            }
            for view in &views {
                lock(view).entry(key.0.clone()).or_insert_with(|| old.clone());
            }
        }
        batch.insert(&[DIGEST], digest.encode());
        self.db.apply_batch(batch).map_err(failed(&self.directory))?;
        *stored = digest;
        Ok(())
    }

    /// sled writes each page several times as it fills.
    pub(super) fn copy_bytes(&self) -> u64 {
        4 * self.live_bytes()
    }

    /// sled's own `flush` only passes its writes to the kernel, so the file is synced here.
    pub(super) fn sync(&self) -> Result<()> {
        self.db.flush().map_err(failed(&self.directory))?;
        self.log.sync_data().map_err(Error::io("sync", &self.directory))
    }
}

/// The entries of sled that hold a record.
fn entries_of<'a>(key: &'a Key, value: &'a [u8]) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> + 'a {
    let mut chunks = value.chunks(CHUNK_BYTES);
    let first = chunks.next().unwrap_or_default();
    let head = (record_key(&key.0), [&(chunks.len() as u32).to_le_bytes(), first].concat());
    std::iter::once(head)
        .chain(chunks.zip(0..).map(|(chunk, number)| (chunk_key(key, number), chunk.to_vec())))
}

fn record_key(key: &[u8]) -> Vec<u8> {
    [&[RECORD], key].concat()
}

fn chunk_key(key: &Key, number: u32) -> Vec<u8> {
    [&[CHUNK], &ids::sha256(&key.0)[..16], &number.to_be_bytes()].concat()
}

/// Converts an error, distinguishing a system failure, such as a full disk, from damage to sled's files.
fn failed(directory: &Path) -> impl Fn(sled::Error) -> Error {
    move |error| match error {
        sled::Error::Io(cause) if !matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof) => {
            Error::Store { directory: directory.to_owned(), cause: cause.to_string() }
        }
        error => Error::damaged(directory, error),
    }
}
