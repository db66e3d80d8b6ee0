//! File system operations for data directories, which are private to their owner and marked with a format version.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use crate::{Error, Result};

const FORMAT_FILE: &str = "FORMAT";
/// How long to wait for a lock. A database that has just been closed releases its lock a moment later.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);

/// Creates the directory if needed, and returns its format version. A directory with a version newer than `supported`
/// is refused and left unchanged.
pub(crate) fn open(directory: &Path, supported: u32) -> Result<u32> {
    create(directory)?;
    let path = directory.join(FORMAT_FILE);
    let text = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return write_format(directory, supported).map(|()| supported);
        }
        read => read.map_err(Error::io("read", &path))?,
    };
    match String::from_utf8_lossy(&text).trim().parse() {
        Ok(found) if found > supported => {
            Err(Error::NewerFormat { directory: directory.to_owned(), found, supported })
        }
        Ok(found @ 1..) => Ok(found),
        _ => Err(Error::damaged(&path, format!("it holds no format version; write {supported} into it"))),
    }
}

/// Marks a directory with a format version, so that older releases refuse to open it.
pub(crate) fn set_format(directory: &Path, version: u32) -> Result<()> {
    match open(directory, version)? == version {
        true => Ok(()),
        false => write_format(directory, version),
    }
}

fn write_format(directory: &Path, version: u32) -> Result<()> {
    write_atomically(&directory.join(FORMAT_FILE), format!("{version}\n").as_bytes())
}

/// Locks out other processes for as long as the returned file is open.
pub(crate) fn lock(directory: &Path, lock_file: &Path) -> Result<File> {
    let file = File::options().write(true).create(true).truncate(false).open(lock_file);
    let (file, started) = (file.map_err(Error::io("open", lock_file))?, Instant::now());
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(Error::io("lock", lock_file)(error)),
            Err(TryLockError::WouldBlock) if started.elapsed() > LOCK_TIMEOUT => {
                return Err(Error::InUse(directory.to_owned()));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_TIMEOUT / 100),
        }
    }
}

/// Fails if any of the `parts` of a data directory has a newer format. Call this before opening any part.
pub(crate) fn refuse_newer(data: &Path, parts: &[(&str, u32)]) -> Result<()> {
    let existing = parts.iter().filter(|(part, _)| data.join(part).join(FORMAT_FILE).exists());
    existing.into_iter().try_for_each(|(part, supported)| open(&data.join(part), *supported).map(drop))
}

/// The free space on the file system that holds the directory.
pub fn free_bytes(directory: &Path) -> Result<u64> {
    let disk =
        rustix::fs::statvfs(directory).map_err(|error| Error::io("measure", directory)(error.into()))?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// The paths in a directory. A missing directory counts as empty.
pub(crate) fn list(directory: &Path) -> Result<Vec<PathBuf>> {
    match fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed.map_err(Error::io("list", directory)),
    }
}

/// Truncates a file and syncs it.
pub(crate) fn truncate(path: &Path, length: u64) -> Result<()> {
    let file = File::options().write(true).open(path);
    file.and_then(|file| file.set_len(length).and_then(|()| file.sync_all())).map_err(Error::io("cut", path))
}

pub(crate) fn remove_file(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(Error::io("remove", path)),
    }
}

pub(crate) fn remove(directory: &Path) -> Result<()> {
    match fs::remove_dir_all(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(Error::io("remove", directory)),
    }
}

/// Deletes the temporary files that a killed process left in a directory. No such file may be in use.
pub(crate) fn remove_temp_files(directory: &Path) -> Result<()> {
    let is_temp_file =
        |path: &PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".tmp"));
    list(directory)?.into_iter().filter(is_temp_file).try_for_each(|path| remove_file(&path))?;
    sync(directory)
}

pub(crate) fn rename(old: &Path, new: &Path) -> Result<()> {
    fs::rename(old, new).map_err(Error::io("move", old))?;
    sync(parent(new))
}

pub(crate) fn create(directory: &Path) -> Result<()> {
    if !directory.is_dir() {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(directory)
            .map_err(Error::io("create", directory))?;
        sync(parent(directory))?;
    }
    Ok(())
}

/// Writes a file so that after a crash it has either its old or its new content. Only its owner can read it.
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

/// Syncs a file, or the names in a directory.
pub(crate) fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).map_err(Error::io("sync", path))
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
