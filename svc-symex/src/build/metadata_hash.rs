//! Hashes file metadata, to detect changes in what a build reads besides its source.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

/// Checking more files than this would take about as long as a small build.
const MAX_ENTRIES: usize = 200_000;
/// Installing, upgrading or removing a library changes at least one of these.
const INSTALLATION_RECORDS: [&str; 5] =
    ["/etc/ld.so.cache", "/usr/lib", "/usr/local/lib", "/var/lib/dpkg/status", "/var/lib/rpm/rpmdb.sqlite"];
const HEADER_DIRECTORIES: [&str; 2] = ["/usr/include", "/usr/local/include"];

pub(super) fn add_files<'a>(digest: &mut Sha256, paths: impl IntoIterator<Item = &'a Path>) {
    for path in paths {
        add(digest, path, path.metadata().ok().as_ref());
    }
}

/// Hashes the records of installed libraries, and every system header, since a header can also be edited by hand.
pub(super) fn add_installed_libraries(digest: &mut Sha256) -> Option<()> {
    add_files(digest, INSTALLATION_RECORDS.map(Path::new));
    add_trees(digest, &HEADER_DIRECTORIES.map(PathBuf::from))
}

/// Hashes the metadata of every file below these directories. Returns `None` if there are too many files.
pub(super) fn add_trees(digest: &mut Sha256, roots: &[PathBuf]) -> Option<()> {
    let mut pending: Vec<_> = roots.iter().map(|root| (root.clone(), root.metadata().ok())).collect();
    let mut remaining = MAX_ENTRIES;
    while let Some((path, metadata)) = pending.pop() {
        add(digest, &path, metadata.as_ref());
        if metadata.is_some_and(|metadata| metadata.is_dir()) {
            let first = pending.len();
            for entry in path.read_dir().into_iter().flatten().flatten() {
                remaining = remaining.checked_sub(1)?;
                pending.push((entry.path(), entry.metadata().ok()));
            }
            pending[first..].sort_by(|a, b| a.0.cmp(&b.0));
        }
    }
    Some(())
}

/// Hashes one file's metadata. This includes the status change time, which no tool can set back.
fn add(digest: &mut Sha256, path: &Path, metadata: Option<&Metadata>) {
    let fields = metadata.map(|file| (file.len(), file.mtime(), file.ctime(), file.ctime_nsec()));
    digest.update(format!("{path:?}{fields:?}"));
}
