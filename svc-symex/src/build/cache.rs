//! Caches the executables of earlier builds. Each file is named by a hash of the build's inputs.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use tempfile::NamedTempFile;

const MAX_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub(super) struct Cache(pub(super) PathBuf);

impl Cache {
    /// Returns a cached executable's repository path and content. The cache file holds both, separated by a NUL.
    pub(super) fn fetch(&self, key: &str) -> Option<(String, Vec<u8>)> {
        let entry = self.0.join(key);
        // The modification time affects only the order of eviction, so a failure is harmless.
        let _ = File::open(&entry).and_then(|file| file.set_modified(SystemTime::now()));
        let mut bytes = fs::read(entry).ok()?;
        let end = bytes.iter().position(|byte| *byte == 0)?;
        let content = bytes.split_off(end + 1);
        Some((String::from_utf8_lossy(&bytes[..end]).into_owned(), content))
    }

    pub(super) fn store(&self, key: &str, binary: &str, content: &[u8]) -> io::Result<()> {
        let mut draft = NamedTempFile::new_in(&self.0)?;
        [binary.as_bytes(), b"\0", content].iter().try_for_each(|part| draft.write_all(part))?;
        draft.as_file().sync_all()?;
        draft.persist(self.0.join(key))?;
        self.evict()
    }

    /// Deletes the entries whose keys start with `owner` and a hyphen, and entries from earlier releases, which have no
    /// owner.
    pub(super) fn remove_of(&self, owner: &str) -> io::Result<()> {
        for entry in fs::read_dir(&self.0)? {
            let (path, name) =
                entry.map(|entry| (entry.path(), entry.file_name().to_string_lossy().into_owned()))?;
            let is_own = name.split_once('-').map_or(!name.starts_with('.'), |(start, _)| start == owner);
            if is_own && path.is_file() {
                fs::remove_file(&path).or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?;
            }
        }
        Ok(())
    }

    /// Deletes the least recently used entries beyond the size limit.
    fn evict(&self) -> io::Result<()> {
        let entries = fs::read_dir(&self.0)?.flatten();
        let mut entries: Vec<_> =
            entries.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
        entries.retain(|(metadata, _)| metadata.is_file());
        entries.sort_by_key(|(metadata, _)| Reverse(metadata.modified().ok()));
        let mut total = 0;
        for (metadata, path) in entries {
            total += metadata.len();
            if total > MAX_BYTES {
                // Another process that shares the directory may have deleted the file first.
                fs::remove_file(&path).or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?;
            }
        }
        Ok(())
    }
}
