//! Read-only access to a git repository.
//!
//! Only objects and references are read. The work tree, git's index, attributes, hooks and filters are never used, so
//! no command that the repository configures can run.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::objs::tree::EntryKind;

use crate::error::{Error, Result};
use crate::index::Index;
use crate::limits::MAX_FILES;
use crate::{Commit, CommitId, LfsObject};

const MAX_REVISION_BYTES: usize = 1024;
const OBJECT_CACHE_BYTES: usize = 16 << 20;
const PACK_CACHE_BYTES: usize = 64 << 20;
/// Without this setting, gix refuses objects over 16 MiB in a repository that another user owns.
const ALLOCATION_LIMIT: &str = "gitoxide.objects.allocLimitIfReducedTrust=1g";

/// An open repository. A clone of this value shares the open files, and can be sent to another thread.
#[derive(Clone)]
pub struct Repository {
    pub(crate) git: gix::Repository,
    pub(crate) index: Option<Index>,
    pub(crate) origin: Option<Arc<dyn Origin>>,
    shallow: HashSet<ObjectId>,
    subdirectory: String,
}

/// One entry of a tree.
pub(crate) struct Entry {
    pub(crate) name: Vec<u8>,
    pub(crate) kind: EntryKind,
    pub(crate) id: ObjectId,
}

/// The source from which a snapshot fetches the submodules and Git LFS objects that a clone lacks.
///
/// Every URL passed to it comes from a committed file, so the implementation must decide which URLs are allowed. An
/// error is a message for the user, and never makes a snapshot fail.
pub trait Origin: Send + Sync {
    /// Returns the origin of the submodule with this URL from `.gitmodules`, which may be relative. Fetches nothing.
    fn submodule(&self, url: &str) -> std::result::Result<Arc<dyn Origin>, String>;

    /// Opens this origin's repository, and fetches the commit if it is missing.
    fn open(&self, commit: CommitId) -> std::result::Result<Repository, String>;

    /// Whether a clone that was found inside another repository may be read.
    fn may_read(&self, clone: &Repository) -> bool;

    /// Downloads objects from `lfs_url`, which comes from `.lfsconfig`, or else from this origin's own LFS server.
    /// Returns a file or an error for each object, in order. An outer error means that the server cannot be used at
    /// all.
    fn download(
        &self,
        lfs_url: Option<&str>,
        objects: &[LfsObject],
    ) -> std::result::Result<Vec<std::result::Result<PathBuf, String>>, String>;
}

impl Entry {
    pub(crate) fn is_file(&self) -> bool {
        matches!(self.kind, EntryKind::Blob | EntryKind::BlobExecutable)
    }
}

impl Repository {
    /// Opens the repository that contains `path`, which is a work tree, a directory inside one, or a bare repository.
    pub fn open(path: &Path) -> Result<Repository> {
        let path =
            path.canonicalize().map_err(|cause| Error::NoDirectory { path: path.to_owned(), cause })?;
        let options = gix::open::Options::isolated().config_overrides([ALLOCATION_LIMIT]);
        let mut git =
            options.discover(&path).map_err(|cause| Error::NotARepository { path: path.clone(), cause })?;
        if git.common_dir().join("reftable/tables.list").exists() {
            return Err(Error::Reftable(path));
        }
        // Drafts are written to memory, and never to the repository.
        git.objects.enable_object_memory();
        git.object_cache_size(OBJECT_CACHE_BYTES);
        git.objects.set_pack_cache(|| {
            Box::new(gix::odb::pack::cache::lru::MemoryCappedHashmap::new(PACK_CACHE_BYTES))
        });
        let shallow = git.shallow_commits()?.map(|ids| ids.iter().copied().collect()).unwrap_or_default();
        let subdirectory = git
            .workdir()
            .and_then(|root| path.strip_prefix(root.canonicalize().ok()?).ok())
            .filter(|inside| !inside.starts_with(".git"))
            .map(|inside| inside.to_string_lossy().into_owned())
            .unwrap_or_default();
        Ok(Repository { git, index: None, origin: None, shallow, subdirectory })
    }

    /// Caches the analysis of each commit in `directory`, so that later searches need not repeat it.
    #[must_use]
    pub fn with_index(self, directory: Option<PathBuf>) -> Repository {
        Repository { index: directory.map(Index), ..self }
    }

    /// The directory that was opened, relative to the root, or empty for the root itself.
    pub fn subdirectory(&self) -> &str {
        &self.subdirectory
    }

    /// The directories that the history is read from. They may be outside the directory that was opened.
    pub fn storage(&self) -> Vec<PathBuf> {
        let directories = [self.git.git_dir(), self.git.common_dir()];
        directories
            .iter()
            .map(|directory| directory.canonicalize().unwrap_or_else(|_| directory.into()))
            .collect()
    }

    /// Finds the commit that a revision such as `HEAD~2`, `v1.0` or `3f2a91c` names.
    pub fn resolve(&self, revision: &str) -> Result<CommitId> {
        let revision = revision.trim();
        let find = |name: &str| {
            let object = self.git.rev_parse_single(name.as_bytes().as_bstr()).ok()?.object().ok()?;
            Some(CommitId(object.peel_to_commit().ok()?.id))
        };
        let is_plausible = !revision.is_empty() && revision.len() <= MAX_REVISION_BYTES;
        if is_plausible && let Some(id) = find(revision) {
            return Ok(id);
        }
        if revision == "HEAD" && self.git.head().is_ok_and(|head| head.is_unborn()) {
            return Err(Error::NoCommits);
        }
        Err(Error::UnknownRevision {
            revision: revision.chars().take(100).collect(),
            shallow: self.is_shallow(),
        })
    }

    /// Reads a commit's message and parents.
    pub fn commit(&self, id: CommitId) -> Result<Commit> {
        let object = self.git.find_commit(id.0)?;
        let commit = object.decode()?;
        let message = commit.message.to_str_lossy().into_owned();
        Ok(Commit {
            id,
            subject: message.trim_start().lines().next().unwrap_or_default().trim_end().to_owned(),
            message,
            author: commit.author().map(|author| author.name.to_str_lossy().into_owned()).unwrap_or_default(),
            time: commit.time().map(|time| time.seconds).unwrap_or_default(),
            parents: if self.is_shallow_boundary(id) {
                Vec::new()
            } else {
                commit.parents().map(CommitId).collect()
            },
            tree: commit.tree(),
        })
    }

    /// Reads one regular file of a commit, by its path from the root.
    pub fn read_file(&self, commit: CommitId, path: &str, max_bytes: u64) -> Result<Option<Vec<u8>>> {
        let Some(blob) = self.find_file(self.commit(commit)?.tree, path)? else { return Ok(None) };
        let bytes = self.size(blob)?;
        if bytes > max_bytes {
            return Err(Error::FileTooLarge { path: path.to_owned(), bytes, limit: max_bytes });
        }
        self.blob(blob).map(Some)
    }

    /// The paths of a commit's regular files.
    pub fn files(&self, commit: CommitId) -> Result<Vec<String>> {
        let mut files = Vec::new();
        let mut directories = vec![(String::new(), self.commit(commit)?.tree)];
        let mut seen = 0;
        while let Some((directory, tree)) = directories.pop() {
            for entry in self.entries(tree)? {
                seen += 1;
                let path = format!("{directory}{}", entry.name.to_str_lossy());
                match entry.kind {
                    EntryKind::Tree => directories.push((path + "/", entry.id)),
                    EntryKind::Blob | EntryKind::BlobExecutable => files.push(path),
                    EntryKind::Link | EntryKind::Commit => {}
                }
            }
            if seen > MAX_FILES {
                return Err(Error::TooManyFiles(MAX_FILES));
            }
        }
        files.sort();
        Ok(files)
    }

    /// Lets snapshots fetch what this clone lacks. Without an origin, a snapshot never fetches anything.
    #[must_use]
    pub fn with_origin(mut self, origin: Arc<dyn Origin>) -> Repository {
        self.origin = Some(origin);
        self
    }

    /// The URL of the remote `origin`, against which git resolves relative submodule URLs.
    pub fn origin_url(&self) -> Option<String> {
        self.git.config_snapshot().string("remote.origin.url").map(|url| url.to_string())
    }

    /// The top directory of the work tree, or the directory of a bare repository.
    pub fn root(&self) -> PathBuf {
        self.git.workdir().unwrap_or(self.git.git_dir()).to_owned()
    }

    /// Parses a committed file in git's config format. Includes are not followed.
    pub(crate) fn settings(&self, tree: ObjectId, path: &str) -> Option<gix::config::File> {
        const MAX_BYTES: u64 = 1 << 20;
        let blob = self
            .find_file(tree, path)
            .ok()?
            .filter(|blob| self.size(*blob).is_ok_and(|size| size <= MAX_BYTES))?;
        inquest_text::decode(&self.blob(blob).ok()?).parse().ok()
    }

    pub(crate) fn is_shallow(&self) -> bool {
        !self.shallow.is_empty()
    }

    /// Whether a shallow clone ends at this commit, so that the commit's changes are unknown.
    pub(crate) fn is_shallow_boundary(&self, id: CommitId) -> bool {
        self.shallow.contains(&id.0)
    }

    pub(crate) fn entries(&self, tree: ObjectId) -> Result<Vec<Entry>> {
        let tree = self.git.find_tree(tree)?;
        let entries = tree.decode()?.entries.into_iter();
        Ok(entries
            .map(|entry| Entry {
                name: entry.filename.to_vec(),
                kind: entry.mode.kind(),
                id: entry.oid.into(),
            })
            .collect())
    }

    pub(crate) fn find_file(&self, tree: ObjectId, path: &str) -> Result<Option<ObjectId>> {
        let entry = self.git.find_tree(tree)?.lookup_entry(path.split('/').map(str::as_bytes))?;
        Ok(entry.filter(|entry| entry.mode().is_blob()).map(|entry| entry.object_id()))
    }

    pub(crate) fn size(&self, object: ObjectId) -> Result<u64> {
        Ok(self.git.find_header(object)?.size())
    }

    pub(crate) fn blob(&self, blob: ObjectId) -> Result<Vec<u8>> {
        Ok(self.git.find_blob(blob)?.take_data())
    }
}
