//! The files of a commit as a `.tar.gz` archive.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use gix::ObjectId;
use gix::objs::tree::EntryKind;
use tar::{EntryType, Header};

use crate::error::{Error, Result};
use crate::repository::MAX_FOLDER_DEPTH;
use crate::{CommitId, Repository};

/// The default limit on a snapshot's size before compression.
pub const MAX_SNAPSHOT_BYTES: u64 = 512 << 20;
/// Every file has this time, the start of 2000, so that make finds no generated file older than its source.
const MODIFIED: u64 = 946_684_800;
/// What an entry counts against the limit besides its content.
const HEADER_BYTES: u64 = 512;
/// The key of a global pax record, as `symex.proto` describes it.
const MISSING_SUBMODULE: &str = "INQUEST.missing_submodule";

/// A commit's files. The same commit always gives the same bytes.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub tar_gz: Vec<u8>,
    /// Submodules that are empty folders in the archive, because the clone does not have their commit.
    pub missing_submodules: Vec<String>,
}

impl Repository {
    /// Archives a commit's files as they were committed, with their modes, symbolic links and submodules.
    pub fn snapshot(&self, commit: CommitId, max_bytes: u64) -> Result<Snapshot> {
        let mut writer = Writer {
            archive: tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast())),
            commit,
            limit: max_bytes,
            written: 0,
            missing_submodules: Vec::new(),
        };
        writer.add_tree(self, Path::new(""), self.commit(commit)?.tree, Path::new(""))?;
        let tar_gz = writer.archive.into_inner().and_then(GzEncoder::finish).map_err(Error::Archive)?;
        Ok(Snapshot { tar_gz, missing_submodules: writer.missing_submodules })
    }
}

struct Writer {
    archive: tar::Builder<GzEncoder<Vec<u8>>>,
    commit: CommitId,
    limit: u64,
    written: u64,
    missing_submodules: Vec<String>,
}

impl Writer {
    /// `root` is where the repository's own root lies in the archive; it is not empty for a submodule.
    fn add_tree(
        &mut self,
        repository: &Repository,
        root: &Path,
        tree: ObjectId,
        folder: &Path,
    ) -> Result<()> {
        for entry in repository.entries(tree)? {
            let path = checked_path(folder, &entry.name)?;
            match entry.kind {
                EntryKind::Tree => {
                    self.add_folder(&path)?;
                    self.add_tree(repository, root, entry.id, &path)?;
                }
                EntryKind::Commit => {
                    self.add_folder(&path)?;
                    match repository.submodule(path.strip_prefix(root).unwrap_or(&path), entry.id) {
                        Some((submodule, tree)) => self.add_tree(&submodule, &path, tree, &path)?,
                        None => self.note_missing(&path, CommitId(entry.id))?,
                    }
                }
                EntryKind::Link => {
                    self.reserve(repository.size(entry.id)?)?;
                    let target = repository.blob(entry.id)?;
                    let mut header = header(EntryType::Symlink, 0o777, 0);
                    let added = self.archive.append_link(&mut header, &path, OsStr::from_bytes(&target));
                    added.map_err(Error::Archive)?;
                }
                EntryKind::Blob | EntryKind::BlobExecutable => {
                    self.reserve(repository.size(entry.id)?)?;
                    let content = repository.blob(entry.id)?;
                    let mode = if entry.kind == EntryKind::Blob { 0o644 } else { 0o755 };
                    let mut header = header(EntryType::Regular, mode, content.len() as u64);
                    self.archive
                        .append_data(&mut header, &path, content.as_slice())
                        .map_err(Error::Archive)?;
                }
            }
        }
        Ok(())
    }

    /// The note lets the message of a failed build name the likely cause.
    fn note_missing(&mut self, submodule: &Path, commit: CommitId) -> Result<()> {
        let path = submodule.to_string_lossy().into_owned();
        let text = format!(" {MISSING_SUBMODULE}={path:?} at {}\n", commit.short());
        // A record starts with its length, which counts its own digits.
        let length = (text.len()..).find(|length| text.len() + length.to_string().len() == *length);
        let record = format!("{}{text}", length.unwrap_or_default());
        self.missing_submodules.push(path);
        self.reserve(record.len() as u64)?;
        let mut header = header(EntryType::XGlobalHeader, 0o644, record.len() as u64);
        self.archive.append_data(&mut header, "pax_global_header", record.as_bytes()).map_err(Error::Archive)
    }

    fn add_folder(&mut self, path: &Path) -> Result<()> {
        self.reserve(0)?;
        let mut header = header(EntryType::Directory, 0o755, 0);
        self.archive.append_data(&mut header, path, std::io::empty()).map_err(Error::Archive)
    }

    fn reserve(&mut self, bytes: u64) -> Result<()> {
        self.written = self.written.saturating_add(bytes).saturating_add(HEADER_BYTES);
        if self.written > self.limit {
            return Err(Error::SnapshotTooLarge { commit: self.commit, limit: self.limit });
        }
        Ok(())
    }
}

fn checked_path(folder: &Path, name: &[u8]) -> Result<PathBuf> {
    let path = folder.join(OsStr::from_bytes(name));
    let is_unsafe = matches!(name, b"" | b"." | b"..")
        || name.eq_ignore_ascii_case(b".git")
        || name.contains(&b'/')
        || path.components().count() > MAX_FOLDER_DEPTH;
    if is_unsafe { Err(Error::UnsafePath(path.to_string_lossy().into_owned())) } else { Ok(path) }
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_mtime(MODIFIED);
    header.set_uid(0);
    header.set_gid(0);
    header
}
