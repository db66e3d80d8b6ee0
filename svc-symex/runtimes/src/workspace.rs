//! One commit's files, and the environment in which they build and run.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use std::{env, io};

use inquest_sandbox::{Command, Limits, Output, empty_directory};

use crate::cache::Slot;
use crate::source::{SOURCE_DIRECTORY, clear_path, write_below};
use crate::system_paths::{SYSTEM_PATH, is_on_system_path, is_system, prefix_of};
use crate::{CompilerCache, Error, Host, Image, Source, advice, in_repository, unpack};

/// The resource limits of a build, and the default limits of a test.
pub const LIMITS: Limits = Limits {
    wall_time: Some(Duration::from_secs(20 * 60)),
    cpu_time: None,
    memory_bytes: 8 << 30,
    processes: 1024,
    file_bytes: 2 << 30,
    disk_bytes: 8 << 30,
    output_bytes: 1 << 20,
};
const MAX_LOG_BYTES: usize = 8 << 10;
/// The parts of an installation that its programs need. Its `etc` and top-level files may contain credentials.
const INSTALLATION_PARTS: [&str; 11] =
    ["bin", "boot", "include", "jmods", "jre", "lib", "lib64", "libexec", "pyvenv.cfg", "release", "share"];
/// The subdirectory of the scratch directory that comes first on `PATH`.
const TOOLS: &str = "tools";

/// A commit unpacked in a temporary directory, with its build environment. Dropping it deletes the directory.
pub struct Workspace {
    pub source: Source,
    pub(crate) host: Host,
    /// The first build step that failed without making the commit untestable.
    pub(crate) tolerated: Option<Error>,
    variables: BTreeMap<String, OsString>,
    /// The directories on `PATH` between `TOOLS` and the system's directories.
    programs: Vec<PathBuf>,
    readable: BTreeSet<PathBuf>,
    writable: BTreeSet<PathBuf>,
    missing_submodules: Vec<String>,
    // Fields drop in order: the directory must be deleted before its slot is released.
    scratch: Scratch,
    slot: Option<Slot>,
}

impl Workspace {
    /// Creates a workspace from a `.tar.gz` snapshot.
    pub fn new(snapshot: &[u8], host: &Host, cache: Option<&CompilerCache>) -> Result<Self, Error> {
        let slot = cache.map(CompilerCache::take_slot).transpose();
        let slot =
            slot.inspect_err(|error| tracing::warn!(%error, "a build has no compiler cache")).ok().flatten();
        let scratch =
            Scratch::new(slot.as_ref()).map_err(Error::io("create a directory in", env::temp_dir()))?;
        let root = scratch.0.join(SOURCE_DIRECTORY);
        let missing_submodules = unpack::unpack(snapshot, &root)?;
        Ok(Self {
            variables: host.image_variables(&root),
            source: Source::scan(root),
            host: host.clone(),
            tolerated: None,
            programs: Vec::new(),
            readable: host.readable().into_iter().collect(),
            writable: BTreeSet::new(),
            missing_submodules,
            scratch,
            slot,
        })
    }

    pub fn scratch(&self) -> &Path {
        &self.scratch.0
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.variables.insert(name.to_owned(), value.as_ref().to_owned());
    }

    /// Appends paths to a variable such as `CLASSPATH`. Paths that contain a colon are skipped.
    pub(crate) fn extend(&mut self, name: &str, paths: impl IntoIterator<Item = impl AsRef<Path>>) {
        for path in paths.into_iter().filter(|path| !path.as_ref().to_string_lossy().contains(':')) {
            let list = self.variables.entry(name.to_owned()).or_default();
            list.push(if list.is_empty() { "" } else { ":" });
            list.push(path.as_ref());
        }
    }

    /// Sets a manifest's variables. Its search paths are prepended to the existing values instead of replacing them.
    pub fn set_all(&mut self, variables: &BTreeMap<String, String>) {
        for (name, value) in variables {
            if name == "PATH" {
                self.programs.splice(0..0, env::split_paths(value));
            } else if let Some(found) = self.variables.insert(name.clone(), value.into())
                && name.ends_with("PATH")
            {
                self.set(name, [value.as_ref(), found.as_os_str()].join(":".as_ref()));
            }
        }
    }

    /// Copies these variables from the developer's shell, where they are set.
    pub(crate) fn inherit(&mut self, names: &[&str]) {
        for name in names {
            if let Some(value) = self.host.variable(name).map(str::to_owned) {
                self.set(name, value);
            }
        }
    }

    /// Appends directories from the shell to a search path. A directory in the clone is mapped to the commit, so that
    /// commands never find files built from the clone.
    pub(crate) fn inherit_search_path(&mut self, name: &str, directories: impl IntoIterator<Item = PathBuf>) {
        for directory in directories {
            let own = self.host.in_clone(&directory).map(|inside| self.source.root().join(inside));
            let usable = own.or_else(|| self.allow_read(&directory).then_some(directory));
            self.extend(name, usable);
        }
    }

    /// Allows commands to read a path. Returns false if the path is missing or contains the developer's private files.
    pub fn allow_read(&mut self, path: impl AsRef<Path>) -> bool {
        let path = path.as_ref();
        let is_allowed = self.host.is_safe_to_expose(path);
        let is_open = |path: &Path| is_system(path) && self.host.in_clone(path).is_none();
        if is_allowed && !path.canonicalize().is_ok_and(|real| is_open(&real) && is_open(path)) {
            self.readable.insert(path.to_owned());
        }
        is_allowed
    }

    /// Allows commands to read the programs and libraries installed at `prefix`.
    pub(crate) fn allow_installation(&mut self, prefix: &Path) -> bool {
        let is_allowed = self.host.is_safe_to_expose(prefix);
        for part in INSTALLATION_PARTS.iter().filter(|_| is_allowed) {
            self.allow_read(prefix.join(part));
        }
        is_allowed
    }

    pub(crate) fn add_to_path(&mut self, directory: PathBuf) {
        if !self.programs.contains(&directory) {
            self.programs.push(directory);
        }
    }

    /// Allows commands to read a host program and its installation. Returns the path at which they can run it.
    pub(crate) fn allow_program(&mut self, program: &Path) -> Option<PathBuf> {
        let real = program.canonicalize().ok()?;
        // A Node script needs the packages next to it.
        let modules = real.ancestors().filter(|above| above.ends_with("node_modules")).last();
        match (modules, prefix_of(&real)) {
            (Some(modules), _) => self.allow_read(modules),
            (None, Some(prefix)) => self.allow_installation(prefix),
            (None, None) => false,
        };
        (self.allow_read(&real) && self.allow_read(program)).then(|| program.to_owned())
    }

    /// Makes the host's program with this name available on `PATH`, unless the workspace already has one.
    pub(crate) fn expose_program(&mut self, name: &str) -> Result<(), Error> {
        let Some(found) = self.host.find(name) else { return Ok(()) };
        let is_provided = self.programs.iter().chain([&self.tool_path("")]).any(|it| it.join(name).exists());
        // A version manager's shim cannot work without the manager's own files.
        if is_provided || found.parent().is_some_and(|directory| directory.ends_with("shims")) {
            return Ok(());
        }
        match self.allow_program(&found) {
            Some(program) if !program.parent().is_some_and(is_on_system_path) => {
                self.link_tool(name, &program)
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn tool_path(&self, name: &str) -> PathBuf {
        self.scratch().join(TOOLS).join(name)
    }

    pub fn link_tool(&self, name: &str, program: &Path) -> Result<(), Error> {
        self.link(&format!("{TOOLS}/{name}"), program)
    }

    /// Writes a shell script to the first directory on `PATH`.
    pub(crate) fn write_tool(&self, name: &str, script: &str) -> Result<PathBuf, Error> {
        self.write(&format!("{TOOLS}/{name}"), &format!("#!/bin/sh\n{script}\n"))
    }

    /// Writes a file at a path relative to the scratch directory.
    pub(crate) fn write(&self, path: &str, text: &str) -> Result<PathBuf, Error> {
        write_below(self.scratch(), path, text.as_bytes())
    }

    /// Creates a symbolic link at a path relative to the scratch directory.
    pub(crate) fn link(&self, path: &str, target: &Path) -> Result<(), Error> {
        clear_path(self.scratch(), path)
            .and_then(|destination| symlink(target, destination))
            .map_err(Error::io("link", path))
    }

    /// Returns a writable directory that persists between commits. Other workspaces may use it concurrently.
    pub fn cache(&mut self, name: &str) -> Result<PathBuf, Error> {
        let directory = self.private_cache(name)?;
        if self.slot.is_some() {
            self.writable.insert(directory.clone());
        }
        Ok(directory)
    }

    /// Like [`cache`](Self::cache), but no other workspace uses the directory while this one exists.
    pub(crate) fn exclusive_cache(&mut self, name: &str) -> Result<PathBuf, Error> {
        self.cache(&format!("{name}-{}", self.slot.as_ref().map_or(0, |slot| slot.number)))
    }

    /// Returns a persistent directory that commands cannot see.
    pub(crate) fn private_cache(&self, name: &str) -> Result<PathBuf, Error> {
        let directory = match &self.slot {
            Some(slot) => Ok(slot.directory.join(name)),
            None => clear_path(self.scratch(), &format!("cache/{name}")),
        };
        directory
            .and_then(|it| fs::create_dir_all(&it).map(|()| it))
            .map_err(Error::io("create the cache", name))
    }

    /// Creates a sandboxed shell command that runs in a directory of the source tree.
    pub(crate) fn command(&self, directory: &str, script: &str) -> Command {
        let mut command = Command::new("/bin/sh", self.scratch());
        command.args(["-c", script]).current_dir(self.source.root().join(directory));
        command.limits(LIMITS).merge_output();
        let path = [self.scratch().join(TOOLS)].into_iter().chain(self.programs.iter().cloned());
        let path = path.filter(|directory| !directory.to_string_lossy().contains(':'));
        let path = env::join_paths(path.chain(env::split_paths(SYSTEM_PATH)));
        command.env("PATH", path.unwrap_or(SYSTEM_PATH.into()));
        for (name, value) in &self.variables {
            command.env(name, value);
        }
        for path in &self.readable {
            command.read_only(path);
        }
        if let Some(directory) = self.host.image().and_then(Image::hidden_directory) {
            command.hide(directory);
        }
        for directory in &self.writable {
            command.writable(directory);
        }
        command
    }

    /// Runs a build step and returns its output, whatever its exit status.
    pub fn try_run(&self, directory: &str, script: &str, cancel: &AtomicBool) -> Result<Output, Error> {
        self.require_directory(directory)?;
        Ok(self.command(directory, script).run_cancellable(b"", cancel)?)
    }

    /// Runs a build step. A non-zero exit status is an error.
    pub fn run(&self, directory: &str, script: &str, cancel: &AtomicBool) -> Result<Output, Error> {
        let output = self.try_run(directory, script, cancel)?;
        if output.exit.success() { Ok(output) } else { Err(self.failure(&output)) }
    }

    pub(crate) fn require_directory(&self, directory: &str) -> Result<(), Error> {
        if self.source.resolve(directory).is_some_and(|path| path.is_dir()) {
            return Ok(());
        }
        let problem = format!("the commit has no directory {directory:?} to work in");
        Err(Error::Unusable { problem, log: String::new() })
    }

    pub(crate) fn failure(&self, output: &Output) -> Error {
        let advice = advice::for_submodules(&self.missing_submodules).or_else(|| self.advice(&output.stdout));
        Error::Build { exit: output.exit, log: log_of(output), advice }
    }

    /// Advice for the user: what a command's output shows to be missing, and how to supply it on this host.
    pub(crate) fn advice(&self, output: &[u8]) -> Option<String> {
        let advice = advice::for_output(&String::from_utf8_lossy(output))?;
        let (missing, _) = advice.split_once("; ").unwrap_or((&advice, ""));
        Some(match &self.tolerated {
            Some(error @ Error::Download { .. }) => format!("{missing}; {error}"),
            _ if self.host.image().is_some() => {
                format!("{missing}; add it to the image, or name a build image that has it")
            }
            _ if self.host.is_shell() => advice,
            _ => {
                format!("{missing}; the server's operator can supply it with --read-only or --download-hosts")
            }
        })
    }

    /// Records the failure of a step that the test may not need, instead of stopping. Returns whether the step
    /// succeeded.
    pub(crate) fn tolerate<T>(&mut self, step: Result<T, Error>) -> Result<bool, Error> {
        match step {
            Ok(_) => Ok(true),
            Err(error) if error.is_caused_by_commit() => {
                self.tolerated.get_or_insert(error);
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }
}

/// Returns the last whole lines of a command's output, with the temporary directory removed from leading paths.
pub fn log_of(output: &Output) -> String {
    let start = output.stdout.len().saturating_sub(MAX_LOG_BYTES);
    let text = String::from_utf8_lossy(&output.stdout[start..]);
    let is_cut = output.truncated || start > 0;
    let text = text.split_once('\n').filter(|_| is_cut).map_or(&*text, |(_, whole)| whole);
    let lines = text.lines().filter(|line| !line.starts_with("Picked up JAVA_TOOL_OPTIONS"));
    let lines = lines.map(|line| in_repository(line).filter(|_| line.starts_with('/')).unwrap_or(line));
    lines.collect::<Vec<_>>().join("\n")
}

/// Quotes a text as one shell word. NUL characters are dropped, since no path or argument can contain them.
pub fn quote(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy().replace('\0', "");
    shlex::try_quote(&word).unwrap_or_default().into_owned()
}

/// A temporary directory that is deleted on drop, whatever permissions a build left in it. It is outside the cache
/// directory, whose path may contain characters that break build scripts.
struct Scratch(PathBuf);

impl Scratch {
    fn new(slot: Option<&Slot>) -> io::Result<Self> {
        let temporary = env::temp_dir().canonicalize()?;
        if let Some(path) = slot.map(|slot| temporary.join(&slot.name)) {
            // A killed process may have left the directory behind. If another user owns the name, creating it fails.
            let _ = fs::remove_dir_all(&path);
            if DirBuilder::new().mode(0o700).create(&path).is_ok() {
                return Ok(Self(path));
            }
        }
        let mut builder = tempfile::Builder::new();
        builder.prefix("inquest-build-").permissions(Permissions::from_mode(0o700));
        Ok(Self(builder.tempdir_in(temporary)?.keep()))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(error) = empty_directory(&self.0).and_then(|()| fs::remove_dir(&self.0)) {
            tracing::warn!(%error, directory = %self.0.display(), "cannot delete a build's directory");
        }
    }
}
