//! The user's cache, in which commands without a server store builds, mirrors and the commit index between runs.

use std::{
    env,
    fs::DirBuilder,
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use etcetera::{BaseStrategy, base_strategy::Xdg};
use inquest_client::Progress;
use inquest_server::SandboxAccess;
use inquest_symex::Builder;

const WRITABLE_BY_OTHERS: u32 = 0o022;

/// Returns the cache directory with this name, and creates it if necessary. `None` means that nothing can be cached.
pub(crate) fn directory(name: &str, progress: &dyn Progress) -> Option<PathBuf> {
    let configured = env::var_os("INQUEST_CACHE").filter(|value| !value.is_empty()).map(PathBuf::from);
    let directory = configured.or_else(|| Some(Xdg::new().ok()?.cache_dir().join("inquest")))?.join(name);
    prepare(&directory)
        .inspect_err(|cause| progress.note(&format!("nothing is kept in {}: {cause}", directory.display())))
        .ok()?;
    Some(directory)
}

/// Returns a builder for commits of the developer's `clone`, which stores its builds in the cache.
pub fn builder(access: &SandboxAccess, clone: &Path, progress: &dyn Progress) -> anyhow::Result<Builder> {
    let builder = directory("builds", progress).map(|cache| Builder::new(cache, None));
    Ok(builder.unwrap_or_default().on(access.host(Some(clone))?))
}

/// Creates the directory, and checks that no other user can write to it, because cached builds decide verdicts.
fn prepare(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let (found, own) = (directory.metadata()?, tempfile::tempfile_in(directory)?.metadata()?);
    if found.uid() != own.uid() || found.mode() & WRITABLE_BY_OTHERS != 0 {
        return Err(io::Error::other("another user can write to it"));
    }
    Ok(())
}
