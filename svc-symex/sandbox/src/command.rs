//! The builder that describes a sandboxed run.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::fd::{OwnedFd, RawFd};
use std::path::{Path, PathBuf};

use crate::{Backend, Limits};

/// A program to run in the sandbox. Paths are the same inside and outside.
#[derive(Debug)]
pub struct Command {
    pub(crate) program: PathBuf,
    pub(crate) arg0: Option<OsString>,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: BTreeMap<OsString, OsString>,
    pub(crate) scratch: PathBuf,
    pub(crate) current_dir: Option<PathBuf>,
    pub(crate) read_only: Vec<PathBuf>,
    pub(crate) hidden: Option<PathBuf>,
    pub(crate) writable: Vec<PathBuf>,
    pub(crate) fds: BTreeMap<RawFd, OwnedFd>,
    pub(crate) limits: Limits,
    pub(crate) backend: Option<Backend>,
    pub(crate) merge_output: bool,
    pub(crate) fork_server: bool,
}

impl Command {
    /// `scratch` is an existing directory in which the program can write. It is also the
    /// working directory, `HOME` and `TMPDIR`. When root is the caller, it is given to the sandbox's user.
    ///
    /// A `program` with a slash in it is made visible; a bare name is looked up in the sandbox's `PATH`.
    pub fn new(program: impl Into<PathBuf>, scratch: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            arg0: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            scratch: scratch.into(),
            current_dir: None,
            read_only: Vec::new(),
            hidden: None,
            writable: Vec::new(),
            fds: BTreeMap::new(),
            limits: Limits::default(),
            backend: None,
            merge_output: false,
            fork_server: false,
        }
    }

    /// Sets the name that the program sees as its own.
    pub fn arg0(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.arg0 = Some(name.as_ref().to_owned());
        self
    }

    pub fn arg(&mut self, arg: impl AsRef<OsStr>) -> &mut Self {
        self.args.push(arg.as_ref().to_owned());
        self
    }

    pub fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Adds to an environment that holds only `PATH`, `HOME`, `TMPDIR` and `LC_ALL`.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.env.insert(name.as_ref().to_owned(), value.as_ref().to_owned());
        self
    }

    pub fn current_dir(&mut self, directory: impl Into<PathBuf>) -> &mut Self {
        self.current_dir = Some(directory.into());
        self
    }

    /// Lets the program read and execute a file, or all that is in a directory.
    pub fn read_only(&mut self, path: impl Into<PathBuf>) -> &mut Self {
        self.read_only.push(path.into());
        self
    }

    /// Hides a directory within the system directories, except for the paths in it that are passed to
    /// [`read_only`](Self::read_only). `directory` must be a canonical path.
    pub fn hide(&mut self, directory: impl Into<PathBuf>) -> &mut Self {
        self.hidden = Some(directory.into());
        self
    }

    /// Lets the program also write to an existing directory that outlives the run, such as a compiler's cache. The
    /// directory's growth counts towards the disk limit.
    pub fn writable(&mut self, directory: impl Into<PathBuf>) -> &mut Self {
        self.writable.push(directory.into());
        self
    }

    /// Like [`read_only`](Self::read_only), and also lets the loader find shared libraries in that directory and in its
    /// `lib` and `lib64`. For a file, its parent directory is searched, but only that file is visible.
    pub fn libraries(&mut self, path: &Path) -> &mut Self {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let directories = match path.parent() {
            Some(parent) if path.is_file() => vec![parent.to_owned()],
            _ => vec![path.clone(), path.join("lib"), path.join("lib64")],
        };
        // `LD_LIBRARY_PATH` cannot escape its separators, so such a path would be read as two directories.
        let is_usable =
            |directory: &&PathBuf| directory.is_dir() && !directory.to_string_lossy().contains([':', ';']);
        for directory in directories.iter().filter(is_usable) {
            let search_path = self.env.entry("LD_LIBRARY_PATH".into()).or_default();
            search_path.push(if search_path.is_empty() { "" } else { ":" });
            search_path.push(directory);
        }
        self.read_only(path)
    }

    /// Gives the program `fd` as descriptor `number`. The standard streams are `/dev/null` unless passed.
    /// The caller's copy is closed when this command is dropped.
    pub fn pass_fd(&mut self, fd: impl Into<OwnedFd>, number: RawFd) -> &mut Self {
        self.fds.insert(number, fd.into());
        self
    }

    pub fn limits(&mut self, limits: Limits) -> &mut Self {
        self.limits = limits;
        self
    }

    /// Uses this back end instead of the one that [`Backend::detect`] finds.
    pub fn backend(&mut self, backend: Backend) -> &mut Self {
        self.backend = Some(backend);
        self
    }

    /// Captures standard error together with standard output, in the order of writing.
    pub fn merge_output(&mut self) -> &mut Self {
        self.merge_output = true;
        self
    }

    /// Keeps the program itself alive when its descendants exceed the limit on memory, processes or disk space.
    /// [`Child::take_breach`](crate::Child::take_breach) reports when that has happened.
    pub fn fork_server(&mut self) -> &mut Self {
        self.fork_server = true;
        self
    }
}
