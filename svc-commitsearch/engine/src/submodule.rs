//! Finds a submodule's URL, and the clone that contains its commit.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix::ObjectId;

use crate::{CommitId, Repository};

/// The most directories that are searched for clones.
const MAX_DIRECTORIES: usize = 10_000;

impl Repository {
    /// The URL of the submodule at `path`, according to the tree's `.gitmodules`.
    pub(crate) fn submodule_url(&self, tree: ObjectId, path: &Path) -> Option<String> {
        let settings = self.settings(tree, ".gitmodules")?;
        let mut sections = settings.sections_by_name("submodule")?;
        let section = sections
            .find(|it| it.value("path").is_some_and(|own| Path::new(OsStr::from_bytes(&own)) == path))?;
        section.value("url").map(|url| url.to_string())
    }

    /// Finds a clone inside this repository that has a submodule's commit, and returns it with the commit's tree.
    ///
    /// Git stores a clone under the submodule's name, which may differ from its path, and keeps the clone after the
    /// submodule is moved or removed. A commit id identifies the same files in every clone, so any clone that has the
    /// commit can be used.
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
        // A linked work tree has its own clones of submodules.
        let stores = [self.git.git_dir(), self.git.common_dir()].map(|directory| directory.join("modules"));
        let mut roots = stores.iter().map(PathBuf::as_path).chain(self.git.workdir());
        roots.find_map(|root| open(root, path)).or_else(|| {
            stores.iter().find_map(|store| clones_in(store).iter().find_map(|clone| open(store, clone)))
        })
    }
}

/// The paths of the clones, relative to `store`. A submodule's name may contain slashes, so a clone can be at any
/// depth.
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
