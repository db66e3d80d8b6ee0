//! Runs the built `inquest` and other programs.

use std::{
    env,
    ffi::OsStr,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

use serde_json::Value;

/// The environment variable that names a directory with `inquest` and `inquest-cc`. If it is not set, they are built
/// first.
const BINARIES_VARIABLE: &str = "INQUEST_BIN_DIR";

static BINARIES: LazyLock<PathBuf> = LazyLock::new(|| {
    env::var_os(BINARIES_VARIABLE).map(PathBuf::from).unwrap_or_else(|| {
        let built =
            Command::new(env!("CARGO")).args(["build", "-q", "-p", "inquest", "-p", "inquest-cc"]).status();
        assert!(built.expect("cargo runs").success(), "the binaries do not build");
        let test = env::current_exe().expect("the test has a path");
        test.ancestors().nth(2).expect("the test is in target/PROFILE/deps").to_owned()
    })
});

/// Creates an `inquest` call with these arguments. It does not inherit the caller's settings, except `INQUEST_CLANG`.
pub fn inquest<S: AsRef<OsStr>>(args: impl IntoIterator<Item = S>) -> Call {
    let mut command = Command::new(BINARIES.join("inquest"));
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("INQUEST_")) {
        if name != "INQUEST_CLANG" {
            command.env_remove(name);
        }
    }
    command
        .args(args)
        .env("INQUEST_DATA", "/nonexistent/inquest")
        .env("INQUEST_CACHE", BINARIES.join("test-cache"));
    Call { command, stdin: Vec::new() }
}

/// Creates a call of another program, given by its name or by its path in the repository.
pub fn tool<S: AsRef<OsStr>>(program: &str, args: impl IntoIterator<Item = S>) -> Call {
    let mut command =
        Command::new(if program.contains('/') { in_repository(program) } else { program.into() });
    let path = env::var_os("PATH").unwrap_or_default();
    let directories =
        [BINARIES.clone(), in_repository("target/tools/bin")].into_iter().chain(env::split_paths(&path));
    command
        .args(args)
        .env("PATH", env::join_paths(directories).expect("no directory has a colon"))
        .env("no_proxy", "*");
    Call { command, stdin: Vec::new() }
}

/// Returns the value of `LD_PRELOAD` that lets `FAKETIME` set a process's clock. The `faketime` program is not used,
/// because it fails if a killed process has left a semaphore under the same process id.
pub fn faketime_library() -> String {
    let library = format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", env::consts::ARCH);
    assert!(Path::new(&library).exists(), "{library} is not installed");
    library
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

pub struct Call {
    pub command: Command,
    stdin: Vec<u8>,
}

impl Call {
    #[must_use]
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    #[must_use]
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    #[must_use]
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    #[must_use]
    pub fn dir(mut self, directory: impl AsRef<Path>) -> Self {
        self.command.current_dir(directory);
        self
    }

    #[must_use]
    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = bytes.into();
        self
    }

    pub fn run(mut self) -> CallOutput {
        let spawned =
            self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("{:?}: {error}", self.command.get_program()));
        let mut stdin = child.stdin.take().expect("standard input is piped");
        // Write errors are ignored, because a command that rejects its input may not read all of it.
        let feeder = std::thread::spawn(move || drop(stdin.write_all(&self.stdin)));
        let output = child.wait_with_output().expect("inquest ends");
        feeder.join().expect("the feeder ends");
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        CallOutput { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Runs the call, which must succeed, and returns its standard output.
    #[track_caller]
    pub fn text(self) -> String {
        let ran = self.run();
        assert_eq!(ran.code, Some(0), "{}{}", ran.stdout, ran.stderr);
        ran.stdout
    }

    /// Runs the call with `--json`, which must succeed, and returns the values that it prints.
    #[track_caller]
    pub fn json_lines(self) -> Vec<Value> {
        parse_lines(&self.arg("--json").text())
    }

    /// Runs the call with `--json`, which must succeed, and returns the one value that it prints.
    #[track_caller]
    pub fn json(self) -> Value {
        let mut values = self.json_lines();
        assert_eq!(values.len(), 1, "{values:?}");
        values.remove(0)
    }

    /// Runs the call, which must exit with this status, and returns its standard error.
    #[track_caller]
    pub fn fails_with(self, code: i32) -> String {
        let ran = self.run();
        assert_eq!(ran.code, Some(code), "{}{}", ran.stdout, ran.stderr);
        ran.stderr
    }
}

#[derive(Debug)]
pub struct CallOutput {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl CallOutput {
    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        parse_lines(&self.stdout)
    }
}

#[track_caller]
fn parse_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}")))
        .collect()
}

/// Returns the paths of the files below these directories that contain `text`, one per line. Files that a running
/// server deletes during the search are ignored.
#[track_caller]
pub fn files_containing<'p>(text: &str, directories: impl IntoIterator<Item = &'p Path>) -> String {
    let search = directories.into_iter().fold(tool("grep", ["-rlF", text]), |call, directory| {
        assert!(directory.exists(), "{} is missing", directory.display());
        call.arg(directory)
    });
    let found = search.env("LC_ALL", "C").run();
    assert!(found.stderr.lines().all(|line| line.ends_with("No such file or directory")), "{found:?}");
    found.stdout
}
