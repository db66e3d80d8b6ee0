//! Where the commands that need no server keep builds, mirrors and the index of commits from one call to the next.

use std::{
    env,
    fs::DirBuilder,
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use crate::output::note;

const WRITABLE_BY_OTHERS: u32 = 0o022;

/// The user's folder of that name, made if need be. Without one, nothing is kept after this call.
pub(crate) fn folder(name: &str) -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let of_user = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let folder = variable("INQUEST_CACHE").or_else(|| Some(of_user()?.join("inquest")))?.join(name);
    prepare(&folder)
        .inspect_err(|cause| note(format!("nothing is kept in {}: {cause}", folder.display())))
        .ok()?;
    Some(folder)
}

/// What the folder holds decides verdicts, so nobody else may be able to put a file there.
fn prepare(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let (found, own) = (folder.metadata()?, tempfile::tempfile_in(folder)?.metadata()?);
    if found.uid() != own.uid() || found.mode() & WRITABLE_BY_OTHERS != 0 {
        return Err(io::Error::other("another user can write to it"));
    }
    Ok(())
}
