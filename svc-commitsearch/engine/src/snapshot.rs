//! Archives the files of a commit as a `.tar.gz` file.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use gix::ObjectId;
use gix::objs::tree::EntryKind;
use tar::{EntryType, Header};

use crate::error::{Error, Result};
use crate::limits::MAX_DIRECTORY_DEPTH;
use crate::repository::Entry;
use crate::{CommitId, LfsObject, Origin, Repository};

/// The default limit on a snapshot's size before compression.
pub const MAX_SNAPSHOT_BYTES: u64 = 512 << 20;
/// The modification time of every file: the start of 2000. Equal times keep `make` from considering a generated file
/// older than its source.
const MODIFIED: u64 = 946_684_800;
/// The bytes that each entry counts against the limit in addition to its content.
const HEADER_BYTES: u64 = 512;
/// The key of the global pax record for a missing submodule, as described in `symex.proto`.
const MISSING_SUBMODULE: &str = "INQUEST.missing_submodule";
/// At most this many submodules are fetched for one snapshot.
const MAX_FETCHED_SUBMODULES: usize = 200;
const MAX_PROBLEMS: usize = 20;
const MAX_PROBLEM_BYTES: usize = 2000;

/// An archive of a commit's files. The same commit always results in the same bytes, as long as no file is missing.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub tar_gz: Vec<u8>,
    /// Messages for the user about the first few missing submodules and files, each with the reason.
    pub problems: Vec<String>,
}

impl Repository {
    /// Archives a commit's files as they were committed, including modes, symbolic links, submodules and the content of
    /// Git LFS files. Anything that the clone lacks is fetched from its [`Origin`], if it has one.
    ///
    /// LFS content may use up to half of `max_bytes`. Further LFS files stay pointers, so that a repository with large
    /// assets still gets a snapshot of its code.
    pub fn snapshot(&self, commit: CommitId, max_bytes: u64) -> Result<Snapshot> {
        let mut writer = Writer {
            archive: tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast())),
            commit,
            limit: max_bytes,
            written: 0,
            lfs_room: max_bytes / 2,
            fetched_submodules: 0,
            origin: self.origin.clone(),
            problems: Vec::new(),
        };
        writer.add_repository(self, self.origin.clone(), self.commit(commit)?.tree, Path::new(""))?;
        let tar_gz = writer.archive.into_inner().and_then(GzEncoder::finish).map_err(Error::Archive)?;
        Ok(Snapshot { tar_gz, problems: writer.problems })
    }
}

struct Writer {
    archive: tar::Builder<GzEncoder<Vec<u8>>>,
    commit: CommitId,
    limit: u64,
    written: u64,
    /// How many more bytes of LFS content fit.
    lfs_room: u64,
    fetched_submodules: usize,
    /// The origin of the outermost repository.
    origin: Option<Arc<dyn Origin>>,
    problems: Vec<String>,
}

/// The repository or the submodule that is being archived.
struct Source<'a> {
    repository: &'a Repository,
    origin: Option<Arc<dyn Origin>>,
    /// The root tree of the commit that is being archived.
    tree: ObjectId,
    /// The path of that tree in the archive.
    root: &'a Path,
    /// Why the LFS server cannot be used. A server that has failed is not contacted again.
    lfs_failure: Option<String>,
}

impl Source<'_> {
    /// Whether a partial clone lacks a file both in this commit and at its `HEAD`, which means that the clone's owner
    /// builds without it. Any other missing file is an error, because it could make commits behave differently.
    fn never_fetched(&self, entry: &Entry, path: &Path) -> bool {
        let path = path.strip_prefix(self.root).unwrap_or(path).to_string_lossy();
        let is_missing_at = |head| {
            !matches!(self.repository.read_file(head, &path, 0), Ok(_) | Err(Error::FileTooLarge { .. }))
        };
        self.repository.size(entry.id).is_err() && self.repository.resolve("HEAD").is_ok_and(is_missing_at)
    }
}

/// Maps each pointer blob to its LFS object, and to the file with the content or the reason why there is none.
type LfsFiles = HashMap<ObjectId, (LfsObject, std::result::Result<PathBuf, String>)>;

impl Writer {
    fn add_repository(
        &mut self,
        repository: &Repository,
        origin: Option<Arc<dyn Origin>>,
        tree: ObjectId,
        root: &Path,
    ) -> Result<()> {
        self.add_tree(&mut Source { repository, origin, tree, root, lfs_failure: None }, tree, root, false)
    }

    /// Archives a directory. `has_lfs` is true if a `.gitattributes` in a parent directory enables LFS for any file.
    fn add_tree(
        &mut self,
        source: &mut Source,
        tree: ObjectId,
        directory: &Path,
        has_lfs: bool,
    ) -> Result<()> {
        let repository = source.repository;
        let entries = repository.entries(tree)?;
        let has_lfs = has_lfs || repository.enables_lfs(&entries)?;
        let lfs_files = if has_lfs { self.find_lfs_files(source, &entries)? } else { LfsFiles::new() };
        for entry in entries {
            let path = checked_path(directory, &entry.name)?;
            match entry.kind {
                EntryKind::Tree => {
                    self.add_directory(&path)?;
                    self.add_tree(source, entry.id, &path, has_lfs)?;
                }
                EntryKind::Commit => {
                    self.add_directory(&path)?;
                    self.add_submodule(source, &path, CommitId(entry.id))?;
                }
                EntryKind::Link => {
                    self.reserve(repository.size(entry.id)?)?;
                    let target = repository.blob(entry.id)?;
                    let mut header = header(EntryType::Symlink, 0o777, 0);
                    let added = self.archive.append_link(&mut header, &path, OsStr::from_bytes(&target));
                    added.map_err(Error::Archive)?;
                }
                EntryKind::Blob | EntryKind::BlobExecutable if source.never_fetched(&entry, &path) => {
                    self.record_problem(format!(
                        "the file {path:?} is left out: this partial clone has never had it"
                    ));
                }
                EntryKind::Blob | EntryKind::BlobExecutable => {
                    let lfs_content = lfs_files
                        .get(&entry.id)
                        .and_then(|(object, file)| self.read_lfs_file(&path, object, file));
                    self.reserve(
                        lfs_content.as_ref().map_or(repository.size(entry.id)?, |it| it.len() as u64),
                    )?;
                    let content = lfs_content.map_or_else(|| repository.blob(entry.id), Ok)?;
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

    /// Archives a submodule from a clone inside the repository if one has the commit, and otherwise fetches it.
    fn add_submodule(&mut self, source: &Source, path: &Path, commit: CommitId) -> Result<()> {
        let inner_path = path.strip_prefix(source.root).unwrap_or(path);
        let origin = match (&source.origin, source.repository.submodule_url(source.tree, inner_path)) {
            (Some(origin), Some(url)) => origin.submodule(&url),
            (Some(_), None) => Err(".gitmodules gives it no URL".to_owned()),
            (None, _) => {
                Err("the clone lacks it; `git submodule update --init --recursive` gets it".to_owned())
            }
        };
        let may_read = |clone: &Repository| self.origin.as_ref().is_none_or(|origin| origin.may_read(clone));
        let found = match source.repository.submodule(inner_path, commit.0, may_read) {
            Some(found) => Ok(found),
            None if self.fetched_submodules == MAX_FETCHED_SUBMODULES => {
                Err(format!("at most {MAX_FETCHED_SUBMODULES} submodules are fetched"))
            }
            None => origin.clone().and_then(|origin| {
                self.fetched_submodules += 1;
                let repository = origin.open(commit)?;
                let tree = repository.commit(commit).map_err(|_| "its repository lacks that commit")?.tree;
                Ok((repository, tree))
            }),
        };
        match found {
            Ok((repository, tree)) => self.add_repository(&repository, origin.ok(), tree, path),
            Err(reason) => {
                self.record_problem(format!(
                    "the submodule {path:?} at {} is missing: {reason}",
                    commit.short()
                ));
                self.record_missing(path, commit)
            }
        }
    }

    /// Finds the objects for the LFS pointers in one directory, and downloads the missing ones in a single batch.
    fn find_lfs_files(&mut self, source: &mut Source, entries: &[Entry]) -> Result<LfsFiles> {
        let (mut files, mut missing) = (LfsFiles::new(), Vec::new());
        for entry in entries.iter().filter(|entry| entry.is_file()) {
            let Some(object) = source.repository.lfs_object(entry.id)? else { continue };
            let own = object.path_in(&source.repository.lfs_store());
            let file = match self.lfs_room.checked_sub(object.size()) {
                None => Err(format!("a snapshot holds at most {} bytes of LFS files", self.limit / 2)),
                Some(room) => {
                    self.lfs_room = room;
                    if own.is_file() {
                        Ok(own)
                    } else {
                        missing.push((entry.id, object.clone()));
                        Err("the clone lacks it; `git lfs fetch --all` gets it".to_owned())
                    }
                }
            };
            files.insert(entry.id, (object, file));
        }
        let Some(origin) = source.origin.as_ref().filter(|_| !missing.is_empty()) else { return Ok(files) };
        let (pointers, objects): (Vec<ObjectId>, Vec<LfsObject>) = missing.into_iter().unzip();
        let download = || origin.download(source.repository.lfs_url(source.tree).as_deref(), &objects);
        let downloaded = source.lfs_failure.clone().map_or_else(download, Err).unwrap_or_else(|reason| {
            source.lfs_failure = Some(reason.clone());
            vec![Err(reason); objects.len()]
        });
        files.extend(pointers.into_iter().zip(objects.into_iter().zip(downloaded)));
        Ok(files)
    }

    fn read_lfs_file(
        &mut self,
        path: &Path,
        object: &LfsObject,
        file: &std::result::Result<PathBuf, String>,
    ) -> Option<Vec<u8>> {
        let damaged = "the clone's copy is damaged; `git lfs fsck` removes it";
        let content = file.as_ref().map_err(String::as_str).and_then(|file| object.read(file).ok_or(damaged));
        content
            .inspect_err(|reason| {
                self.record_problem(format!("the LFS file {path:?} is only a pointer: {reason}"))
            })
            .ok()
    }

    fn record_problem(&mut self, mut problem: String) {
        if self.problems.len() < MAX_PROBLEMS {
            problem.truncate(problem.floor_char_boundary(MAX_PROBLEM_BYTES));
            self.problems.push(problem);
        }
    }

    /// Writes a pax record for a missing submodule, so that the error for a failed build can name the likely cause.
    fn record_missing(&mut self, submodule: &Path, commit: CommitId) -> Result<()> {
        let path = submodule.to_string_lossy();
        let text = format!(" {MISSING_SUBMODULE}={path:?} at {}\n", commit.short());
        // A pax record starts with its length, which includes the digits of the length itself.
        let length = (text.len()..).find(|length| text.len() + length.to_string().len() == *length);
        let record = format!("{}{text}", length.unwrap_or_default());
        self.reserve(record.len() as u64)?;
        let mut header = header(EntryType::XGlobalHeader, 0o644, record.len() as u64);
        self.archive.append_data(&mut header, "pax_global_header", record.as_bytes()).map_err(Error::Archive)
    }

    fn add_directory(&mut self, path: &Path) -> Result<()> {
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

fn checked_path(directory: &Path, name: &[u8]) -> Result<PathBuf> {
    let path = directory.join(OsStr::from_bytes(name));
    let is_unsafe = matches!(name, b"" | b"." | b"..")
        || name.eq_ignore_ascii_case(b".git")
        || name.contains(&b'/')
        || path.components().count() > MAX_DIRECTORY_DEPTH;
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
