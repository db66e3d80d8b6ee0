//! Finds a submodule's URL, and the clone that holds its commit.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix::ObjectId;

use crate::{CommitId, Repository};

/// How many directories are searched for clones.
const MAX_DIRECTORIES: usize = 10_000;

impl Repository {
    /// The URL that the `.gitmodules` of a commit's tree gives the submodule at `path`.
    pub(crate) fn submodule_url(&self, tree: ObjectId, path: &Path) -> Option<String> {
        let settings = self.settings(tree, ".gitmodules")?;
        let mut sections = settings.sections_by_name("submodule")?;
        let section = sections
            .find(|it| it.value("path").is_some_and(|own| Path::new(OsStr::from_bytes(&own)) == path))?;
        section.value("url").map(|url| url.to_string())
    }

    /// The clone and the tree of a submodule's commit, if a clone inside this repository has it.
    ///
    /// Git keeps a clone under the submodule's name, which need not be its path, and keeps it after the
    /// submodule is moved or removed. An id names the same files in every clone, so any that has it will do.
    pub(crate) fn submodule(
        &self,
        path: &Path,
        commit: ObjectId,
        may_read: impl Fn(&Repository) -> bool,
    ) -> Option<(Repository, ObjectId)> {
        let open = |root: &Path, directory: &Path| {
            let directory = root.join(directory).canonicalize().ok()?;
            directory.starts_with(root.canonicalize().ok()?).then_some(())?;
            let repository = Repository::open(&directory).ok().filter(&may_read)?;
            let tree = repository.commit(CommitId(commit)).ok()?.tree;
            Some((repository, tree))
        };
        // A linked work tree has clones of its own.
        let stores = [self.git.git_dir(), self.git.common_dir()].map(|directory| directory.join("modules"));
        let mut roots = stores.iter().map(PathBuf::as_path).chain(self.git.workdir());
        roots.find_map(|root| open(root, path)).or_else(|| {
            stores.iter().find_map(|store| clones_in(store).iter().find_map(|clone| open(store, clone)))
        })
    }
}

/// Their paths within the store. A name may hold slashes, so they lie at any depth.
fn clones_in(store: &Path) -> Vec<PathBuf> {
    let (mut clones, mut pending) = (Vec::new(), vec![PathBuf::new()]);
    for _ in 0..MAX_DIRECTORIES {
        let Some(directory) = pending.pop() else { break };
        if store.join(&directory).join("HEAD").is_file() {
            clones.push(directory);
            continue;
        }
        let entries = store.join(&directory).read_dir().into_iter().flatten().flatten();
        let directories = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        pending.extend(directories.map(|entry| directory.join(entry.file_name())));
    }
    clones
}
