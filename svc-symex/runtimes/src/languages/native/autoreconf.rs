//! Generates a `configure` script, or reuses the script of an earlier commit with the same build files.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::AtomicBool;

use inquest_manifest::{Tree, is_c_source, split};
use inquest_sandbox::Output;
use sha2::{Digest, Sha256};

use crate::source::write_below;
use crate::workspace::quote;
use crate::{Error, Workspace};

const AUTORECONF: &str = "mkdir -p m4 && autoreconf --install --force";
/// The fallback if `autoreconf` fails. The project's own script may do more, but may also need the network.
const OWN_SCRIPTS: &str = "for script in autogen.sh bootstrap bootstrap.sh buildconf; do \
    if [ -f $script ]; then chmod +x $script; NOCONFIGURE=1 exec ./$script; fi; done; exit 1";
const TOOLS: [&str; 4] = ["autoconf", "automake", "autoreconf", "libtoolize"];

/// Generates `configure`. Returns `None` on success, and the output of `autoreconf` on failure.
pub(super) fn run(
    workspace: &mut Workspace,
    directory: &str,
    cancel: &AtomicBool,
) -> Result<Option<Output>, Error> {
    let cache = workspace.private_cache("autoreconf")?;
    let entry = key(workspace, directory).map(|key| cache.join(key));
    if let Some(Ok(archive)) = entry.as_ref().map(fs::read) {
        // Give all files the same time, later than the sources, so that make does not regenerate them.
        let archive = quote(write_below(workspace.scratch(), "autoreconf.tar", &archive)?);
        let script = format!(
            "tar -xf {archive} --no-same-owner && tar -tf {archive} | tr '\\n' '\\0' | xargs -0 touch -r {archive} --"
        );
        if workspace.try_run("", &script, cancel)?.exit.success() {
            return Ok(None);
        }
    }
    let output = workspace.try_run(directory, AUTORECONF, cancel)?;
    if !output.exit.success() {
        return Ok((!workspace.try_run(directory, OWN_SCRIPTS, cancel)?.exit.success()).then_some(output));
    }
    if let Some(Err(error)) = entry.map(|entry| store(workspace, &entry)) {
        tracing::warn!(%error, "the result of autoreconf is not cached");
    }
    Ok(None)
}

/// Computes the cache key from all file names, and from all contents except C sources that no macro includes. Returns
/// `None` if the macros run commands, since commands can read anything.
fn key(workspace: &Workspace, directory: &str) -> Option<String> {
    let source = &workspace.source;
    let is_macros =
        |path: &&String| [".ac", ".m4", "configure.in"].iter().any(|ending| path.ends_with(ending));
    let macros: String =
        source.paths().iter().filter(is_macros).filter_map(|path| source.read(path)).collect();
    if macros.contains("syscmd") {
        return None;
    }
    let includes =
        regex!(r"(?m)include\(.*$").find_iter(&macros).map(|line| line.as_str()).collect::<String>();
    let mut digest = Sha256::new().chain_update(directory);
    for path in source.paths() {
        digest.update(format!("{path:?}"));
        let is_code = is_c_source(path) || path.ends_with(".h") || path.ends_with(".hpp");
        if let Some(file) = source.resolve(path).filter(|it| it.is_file())
            && (!is_code || includes.contains(split(path).1))
        {
            digest.update(Sha256::digest(fs::read(file).ok()?));
        }
    }
    let tools = TOOLS.iter().filter_map(|tool| workspace.host.find(tool));
    for path in tools.chain(["/usr/share/aclocal".into(), "/usr/local/share/aclocal".into()]) {
        let change_time = path.metadata().ok().map(|file| (file.ctime(), file.ctime_nsec()));
        digest.update(format!("{path:?}{change_time:?}"));
    }
    Some(hex::encode(digest.finalize()))
}

/// Archives the files that `autoreconf` created or changed. A changed file is recognised by its modification time.
fn store(workspace: &Workspace, entry: &Path) -> io::Result<()> {
    let source = &workspace.source;
    let modified = |path: &str| source.root().join(path).symlink_metadata().map_or(0, |file| file.mtime());
    let unpacked = source.paths().iter().map(|path| modified(path)).min().unwrap_or_default();
    let changed = source.paths().iter().filter(|path| modified(path) != unpacked).cloned();
    let is_generated = |path: &String| !path.contains("autom4te.cache/") && !path.contains("node_modules/");
    // A changed C source belongs to the test, and the key does not cover it.
    let changed =
        changed.filter(|path| !is_c_source(path) && (!path.ends_with(".h") && !path.ends_with(".hpp")));
    let draft = tempfile::NamedTempFile::new_in(entry.parent().unwrap_or(entry))?;
    let mut archive = tar::Builder::new(draft);
    for path in source.added().filter(is_generated).chain(changed) {
        let file = source.resolve(&path).filter(|file| file.is_file());
        let file = file.ok_or_else(|| io::Error::other(format!("{path:?} is not a file of the source")))?;
        archive.append_file(&path, &mut File::open(file)?)?;
    }
    archive.into_inner()?.persist(entry)?;
    Ok(())
}
