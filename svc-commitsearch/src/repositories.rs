//! Opens the repositories that the operator allows, and reads them off the async threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use inquest_commitsearch_engine::Repository;
use inquest_platform::blocking;
use tokio::sync::Semaphore;

use crate::Error;

/// How many pieces of work read repositories at once. The others wait.
const MAX_READERS: usize = 4;

#[derive(Clone)]
pub(crate) struct Repositories {
    roots: Arc<[PathBuf]>,
    readers: Arc<Semaphore>,
}

impl Repositories {
    pub(crate) fn new(roots: &[PathBuf]) -> inquest_platform::Result<Repositories> {
        let find = |root: &PathBuf| root.canonicalize().map_err(inquest_platform::Error::io("find", root));
        let roots = roots.iter().map(find).collect::<Result<_, _>>()?;
        Ok(Repositories { roots, readers: Arc::new(Semaphore::new(MAX_READERS)) })
    }

    /// Runs `work` on the repository at `path`. The path is checked each time, since links can change.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        path: &str,
        work: impl FnOnce(&Repository) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (this, path) = (self.clone(), path.to_owned());
        let turn = self.readers.clone().acquire_owned().await;
        blocking(move || {
            let _turn = turn;
            // An investigation gets its answer even if one repository trips the engine.
            catch_unwind(AssertUnwindSafe(|| work(&this.open(&path)?))).unwrap_or(Err(Error::Panicked))
        })
        .await
    }

    fn open(&self, text: &str) -> Result<Repository, Error> {
        let path = Path::new(text);
        if !path.is_absolute() {
            return Err(Error::RelativePath(text.to_owned()));
        }
        // Outside the roots, the answer must not tell whether a folder exists.
        let has_way_up = path.components().any(|part| part == Component::ParentDir);
        let existing = path.ancestors().take(if has_way_up { 1 } else { usize::MAX });
        if !existing.filter_map(|folder| folder.canonicalize().ok()).take(1).any(|real| self.allows(&real)) {
            return Err(Error::OutsideRoots(path.to_owned()));
        }
        let repository = Repository::open(path)?;
        match repository.storage().into_iter().find(|storage| !self.allows(storage)) {
            Some(storage) => Err(Error::StorageOutsideRoots { path: path.to_owned(), storage }),
            None => Ok(repository),
        }
    }

    fn allows(&self, real_path: &Path) -> bool {
        self.roots.iter().any(|root| real_path.starts_with(root))
    }
}
