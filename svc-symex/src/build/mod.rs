//! Builds a source snapshot in the sandbox, as its manifest says, with the instrumenting compiler.

mod cache;
mod check;
mod stamp;
mod toolchain;
mod unpack;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use inquest_proto::v1::{Manifest, Sanitizer};
use inquest_sandbox::{Command, Limits, Output, empty_folder};
use inquest_symex_runner::{LoadError, Program, behind_libtool_script};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::Failure;
use cache::Cache;
pub use check::check;
use toolchain::Toolchain;

/// The name of the folder that a snapshot is built in, by which its files are known in a binary.
const SOURCE_FOLDER: &str = "inquest-source";

const LIMITS: Limits = Limits {
    wall_time: Some(Duration::from_secs(20 * 60)),
    cpu_time: None,
    memory_bytes: 8 << 30,
    processes: 1024,
    file_bytes: 2 << 30,
    disk_bytes: 8 << 30,
    output_bytes: 8 << 10,
};

/// A path of a binary that [`Builder`] made, relative to the repository. Nothing for a file outside it.
pub fn in_repository(path: &str) -> Option<&str> {
    path.split_once(&format!("/{SOURCE_FOLDER}/")).map(|(_, relative)| relative)
}

#[derive(Clone)]
pub struct Builder {
    cache: Cache,
    wrapper: Option<PathBuf>,
    read_only: Vec<PathBuf>,
}

impl Builder {
    /// Keeps the executables of recent builds in `cache_folder`, which must exist. `wrapper` is as in
    /// [`Config`](crate::Config).
    pub fn new(cache_folder: impl Into<PathBuf>, wrapper: Option<PathBuf>) -> Self {
        Self { cache: Cache(cache_folder.into()), wrapper, read_only: Vec::new() }
    }

    /// Lets builds, and the programs that they make, read these folders too.
    #[must_use]
    pub fn reading(self, read_only: Vec<PathBuf>) -> Self {
        Self { read_only, ..self }
    }

    /// Builds a `.tar.gz` without optimisation, so that every line has code of its own.
    pub fn build(
        &self,
        snapshot: &[u8],
        manifest: &Manifest,
        sanitizer: Sanitizer,
        cancel: &AtomicBool,
    ) -> Result<Executable, Failure> {
        let toolchain = Toolchain::find(self.wrapper.as_deref())?;
        let key = self.key(snapshot, manifest, sanitizer, &toolchain);
        let executable = self.reserve(manifest)?;
        if key.as_ref().is_some_and(|key| self.cache.fetch(key, executable.path())) {
            return executable.made_runnable();
        }

        let scratch = Scratch(private_folder("inquest-build-")?);
        let source = scratch.0.path().join(SOURCE_FOLDER);
        let missing_submodules = unpack::unpack(snapshot, &source)?;
        let source = source.canonicalize().map_err(Failure::io("find", &source))?;
        let mut command = Command::new("sh", scratch.0.path());
        command.args(["-c", &manifest.build]).current_dir(&source).limits(LIMITS).merge_output();
        toolchain.provide(&mut command, scratch.0.path(), sanitizer)?;
        for folder in &self.read_only {
            command.read_only(folder);
        }
        let output = command.run_cancellable(b"", cancel)?;
        if !output.exit.success() {
            return Err(Failure::Build { exit: output.exit, log: log_of(&output), missing_submodules });
        }

        let unusable =
            |problem| Failure::NoBinary { binary: manifest.binary.clone(), problem, log: log_of(&output) };
        let binary = find_binary(&source, &manifest.binary).map_err(unusable)?;
        fs::copy(&binary, executable.path()).map_err(Failure::io("copy", &binary))?;
        let executable = executable.made_runnable()?;
        Program::load(executable.path()).map_err(|error| match error {
            LoadError::NotInstrumented(_) => {
                unusable("is not instrumented; the build must use $CC or $CXX".into())
            }
            other => {
                let cause =
                    other.to_string().replace(&*executable.path().to_string_lossy(), &manifest.binary);
                unusable(format!("cannot be used: {cause}"))
            }
        })?;
        if let Some(Err(error)) = key.map(|key| self.cache.store(&key, executable.path())) {
            tracing::warn!(%error, "a build is not cached");
        }
        Ok(executable)
    }

    pub(crate) fn readable(&self) -> &[PathBuf] {
        &self.read_only
    }

    /// Takes an executable that was built elsewhere.
    pub(crate) fn adopt(&self, content: &[u8], manifest: &Manifest) -> Result<Executable, Failure> {
        let executable = self.reserve(manifest)?;
        fs::write(executable.path(), content).map_err(Failure::io("write", executable.path()))?;
        executable.made_runnable()
    }

    /// Names all that goes into a build. There is none if a change of that could go unnoticed.
    fn key(
        &self,
        snapshot: &[u8],
        manifest: &Manifest,
        sanitizer: Sanitizer,
        toolchain: &Toolchain,
    ) -> Option<String> {
        let mut digest = Sha256::new().chain_update(Sha256::digest(snapshot));
        digest.update(format!("{:?}", (&manifest.build, &manifest.binary, sanitizer)));
        stamp::add_files(&mut digest, toolchain.files());
        stamp::add_installed_libraries(&mut digest);
        stamp::add_trees(&mut digest, &self.read_only)?;
        Some(hex::encode(digest.finalize()))
    }

    /// The file keeps its name, since some programs act on it.
    fn reserve(&self, manifest: &Manifest) -> Result<Executable, Failure> {
        let folder = private_folder("inquest-binary-")?;
        let path = folder.path().join(Path::new(&manifest.binary).file_name().unwrap_or("program".as_ref()));
        Ok(Executable { _folder: folder, path, readable: self.read_only.clone() })
    }
}

/// The build chose what is at this path, and may have linked it to a file that it could not read itself.
fn find_binary(source: &Path, binary: &str) -> Result<PathBuf, String> {
    let path = behind_libtool_script(&source.join(binary));
    let path = path.canonicalize().map_err(|_| "is missing; check `binary` in the manifest")?;
    if path.starts_with(source) && path.is_file() {
        Ok(path)
    } else {
        Err("is no file inside the source".to_owned())
    }
}

/// The end of the output in whole lines, without the name of the temporary folder.
fn log_of(output: &Output) -> String {
    let text = String::from_utf8_lossy(&output.stdout);
    let text = text.split_once('\n').filter(|_| output.truncated).map_or(&*text, |(_, whole)| whole);
    let lines = text.lines().map(|line| match line.starts_with('/') {
        true => in_repository(line).unwrap_or(line),
        false => line,
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// An instrumented executable in a folder of its own, which is removed when this is dropped.
pub struct Executable {
    _folder: TempDir,
    path: PathBuf,
    readable: Vec<PathBuf>,
}

impl Executable {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What its runs may read besides the system's folders.
    pub fn readable(&self) -> &[PathBuf] {
        &self.readable
    }

    fn made_runnable(self) -> Result<Self, Failure> {
        fs::set_permissions(&self.path, Permissions::from_mode(0o755))
            .map_err(Failure::io("prepare", &self.path))?;
        Ok(self)
    }
}

/// A folder that is removed whatever modes the build left in it.
struct Scratch(TempDir);

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(error) = empty_folder(self.0.path()) {
            tracing::warn!(%error, folder = %self.0.path().display(), "a build's folder stays");
        }
    }
}

/// Not in the data folder, whose path may hold characters that build scripts cannot bear.
fn private_folder(prefix: &str) -> Result<TempDir, Failure> {
    let folder = tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(0o700)).tempdir();
    folder.map_err(Failure::io("make a folder in", std::env::temp_dir()))
}

/// The clang behind `inquest-cc`.
pub fn find_compiler() -> Result<PathBuf, Failure> {
    Toolchain::find(None).map(Toolchain::clang)
}
