//! A commit's files on disk. They are untrusted, so symbolic links are never followed out of the tree.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use inquest_manifest::Tree;
use walkdir::WalkDir;

use crate::Error;

/// The name of the directory in which a commit is built. It identifies the commit's files in stack frames.
pub(crate) const SOURCE_DIRECTORY: &str = "inquest-source";
const MAX_TEXT_BYTES: u64 = 16 << 20;

/// Converts a path in a built commit to a path in the repository. Returns `None` for a file outside the commit.
pub fn in_repository(path: &str) -> Option<&str> {
    path.split_once(&format!("/{SOURCE_DIRECTORY}/")).map(|(_, relative)| relative)
}

/// A commit's source tree.
pub struct Source {
    root: PathBuf,
    /// The files that existed before the build.
    pub(crate) paths: BTreeSet<String>,
}

impl Source {
    /// Lists the files below `root`, which must be a canonical path.
    pub(crate) fn scan(root: PathBuf) -> Self {
        let mut source = Self { root, paths: BTreeSet::new() };
        source.paths = source.present().collect();
        source
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Returns the canonical path of an entry if it currently exists inside the tree.
    pub fn resolve(&self, path: &str) -> Option<PathBuf> {
        self.root.join(path).canonicalize().ok().filter(|real| real.starts_with(&self.root))
    }

    /// The files that the build has created.
    pub fn added(&self) -> impl Iterator<Item = String> {
        self.present().filter(|path| !self.has(path))
    }

    /// Adds or replaces a file, which then counts as part of the commit.
    pub fn write(&mut self, path: &str, content: impl AsRef<[u8]>) -> Result<(), Error> {
        write_below(&self.root, path, content.as_ref())?;
        self.paths.insert(path.to_owned());
        Ok(())
    }

    pub(crate) fn remove(&mut self, path: &str) -> Result<(), Error> {
        self.paths.remove(path);
        clear_path(&self.root, path).map(drop).map_err(Error::io("remove", path))
    }

    fn present(&self) -> impl Iterator<Item = String> {
        let entries = WalkDir::new(&self.root).follow_root_links(false).min_depth(1).into_iter().flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        files.filter_map(|entry| Some(entry.path().strip_prefix(&self.root).ok()?.to_str()?.to_owned()))
    }
}

impl Tree for Source {
    fn paths(&self) -> &BTreeSet<String> {
        &self.paths
    }

    fn read(&self, path: &str) -> Option<String> {
        read_text(&self.resolve(path)?)
    }
}

/// Reads and decodes a regular file of at most `MAX_TEXT_BYTES`.
pub(crate) fn read_text(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_TEXT_BYTES)?;
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(MAX_TEXT_BYTES).read_to_end(&mut bytes).ok()?;
    Some(inquest_text::decode(&bytes).into_owned())
}

/// Lists a directory's entries with their names, sorted. An unreadable directory counts as empty.
pub(crate) fn entries(directory: impl AsRef<Path>) -> Vec<(String, PathBuf)> {
    let found = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut named: Vec<_> =
        found.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path()))).collect();
    named.sort();
    named
}

/// Writes an executable file at `path` below `root`, without following symbolic links.
pub(crate) fn write_below(root: &Path, path: &str, content: &[u8]) -> Result<PathBuf, Error> {
    let write = || {
        let path = clear_path(root, path)?;
        fs::write(&path, content)?;
        fs::set_permissions(&path, Permissions::from_mode(0o755))?;
        Ok(path)
    };
    write().map_err(Error::io("write", path))
}

/// Prepares `path` for a new entry: creates its parent directories, and deletes any file or link along the path.
pub(crate) fn clear_path(root: &Path, path: &str) -> io::Result<PathBuf> {
    let mut destination = root.to_owned();
    if !destination.symlink_metadata()?.is_dir() {
        return Err(io::Error::other("its directory has been replaced by a link"));
    }
    for part in Path::new(path).components().filter(|part| *part != Component::CurDir) {
        let Component::Normal(name) = part else {
            return Err(io::Error::other("it leads out of the source"));
        };
        fs::create_dir_all(&destination)?;
        destination.push(name);
        if destination.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
            fs::remove_file(&destination)?;
        }
    }
    Ok(destination)
}
