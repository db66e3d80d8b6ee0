//! The source of toolchains and packages for a build: the developer's shell, a server's system, or a container image.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::{env, fmt};

use crate::source::{entries, read_text};
use crate::system_paths::{SYSTEM_PATH, is_system, prefix_of};
use crate::{Downloads, Image};

/// Subdirectories of the home directory that contain settings and secrets as well as programs.
const PRIVATE_DIRECTORIES: [&str; 9] =
    [".cache", ".cargo", ".config", ".gem", ".gradle", ".local", ".local/share", ".m2", ".ssh"];

/// The machine on which commits are built. The default is a server with no extra read-only directories.
#[derive(Clone, Debug, Default)]
pub struct Host {
    /// Directories that the user or operator allows builds to read. Their `bin` subdirectories come first on `PATH`.
    pub read_only: Vec<PathBuf>,
    pub downloads: Downloads,
    shell: Option<Arc<Shell>>,
}

struct Shell {
    variables: BTreeMap<OsString, OsString>,
    /// The root of the developer's clone of the repository.
    clone: Option<PathBuf>,
    /// The container image, if this environment belongs to an image and not to a developer.
    image: Option<Image>,
    /// Cached results of `Host::ask`, by command line.
    cached_outputs: Mutex<HashMap<String, Option<String>>>,
}

/// Omits the variables, which may contain secrets.
impl fmt::Debug for Shell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shell").field("clone", &self.clone).finish_non_exhaustive()
    }
}

impl Host {
    /// A host that offers only the system's directories and `read_only`.
    pub fn server(read_only: Vec<PathBuf>) -> Self {
        Self { read_only, ..Self::default() }
    }

    /// A developer's machine. In addition to what a server offers, it offers the toolchains and packages of this
    /// process's environment and of the clone that contains `repository`.
    pub fn shell(read_only: Vec<PathBuf>, repository: &Path) -> Self {
        let repository = repository.canonicalize().unwrap_or_default();
        let clone = repository.ancestors().find(|above| above.join(".git").exists()).map(Path::to_owned);
        let shell = Shell {
            variables: env::vars_os().collect(),
            clone,
            image: None,
            cached_outputs: Mutex::default(),
        };
        Self { shell: Some(Arc::new(shell)), ..Self::server(read_only) }
    }

    /// A host that offers the variables and files of the image in which this process runs.
    pub fn in_image(read_only: Vec<PathBuf>, image: Image) -> Self {
        let is_of_image = |name: &OsString| !name.to_string_lossy().starts_with("INQUEST_");
        let mut variables: BTreeMap<_, _> = env::vars_os().filter(|(name, _)| is_of_image(name)).collect();
        // The pod's user has no home directory, but the home directory of the image's user may contain packages.
        if let ([(_, home)], None) =
            (&entries("/home")[..], env::home_dir().as_deref().and_then(Path::parent))
        {
            variables.insert("HOME".into(), home.into());
        }
        let clone = image.application.as_ref().map(|it| it.directory.clone());
        let shell = Shell { variables, clone, image: Some(image), cached_outputs: Mutex::default() };
        Self { shell: Some(Arc::new(shell)), ..Self::server(read_only) }
    }

    pub(crate) fn image(&self) -> Option<&Image> {
        self.shell.as_ref()?.image.as_ref()
    }

    /// The paths that every build and run may read, besides the system's directories.
    pub fn readable(&self) -> Vec<PathBuf> {
        self.read_only
            .iter()
            .chain(self.image().into_iter().flat_map(|image| &image.readable))
            .cloned()
            .collect()
    }

    /// The image's environment variables, with paths into the application redirected to the commit at `root`. Search
    /// paths and variables that load extra code are omitted, because each language sets those itself.
    pub(crate) fn image_variables(&self, root: &Path) -> BTreeMap<String, OsString> {
        let left_out =
            regex!(r"^(HOME|HOSTNAME|PWD|TMPDIR|LD_PRELOAD|(PYTHON|NODE_|CLASS)?PATH|.*_(OPTS|OPTIONS))$");
        let Some((shell, image)) = self.shell.as_ref().zip(self.image()) else { return BTreeMap::new() };
        let texts = shell.variables.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str()));
        texts
            .filter(|(name, _)| !left_out.is_match(name))
            .map(|(name, value)| (name.to_owned(), crate::image::redirect(image, value, root).into()))
            .collect()
    }

    /// The repository directory that corresponds to the clone's root. An image may contain only part of a repository.
    pub(crate) fn clone_origin(&self) -> &str {
        self.image().and_then(|image| image.application.as_ref()).map_or("", |it| &it.origin)
    }

    pub(crate) fn is_shell(&self) -> bool {
        self.shell.is_some()
    }

    pub fn clone_root(&self) -> Option<&Path> {
        self.shell.as_ref()?.clone.as_deref()
    }

    /// Reads a variable of the developer's shell. A server's own variables are never used.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.shell.as_ref()?.variables.get(&OsString::from(name))?.to_str().filter(|value| !value.is_empty())
    }

    /// The entries of a variable such as `PYTHONPATH` that exist, as canonical paths.
    pub(crate) fn search_list(&self, name: &str) -> Vec<PathBuf> {
        let listed = self.variable(name).into_iter().flat_map(env::split_paths);
        listed.filter_map(|path| path.canonicalize().ok()).collect()
    }

    /// The directory that a variable names, or else `default` in the developer's home directory.
    pub(crate) fn directory(&self, variable: &str, default: &str) -> Option<PathBuf> {
        let path = self.variable(variable).map(PathBuf::from).or_else(|| Some(self.home()?.join(default)))?;
        path.canonicalize().ok()
    }

    pub(crate) fn home(&self) -> Option<PathBuf> {
        Path::new(self.variable("HOME")?).canonicalize().ok()
    }

    /// Converts a path inside the clone to a path in the repository.
    pub(crate) fn in_clone(&self, path: &Path) -> Option<String> {
        Some(inquest_manifest::join(
            self.clone_origin(),
            path.strip_prefix(self.clone_root()?).ok()?.to_str()?,
        ))
    }

    /// Reads a file of the clone. Symbolic links are not followed, because the project controls where they point.
    pub(crate) fn read_in_clone(&self, path: &str) -> Option<String> {
        let path = self.clone_root()?.join(Path::new(path).strip_prefix(self.clone_origin()).ok()?);
        read_text(&path.canonicalize().ok().filter(|real| *real == path)?)
    }

    pub(crate) fn listed_programs(&self) -> impl Iterator<Item = PathBuf> {
        self.read_only.iter().map(|directory| directory.join("bin")).filter(|bin| bin.is_dir())
    }

    /// The directories that are searched for programs. Relative entries are dropped, because they would depend on the
    /// working directory.
    pub(crate) fn path(&self) -> Vec<PathBuf> {
        let of_shell = self.variable("PATH").into_iter().flat_map(env::split_paths);
        let all = self.listed_programs().chain(of_shell).chain(env::split_paths(SYSTEM_PATH));
        all.filter(|directory| directory.is_absolute()).collect()
    }

    /// Finds the program that the shell would run for this name.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        self.path().into_iter().map(|directory| directory.join(name)).find(|path| is_executable(path))
    }

    /// Creates a command that runs one of the host's own programs outside the sandbox.
    pub(crate) fn command(&self, program: &Path) -> process::Command {
        let mut command = process::Command::new(program);
        command.env_clear().env("PATH", env::join_paths(self.path()).unwrap_or(SYSTEM_PATH.into()));
        command
            .envs(self.shell.iter().flat_map(|shell| &shell.variables).filter(|(name, _)| *name != "PATH"));
        // A file in the clone must not make a version manager install anything.
        command.env("RUSTUP_AUTO_INSTALL", "0").env("GOTOOLCHAIN", "local").stdin(Stdio::null());
        command
    }

    /// Runs a toolchain program to query its settings, and returns its output. The program runs in the clone, so that
    /// version managers select the project's version.
    pub(crate) fn ask(&self, program: &Path, args: &[&str]) -> Option<String> {
        let run = || {
            let directory = self.clone_root().unwrap_or(Path::new("/"));
            let output = self.command(program).args(args).current_dir(directory).output().ok()?;
            output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
        };
        // A server caches nothing, because it runs for a long time and should notice newly installed tools.
        let Some(shell) = &self.shell else { return run() };
        let mut cached_outputs = shell.cached_outputs.lock().unwrap_or_else(PoisonError::into_inner);
        cached_outputs.entry(format!("{program:?} {args:?}")).or_insert_with(run).clone()
    }

    /// Whether the sandbox may read all of a directory. It must not contain the home directory, a tool's private
    /// settings, the temporary directory, or the clone with its uncommitted files.
    pub(crate) fn is_safe_to_expose(&self, path: &Path) -> bool {
        let Ok(real) = path.canonicalize() else { return false };
        let home = self.home().or_else(env::home_dir).unwrap_or_default();
        let private = PRIVATE_DIRECTORIES.iter().map(|name| home.join(name));
        let mut guarded = private.chain([env::temp_dir()]).chain(self.clone_root().map(Path::to_owned));
        !guarded.any(|guarded| guarded.canonicalize().unwrap_or(guarded).starts_with(&real))
    }
}

pub(crate) fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Finds the Python installation from which a virtual environment was created, and which has its standard library.
pub fn python_installation(environment: &Path) -> Option<PathBuf> {
    let settings = read_text(&environment.join("pyvenv.cfg"))?;
    let home = regex!(r"(?m)^home\s*=\s*(.*\S)")
        .captures(&settings)
        .map(|found| Path::new(&found[1]).join("python"));
    let interpreters = environment.join("bin/python").canonicalize().into_iter().chain(home);
    let is_installation = |base: &PathBuf| {
        let has_library = entries(base.join("lib")).iter().any(|(_, path)| path.join("os.py").is_file());
        has_library && base.parent().is_some()
    };
    let mut bases = interpreters.filter_map(|interpreter| prefix_of(&interpreter).map(Path::to_owned));
    bases.find(is_installation).filter(|base| !is_system(base))
}
