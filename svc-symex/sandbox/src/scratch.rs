//! The scratch folder, seen from outside. The program may have left any modes and links in it.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::ops::ControlFlow;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use crate::identity::Identity;

/// Every entry counts for at least this much, so that the cap on disk space also bounds their number.
const MIN_ENTRY_BYTES: u64 = 4096;

/// Removes all that is in `folder`, without following links. Nothing may be running in it.
pub fn empty_folder(folder: impl AsRef<Path>) -> io::Result<()> {
    let folder = folder.as_ref();
    remove_entries(folder).or_else(|_| {
        let folder = folder.canonicalize()?;
        unlock(&folder, &folder)?;
        walk(&folder, |path, metadata| {
            if metadata.is_dir() {
                // What cannot be unlocked is reported when it cannot be removed.
                let _ = unlock(path, &folder);
            }
            ControlFlow::Continue(())
        })?;
        remove_entries(&folder)
    })
}

fn remove_entries(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            fs::remove_dir_all(entry.path())
        } else {
            fs::remove_file(entry.path())
        }?;
    }
    Ok(())
}

/// Checks the folder, gives it to the sandbox's user, and returns its real path.
pub(crate) fn prepare(folder: &Path, identity: Identity) -> io::Result<PathBuf> {
    let folder = folder.canonicalize()?;
    let metadata = folder.metadata()?;
    let is_public = metadata.mode() & libc::S_ISVTX != 0 && metadata.uid() == 0;
    if !metadata.is_dir() || is_public || folder.parent().is_none() {
        return Err(io::Error::other("scratch space must be a folder of its own"));
    }
    if let Identity::Other(id) = identity {
        lchown(&folder, Some(id), Some(id))?;
        walk(&folder, |path, metadata| {
            // A file with a second name also lives outside. Ownership only serves `chmod`, so a failure can pass.
            if metadata.is_dir() || metadata.nlink() == 1 {
                let _ = lchown(path, Some(id), Some(id));
            }
            ControlFlow::Continue(())
        })?;
    }
    Ok(folder)
}

/// The space that `folder` takes, counted only until it passes `enough`.
pub(crate) fn size(folder: &Path, enough: u64) -> u64 {
    let mut total = 0;
    let walked = walk(folder, |_, metadata| {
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

/// Visits everything under the real path `root`, each folder before its contents. Entries may vanish meanwhile.
fn walk(root: &Path, mut visit: impl FnMut(&Path, &Metadata) -> ControlFlow<()>) -> io::Result<()> {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        let listed = fs::read_dir(folder.join(".")).or_else(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => unlock(&folder, root).and_then(|()| fs::read_dir(&folder)),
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
                folders.push(entry.path());
            }
        }
    }
    Ok(())
}

fn unlock(folder: &Path, root: &Path) -> io::Result<()> {
    let pinned = Pinned::open(folder, libc::O_DIRECTORY | libc::O_NOFOLLOW, &[root])?;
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
