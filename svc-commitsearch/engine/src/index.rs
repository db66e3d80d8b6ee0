//! The index: a directory that caches each commit's change, and the latest risk models, between searches.
//!
//! A file that is missing, damaged or of another version is computed again, and a search continues if a file cannot be
//! written. A commit's id identifies its content, so several repositories can share one directory.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::CommitId;
use crate::change::Change;
use crate::risk::RiskModel;

/// The format version. Increase it when a record's layout or the analysis that fills it changes.
const VERSION: u8 = 2;
/// The size limit of each of the 256 directories of changes, for 4 GiB in all. The oldest files are evicted first.
const MAX_SHARD_BYTES: u64 = 16 << 20;
const MAX_MODELS_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Index(pub(crate) PathBuf);

impl Index {
    pub(crate) fn change(&self, commit: CommitId) -> Option<Change> {
        read(&self.change_path(commit))
    }

    pub(crate) fn store_change(&self, commit: CommitId, change: &Change) {
        let _ = write(&self.change_path(commit), change, MAX_SHARD_BYTES);
    }

    /// The newest commit that each stored model was trained on.
    pub(crate) fn model_tips(&self) -> Vec<CommitId> {
        let entries = self.0.join("risk").read_dir().into_iter().flatten().flatten();
        entries.filter_map(|entry| CommitId::from_hex(entry.file_name().to_str()?)).collect()
    }

    pub(crate) fn model(&self, tip: CommitId) -> Option<RiskModel> {
        read(&self.model_path(tip))
    }

    pub(crate) fn store_model(&self, tip: CommitId, model: &RiskModel) -> io::Result<()> {
        write(&self.model_path(tip), model, MAX_MODELS_BYTES)
    }

    fn change_path(&self, commit: CommitId) -> PathBuf {
        let id = commit.to_string();
        self.0.join("changes").join(&id[..2]).join(&id[2..])
    }

    fn model_path(&self, tip: CommitId) -> PathBuf {
        self.0.join("risk").join(tip.to_string())
    }
}

/// Reads a record. A file consists of the version, a CRC-32, and the record in postcard format.
fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let bytes = fs::read(path).ok()?;
    let (checksum, record) = bytes.strip_prefix(&[VERSION])?.split_first_chunk()?;
    (u32::from_le_bytes(*checksum) == crc32fast::hash(record)).then(|| postcard::from_bytes(record).ok())?
}

fn write(path: &Path, record: &impl Serialize, max_directory_bytes: u64) -> io::Result<()> {
    let record = postcard::to_stdvec(record).map_err(io::Error::other)?;
    let directory = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(directory)?;
    evict_oldest(directory, max_directory_bytes.saturating_sub(record.len() as u64))?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(&[&[VERSION][..], &crc32fast::hash(&record).to_le_bytes(), &record].concat())?;
    file.persist(path)?;
    Ok(())
}

fn evict_oldest(directory: &Path, mut max_bytes: u64) -> io::Result<()> {
    let describe = |entry: fs::DirEntry| {
        let facts = entry.metadata().ok()?;
        Some((facts.modified().ok()?, facts.len(), entry.path()))
    };
    let mut files: Vec<_> = directory.read_dir()?.flatten().filter_map(describe).collect();
    files.sort();
    for (_, bytes, path) in files.into_iter().rev() {
        match max_bytes.checked_sub(bytes) {
            Some(left) => max_bytes = left,
            // Another search may have deleted the file already.
            None => drop(fs::remove_file(path)),
        }
    }
    Ok(())
}
