//! Prepares, measures and empties the scratch directory. The program may have left any modes and links in it.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::ops::ControlFlow;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use crate::identity::Identity;

/// Every entry counts as at least this size, so that the disk limit also limits the number of entries.
const MIN_ENTRY_BYTES: u64 = 4096;

/// Removes all that is in `directory`, without following links. Nothing may be running in it.
pub fn empty_directory(directory: impl AsRef<Path>) -> io::Result<()> {
    let directory = directory.as_ref();
    remove_entries(directory).or_else(|_| {
        let directory = directory.canonicalize()?;
        unlock(&directory, &directory)?;
        walk(&directory, |path, metadata| {
            if metadata.is_dir() {
                // If a directory cannot be unlocked, its removal reports the error.
                let _ = unlock(path, &directory);
            }
            ControlFlow::Continue(())
        })?;
        remove_entries(&directory)
    })
}

fn remove_entries(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            fs::remove_dir_all(entry.path())
        } else {
            fs::remove_file(entry.path())
        }?;
    }
    Ok(())
}

/// Checks the directory, makes the sandbox's user its owner, and returns its real path.
pub(crate) fn prepare(directory: &Path, identity: Identity) -> io::Result<PathBuf> {
    let directory = directory.canonicalize()?;
    let metadata = directory.metadata()?;
    let is_public = metadata.mode() & libc::S_ISVTX != 0 && metadata.uid() == 0;
    if !metadata.is_dir() || is_public || directory.parent().is_none() {
        return Err(io::Error::other("scratch space must be a directory of its own"));
    }
    if let Identity::Other(id) = identity {
        lchown(&directory, Some(id), Some(id))?;
        walk(&directory, |path, metadata| {
            // Skip hard links, which may also exist outside. Ownership matters only for `chmod`, so errors are ignored.
            if metadata.is_dir() || metadata.nlink() == 1 {
                let _ = lchown(path, Some(id), Some(id));
            }
            ControlFlow::Continue(())
        })?;
    }
    Ok(directory)
}

/// The disk space that `directory` uses. Counting stops once it exceeds `enough`.
pub(crate) fn size(directory: &Path, enough: u64) -> u64 {
    let mut total = 0;
    let walked = walk(directory, |_, metadata| {
        total += space_taken(metadata);
        if total > enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    // A tree too deep to walk could hide any amount.
    let too_deep = walked.is_err_and(|error| error.raw_os_error() == Some(libc::ENAMETOOLONG));
    if too_deep { u64::MAX } else { total }
}

pub(crate) fn space_taken(metadata: &Metadata) -> u64 {
    (metadata.blocks() * 512).max(MIN_ENTRY_BYTES)
}

/// Visits everything under the real path `root`, each directory before its contents. Entries may vanish meanwhile.
fn walk(root: &Path, mut visit: impl FnMut(&Path, &Metadata) -> ControlFlow<()>) -> io::Result<()> {
    let mut directories = vec![root.to_owned()];
    while let Some(directory) = directories.pop() {
        let listed = fs::read_dir(directory.join(".")).or_else(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => {
                unlock(&directory, root).and_then(|()| fs::read_dir(&directory))
            }
            _ => Err(error),
        });
        let entries = match listed {
            Ok(entries) => entries,
            Err(error) if error.raw_os_error() == Some(libc::ENAMETOOLONG) => return Err(error),
            Err(_) => continue,
        };
        for entry in entries.flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            if visit(&entry.path(), &metadata).is_break() {
                return Ok(());
            }
            if metadata.is_dir() {
                directories.push(entry.path());
            }
        }
    }
    Ok(())
}

fn unlock(directory: &Path, root: &Path) -> io::Result<()> {
    let pinned = Pinned::open(directory, libc::O_DIRECTORY | libc::O_NOFOLLOW, &[root])?;
    fs::set_permissions(pinned.path(), Permissions::from_mode(0o700))
}

/// A file that is known to be in a writable directory, whatever happens to the path that led to it.
pub(crate) struct Pinned(File);

impl Pinned {
    pub(crate) fn open(path: &Path, flags: i32, roots: &[impl AsRef<Path>]) -> io::Result<Self> {
        let pinned = Self(File::options().read(true).custom_flags(libc::O_PATH | flags).open(path)?);
        let real = fs::read_link(pinned.path())?;
        let is_inside = roots.iter().any(|root| real.starts_with(root));
        if is_inside { Ok(pinned) } else { Err(io::Error::from_raw_os_error(libc::EPERM)) }
    }

    pub(crate) fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}
