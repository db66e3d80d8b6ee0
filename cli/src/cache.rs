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

/// The user's directory of that name, made if need be. Without one, nothing is kept after this call.
pub(crate) fn directory(name: &str) -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let of_user = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let directory = variable("INQUEST_CACHE").or_else(|| Some(of_user()?.join("inquest")))?.join(name);
    prepare(&directory)
        .inspect_err(|cause| note(format!("nothing is kept in {}: {cause}", directory.display())))
        .ok()?;
    Some(directory)
}

/// What the directory holds decides verdicts, so nobody else may be able to put a file there.
fn prepare(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let (found, own) = (directory.metadata()?, tempfile::tempfile_in(directory)?.metadata()?);
    if found.uid() != own.uid() || found.mode() & WRITABLE_BY_OTHERS != 0 {
        return Err(io::Error::other("another user can write to it"));
    }
    Ok(())
}
