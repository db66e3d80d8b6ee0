//! Restores a built tree after a run, so that no run depends on files that an earlier run left.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::{DirEntry, WalkDir};

/// The entries below a directory. Each file of the commit has its size and modification time. Build output has neither,
/// because a test that runs the build tool again rewrites it.
pub(crate) struct Listing(HashMap<PathBuf, Option<(u64, SystemTime)>>);

impl Listing {
    pub(crate) fn of(root: &Path, build_start: SystemTime) -> io::Result<Self> {
        let entries = WalkDir::new(root).into_iter().map(|entry| {
            let entry = entry?;
            Ok((entry.path().to_owned(), size_and_mtime(&entry)?.filter(|(_, time)| *time < build_start)))
        });
        entries.collect::<io::Result<_>>().map(Self)
    }

    /// Deletes added entries. Returns false if an entry was changed or deleted, so that the tree must be rebuilt.
    pub(crate) fn restore(&self, root: &Path) -> io::Result<bool> {
        let (mut entries, mut unchanged) = (WalkDir::new(root).follow_root_links(false).into_iter(), 0);
        while let Some(entry) = entries.next().transpose()? {
            match self.0.get(entry.path()) {
                Some(known) if known.is_none() || *known == size_and_mtime(&entry)? => unchanged += 1,
                Some(_) => return Ok(false),
                None if entry.file_type().is_dir() => {
                    entries.skip_current_dir();
                    fs::remove_dir_all(entry.path())?;
                }
                None => fs::remove_file(entry.path())?,
            }
        }
        Ok(unchanged == self.0.len())
    }
}

fn size_and_mtime(entry: &DirEntry) -> io::Result<Option<(u64, SystemTime)>> {
    let metadata = entry.metadata()?;
    Ok(Some((metadata.len(), metadata.modified()?)).filter(|_| !metadata.is_dir()))
}
