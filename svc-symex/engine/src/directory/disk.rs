//! File operations whose errors name the path.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use inquest_symex_runner::MAX_INPUT_BYTES;

use crate::Error;

/// The name prefix of a file or directory that is still being written.
pub(super) const DRAFT_PREFIX: &str = ".draft-";

pub(super) fn is_hidden(path: &Path) -> bool {
    name_starts_with(path, ".")
}

pub(super) fn name_starts_with(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

/// Lists a directory, sorted. A missing directory counts as empty.
pub(super) fn children(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(failed("list", dir))?,
    };
    let paths: io::Result<Vec<PathBuf>> = entries.map(|entry| Ok(entry?.path())).collect();
    let mut paths = paths.map_err(failed("list", dir))?;
    paths.sort();
    Ok(paths)
}

/// Reads a file, or returns `None` if it is missing. A file that exceeds the input size limit is rejected.
pub(super) fn read_file(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        metadata => metadata.map_err(failed("read", path))?,
    };
    if !metadata.is_file() {
        return refuse(path, "this is not a regular file");
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_INPUT_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(failed("read", path))?;
    if bytes.len() > MAX_INPUT_BYTES {
        return refuse(path, format!("it has {} bytes; the limit is {MAX_INPUT_BYTES}", metadata.len()));
    }
    Ok(Some(bytes))
}

pub(super) fn write_file(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    fs::write(path, bytes).map_err(failed("write", path))
}

/// Replaces a file atomically: an interruption leaves either the old or the new contents.
pub(super) fn replace_file(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let draft = draft_of(path);
    write_file(&draft, bytes)?;
    rename(&draft, path)
}

pub(super) fn draft_of(path: &Path) -> PathBuf {
    path.with_file_name(format!("{DRAFT_PREFIX}{}", path.file_name().unwrap_or_default().display()))
}

pub(super) fn rename(from: &Path, to: &Path) -> Result<(), Error> {
    fs::rename(from, to).map_err(failed("create", to))
}

pub(super) fn create_dir(path: &Path) -> Result<(), Error> {
    fs::create_dir_all(path).map_err(failed("create", path))
}

pub(super) fn remove_dir(path: &Path) -> Result<(), Error> {
    fs::remove_dir_all(path).map_err(failed("remove", path))
}

pub(super) fn refuse<T>(path: &Path, problem: impl Into<String>) -> Result<T, Error> {
    Err(Error::Directory { path: path.to_owned(), problem: problem.into() })
}

pub(super) fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Io { action, path: path.to_owned(), source }
}
