//! Where a snapshot gets the submodules and Git LFS objects that a clone lacks.

use std::path::PathBuf;
use std::sync::Arc;

use crate::{CommitId, LfsObject, Repository};

/// The place that a repository comes from. Every URL that it is given comes from a committed file, so the
/// implementation decides what may be reached. An error is a reason for people, and never fails a snapshot.
pub trait Origin: Send + Sync {
    /// The origin of the submodule that `.gitmodules` gives this URL, which may be relative. Nothing is fetched.
    fn submodule(&self, url: &str) -> Result<Arc<dyn Origin>, String>;

    /// Opens this origin's repository, and fetches the commit if that is missing.
    fn open(&self, commit: CommitId) -> Result<Repository, String>;

    /// Whether a clone that was found inside another repository may be read.
    fn may_read(&self, clone: &Repository) -> bool;

    /// Downloads objects from the LFS server that `.lfsconfig` names, or else from this origin's own. It returns
    /// a file or a reason for each object, in order. An outer error means that the server cannot be used at all.
    fn download(
        &self,
        lfs_url: Option<&str>,
        objects: &[LfsObject],
    ) -> Result<Vec<Result<PathBuf, String>>, String>;
}

impl Repository {
    /// Lets snapshots fetch what this clone lacks. Without an origin, nothing is ever fetched.
    #[must_use]
    pub fn with_origin(mut self, origin: Arc<dyn Origin>) -> Repository {
        self.origin = Some(origin);
        self
    }

    /// The URL of the remote `origin`, which git resolves relative submodules against.
    pub fn origin_url(&self) -> Option<String> {
        self.git.config_snapshot().string("remote.origin.url").map(|url| url.to_string())
    }

    /// The top directory of the work tree, or the directory of a bare repository.
    pub fn root(&self) -> PathBuf {
        self.git.workdir().unwrap_or(self.git.git_dir()).to_owned()
    }

    /// A committed file in git's format for settings. Its includes are not followed.
    pub(crate) fn settings(&self, tree: gix::ObjectId, path: &str) -> Option<gix::config::File> {
        const MAX_BYTES: u64 = 1 << 20;
        let blob = self
            .find_file(tree, path)
            .ok()?
            .filter(|blob| self.size(*blob).is_ok_and(|size| size <= MAX_BYTES))?;
        String::from_utf8_lossy(&self.blob(blob).ok()?).parse().ok()
    }
}
