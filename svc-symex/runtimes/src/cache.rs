//! Compiler caches that persist from one commit to the next.
//!
//! Compilers key their caches by absolute paths, so each commit must be built at the same path as the previous one. A
//! *slot* reserves such a path: it consists of a lock file in the cache and a name in the temporary directory.
//! Concurrent workspaces use different slots. Each project has its own cache directory, because a build can write
//! anything into it.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::source::entries;

const MAX_SLOTS: usize = 64;
/// The size limit for the caches of all projects together.
const MAX_BYTES: u64 = 4 << 30;
const EVICTION_INTERVAL: Duration = Duration::from_secs(600);

/// One project's compiler caches and downloaded dependencies.
#[derive(Clone, Debug)]
pub struct CompilerCache {
    root: PathBuf,
    name: String,
}

pub(crate) struct Slot {
    /// The project's cache directory.
    pub(crate) directory: PathBuf,
    pub(crate) number: usize,
    /// The name of the workspace's directory, unique among the slots on this machine.
    pub(crate) name: String,
    _locks: [File; 2],
}

impl CompilerCache {
    /// `root` contains the caches of all projects, and `project` is any text that identifies one project.
    pub fn new(root: impl Into<PathBuf>, project: &str) -> Self {
        Self { root: root.into(), name: short_hash(project) }
    }

    /// Waits until no build uses the project's cache, then empties it.
    pub fn clear(&self) -> io::Result<()> {
        let directory = self.root.join(&self.name);
        if !directory.exists() {
            return Ok(());
        }
        let in_use = File::create(directory.with_extension("lock"))?;
        in_use.lock()?;
        inquest_sandbox::empty_directory(&directory)
    }

    pub(crate) fn take_slot(&self) -> io::Result<Slot> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.root)?;
        let root = self.root.canonicalize()?;
        evict(&root, MAX_BYTES)?;
        let in_use = File::create(root.join(format!("{}.lock", self.name)))?;
        in_use.lock_shared()?;
        let directory = root.join(&self.name);
        fs::create_dir_all(&directory)?;
        for number in 0..MAX_SLOTS {
            let lock = File::create(directory.join(format!("slot-{number}.lock")))?;
            if lock.try_lock().is_ok() {
                // Containers may share a temporary directory while they have different caches at the same path.
                let identity = lock.metadata().map(|file| (file.dev(), file.ino()))?;
                let name = format!("inquest-build-{}", short_hash(&format!("{directory:?}{identity:?}")));
                return Ok(Slot { directory, number, name, _locks: [in_use, lock] });
            }
        }
        Err(io::Error::other(format!("all {MAX_SLOTS} slots are in use")))
    }
}

pub(crate) fn short_hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..10])
}

/// Empties the least recently used project caches beyond `max_bytes`, except caches that are in use. It runs at most
/// once per `EVICTION_INTERVAL`.
fn evict(root: &Path, max_bytes: u64) -> io::Result<()> {
    let modified =
        |path: &Path| path.metadata().and_then(|file| file.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
    let marker = root.join("evicted");
    if modified(&marker).elapsed().is_ok_and(|age| age < EVICTION_INTERVAL) {
        return Ok(());
    }
    File::create(marker)?;
    let mut projects: Vec<_> =
        entries(root).into_iter().map(|(_, path)| path).filter(|it| it.is_dir()).collect();
    projects.sort_by_key(|project| std::cmp::Reverse(modified(&project.with_extension("lock"))));
    let mut total = 0;
    for project in projects {
        let files = WalkDir::new(&project).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
        total += files.map(|file| file.len() / file.nlink().max(1)).sum::<u64>();
        let lock = File::options().append(true).create(true).open(project.with_extension("lock"))?;
        if total > max_bytes && lock.try_lock().is_ok() {
            inquest_sandbox::empty_directory(&project)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_reused_and_never_shared() {
        let root = tempfile::tempdir().unwrap();
        let take = |project| CompilerCache::new(root.path(), project).take_slot().unwrap();
        let (first, second, other) = (take("a"), take("a"), take("b"));
        assert!(first.name != second.name && first.directory == second.directory);
        assert!(first.name != other.name && first.directory != other.directory);
        let name = first.name.clone();
        drop(first);
        assert_eq!(take("a").name, name);
    }

    #[test]
    fn eviction_spares_a_cache_that_is_in_use() {
        let root = tempfile::tempdir().unwrap();
        let [busy, idle] = ["a", "b"].map(|name| CompilerCache::new(root.path(), name).take_slot().unwrap());
        let files = [&busy, &idle].map(|slot| slot.directory.join("object"));
        files.iter().for_each(|file| fs::write(file, "code").unwrap());
        drop(idle);
        fs::remove_file(root.path().join("evicted")).unwrap();
        evict(root.path(), 1).unwrap();
        assert_eq!(files.map(|file| file.exists()), [true, false]);
    }
}
