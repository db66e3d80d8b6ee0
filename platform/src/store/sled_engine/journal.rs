//! The journal, which is a second copy of the records in sled. Each batch of writes is one frame of an append-only
//! file.

use std::{
    fs::File,
    iter,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use prost::Message;

use crate::{
    Error, Key, Result, directory, frame,
    store::{commit, decode, records::Writes},
};

#[derive(Clone, PartialEq, Message)]
struct Batch {
    #[prost(message, repeated, tag = "1")]
    writes: Vec<Write>,
}

#[derive(Clone, PartialEq, Message)]
struct Write {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(bytes = "vec", optional, tag = "2")]
    value: Option<Vec<u8>>,
}

pub(super) struct Journal {
    file: File,
    path: PathBuf,
    bytes: AtomicU64,
}

/// The readable part of a journal.
#[derive(Default)]
pub(super) struct Extent {
    pub(super) bytes: u64,
    /// The last commit among those bytes.
    pub(super) commit: u64,
}

impl Extent {
    /// Whether the journal holds everything up to this commit.
    pub(super) fn is_whole(&self, commit: u64) -> bool {
        self.commit >= commit
    }
}

impl Journal {
    /// Opens the journal for appending after its first `bytes`. A torn write beyond them is truncated.
    pub(super) fn open(path: &Path, bytes: u64) -> Result<Self> {
        let file = File::options().write(true).create(true).truncate(false).open(path);
        let file = file.map_err(Error::io("open", path))?;
        directory::truncate(path, bytes)?;
        Ok(Self { file, path: path.to_owned(), bytes: bytes.into() })
    }

    pub(super) fn append(&self, writes: &Writes) -> Result<()> {
        if writes.is_empty() {
            return Ok(());
        }
        let writes = writes.iter().map(|(key, value)| Write { key: key.0.clone(), value: value.clone() });
        let (batch, mut buffer) = (Batch { writes: writes.collect() }, Vec::new());
        frame::append(&mut buffer, |body| batch.encode(body).expect("writing to memory cannot fail"));
        self.file.write_all_at(&buffer, self.bytes()).map_err(Error::io("write", &self.path))?;
        self.bytes.fetch_add(buffer.len() as u64, Ordering::Relaxed);
        Ok(())
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.file.sync_data().map_err(Error::io("sync", &self.path))
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }
}

pub(super) fn measure(path: &Path) -> Result<Extent> {
    frames(path)?.try_fold(Extent::default(), |extent, frame| {
        let (writes, bytes) = frame?;
        Ok(Extent { bytes, commit: commit::number_of(&writes).unwrap_or(extent.commit) })
    })
}

/// The batches before the first torn or damaged batch.
pub(super) fn batches(path: &Path) -> Result<impl Iterator<Item = Result<Writes>> + use<>> {
    Ok(frames(path)?.map(|frame| frame.map(|(writes, _)| writes)))
}

/// Each batch, with the offset of its end. A missing file has no batches.
fn frames(path: &Path) -> Result<impl Iterator<Item = Result<(Writes, u64)>> + use<>> {
    let reader = path.exists().then(|| frame::Reader::open(path, 0, u64::MAX)).transpose();
    let (mut reader, path) = (reader.map_err(Error::io("open", path))?, path.to_owned());
    Ok(iter::from_fn(move || {
        let reader = reader.as_mut()?;
        let body = reader.read().map_err(Error::io("read", &path)).transpose()?;
        let batch = body.and_then(|body| decode::<Batch>(&body));
        Some(
            batch
                .map(|it| (it.writes.into_iter().map(|it| (Key(it.key), it.value)).collect(), reader.offset)),
        )
    }))
}
