//! Data folders: private to their owner, and marked with a format version.

use std::{
    fmt::Display,
    fs::{self, DirBuilder, File},
    io::{ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
    str::FromStr,
};

use crate::{Error, Result};

const FORMAT_FILE: &str = "FORMAT";

/// Makes the folder if need be, and returns the format version of what it holds. A folder of a
/// version newer than `supported` is refused untouched.
pub(crate) fn open(folder: &Path, supported: u32) -> Result<u32> {
    create(folder)?;
    match value_in(&folder.join(FORMAT_FILE), supported)? {
        found if found > supported => Err(Error::NewerFormat { folder: folder.to_owned(), found, supported }),
        found => Ok(found),
    }
}

/// The value that a file holds. A missing file is made, with `initial`.
pub(crate) fn value_in<N: FromStr + Display>(path: &Path, initial: N) -> Result<N> {
    match fs::read_to_string(path) {
        Ok(text) => text
            .trim()
            .parse()
            .map_err(|_| Error::Corrupt(format!("{} does not hold what Inquest wrote", path.display()))),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            write_atomically(path, format!("{initial}\n").as_bytes())?;
            Ok(initial)
        }
        Err(error) => Err(Error::io("read", path)(error)),
    }
}

/// Refuses a data folder in which any part has a newer format, before any other part is opened.
pub(crate) fn refuse_newer(data: &Path, parts: &[(&str, u32)]) -> Result<()> {
    let existing = parts.iter().filter(|(part, _)| data.join(part).join(FORMAT_FILE).exists());
    existing.into_iter().try_for_each(|(part, supported)| open(&data.join(part), *supported).map(drop))
}

/// The room that is left for a folder's files.
pub fn free_bytes(folder: &Path) -> Result<u64> {
    let disk = rustix::fs::statvfs(folder).map_err(|error| Error::io("measure", folder)(error.into()))?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

pub(crate) fn remove(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(Error::io("remove", folder)),
    }
}

pub(crate) fn rename(old: &Path, new: &Path) -> Result<()> {
    fs::rename(old, new).map_err(Error::io("move", old))?;
    sync(parent(new))
}

pub(crate) fn create(folder: &Path) -> Result<()> {
    if !folder.is_dir() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(Error::io("create", folder))?;
        sync(parent(folder))?;
    }
    Ok(())
}

/// After a crash the file is whole or as it was. Only its owner can read it.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(parent(path))?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(Error::io("write", path))?;
    sync(parent(path))
}

/// Syncs a file, or the names in a folder.
pub(crate) fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).map_err(Error::io("sync", path))
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
