//! Executables of earlier builds, each in a file named by all that went into it.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::NamedTempFile;

const MAX_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub(super) struct Cache(pub(super) PathBuf);

impl Cache {
    /// Copies an entry out, so that it can be evicted while it is in use. False if there is none.
    pub(super) fn fetch(&self, key: &str, destination: &Path) -> bool {
        let entry = self.0.join(key);
        // The time only orders eviction.
        let _ = File::open(&entry).and_then(|file| file.set_modified(SystemTime::now()));
        fs::copy(entry, destination).is_ok()
    }

    pub(super) fn store(&self, key: &str, executable: &Path) -> io::Result<()> {
        let mut draft = NamedTempFile::new_in(&self.0)?;
        io::copy(&mut File::open(executable)?, draft.as_file_mut())?;
        draft.as_file().sync_all()?;
        draft.persist(self.0.join(key))?;
        self.evict()
    }

    /// Keeps the entries that were used last.
    fn evict(&self) -> io::Result<()> {
        let entries = fs::read_dir(&self.0)?.flatten();
        let mut entries: Vec<_> =
            entries.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
        entries.sort_by_key(|(metadata, _)| Reverse(metadata.modified().ok()));
        let mut total = 0;
        for (metadata, path) in entries {
            total += metadata.len();
            if total > MAX_BYTES {
                // Another process that shares the folder may have been quicker.
                fs::remove_file(&path).or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?;
            }
        }
        Ok(())
    }
}
