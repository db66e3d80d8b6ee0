//! Tests every guard on both back ends, against files, processes and listeners that the test creates.

mod callers;
mod files;
mod fork_server;
mod isolation;
mod limits;
mod running;

use std::path::{Path, PathBuf};
use std::process;
use std::sync::LazyLock;

use inquest_sandbox::{Backend, Command, Output};
use tempfile::TempDir;

const MIB: u64 = 1 << 20;

/// The back ends to test. Namespaces are skipped only if `unshare` shows that the host forbids them.
static BACKENDS: LazyLock<Vec<Backend>> = LazyLock::new(|| {
    let mut unshare = process::Command::new("unshare");
    let output = unshare.args(["-Urmnpf", "--mount-proc", "true"]).output().expect("util-linux is installed");
    Backend::ALL
        .into_iter()
        .filter(|&backend| backend == Backend::Landlock || output.status.success())
        .collect()
});

/// A private directory that holds the scratch directory, and files outside the scratch directory.
struct Fixture {
    backend: Backend,
    root: TempDir,
    scratch: PathBuf,
}

fn on_each_backend(test: impl Fn(&Fixture)) {
    for &backend in BACKENDS.iter() {
        println!("back end: {backend}");
        let root = tempfile::tempdir().unwrap();
        set_mode(root.path(), 0o700);
        let scratch = root.path().join("scratch space");
        std::fs::create_dir(&scratch).unwrap();
        test(&Fixture { backend, root, scratch });
    }
}

fn set_mode(path: &Path, mode: u32) {
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
}

impl Fixture {
    fn outside(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn command(&self, program: impl Into<PathBuf>) -> Command {
        let mut command = Command::new(program, &self.scratch);
        command.backend(self.backend);
        command
    }

    fn shell(&self, script: &str) -> Command {
        let mut command = self.command("sh");
        command.args(["-c", script, "sh"]).merge_output();
        command
    }

    fn compile_probe(&self, flags: &[&str]) -> PathBuf {
        let (source, binary) = (self.outside("probe.c"), self.outside("probe"));
        std::fs::write(&source, include_str!("probe.c")).unwrap();
        let status = process::Command::new("cc").args(flags).arg(&source).arg("-o").arg(&binary).status();
        assert!(status.expect("a C compiler is installed").success());
        set_mode(&binary, 0o700);
        binary
    }
}

fn run(command: &Command) -> Output {
    command.run(b"").unwrap()
}

/// The output of a command that must succeed.
#[track_caller]
fn printed(command: &Command) -> String {
    let output = run(command);
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.exit.success(), "it {}: {text}", output.exit);
    text
}
