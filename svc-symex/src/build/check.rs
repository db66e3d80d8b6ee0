//! Runs a user's own test on a snapshot, in the sandbox.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use inquest_proto::v1::{CheckResult, TestCommand, check_result::Outcome};
use inquest_sandbox::{Command, Exit};

use super::toolchain::SYSTEM_PATH;
use super::{LIMITS, SOURCE_FOLDER, Scratch, log_of, private_folder, unpack};
use crate::Failure;

/// `git bisect run`'s status for a commit to skip, and the shell's for a command that it cannot run or find.
const SKIPPING: [i32; 3] = [125, 126, 127];

/// The programs in the `bin` of each `read_only` folder come first on the test's `PATH`.
pub fn check(
    snapshot: &[u8],
    test: &TestCommand,
    read_only: &[PathBuf],
    cancel: &AtomicBool,
) -> Result<CheckResult, Failure> {
    test.check().map_err(|problem| Failure::Input(format!("the test {problem}")))?;
    let scratch = Scratch(private_folder("inquest-check-")?);
    let source = scratch.0.path().join(SOURCE_FOLDER);
    let missing_submodules = unpack::unpack(snapshot, &source)?;
    let source = source.canonicalize().map_err(Failure::io("find", &source))?;
    for (path, content) in &test.files {
        overwrite(&source, Path::new(path), content).map_err(Failure::io("add", path))?;
    }
    let tools = read_only.iter().map(|folder| folder.join("bin")).filter(|bin| bin.is_dir());
    let path =
        std::env::join_paths(tools.chain(std::env::split_paths(SYSTEM_PATH))).unwrap_or(SYSTEM_PATH.into());
    let run = |script: &str| {
        let mut command = Command::new("/bin/sh", scratch.0.path());
        command.args(["-c", script]).current_dir(&source).limits(LIMITS).merge_output();
        command.env("PATH", &path).env("CC", "cc").env("CXX", "c++").env("LC_ALL", "C.UTF-8");
        for folder in read_only {
            command.read_only(folder);
        }
        command.run_cancellable(b"", cancel)
    };
    if !test.build.trim().is_empty() {
        let built = run(&test.build)?;
        if !built.exit.success() {
            return Err(Failure::Build { exit: built.exit, log: log_of(&built), missing_submodules });
        }
    }
    let output = run(&test.command)?;
    let outcome = match output.exit {
        Exit::Code(0) => Outcome::Passed,
        Exit::Code(code) if SKIPPING.contains(&code) => Outcome::Skipped,
        Exit::Code(_) | Exit::Signal(_) => Outcome::Failed,
        Exit::Exceeded(_) | Exit::Cancelled => Outcome::Skipped,
    };
    let hint = match output.exit {
        Exit::Code(126 | 127) => " (tools outside the system's folders need --read-only)",
        _ => "",
    };
    Ok(CheckResult {
        outcome: outcome.into(),
        summary: format!("the test {}{hint}", output.exit),
        log: log_of(&output),
    })
}

/// This runs outside the sandbox, so it follows none of the commit's links: it replaces them.
fn overwrite(source: &Path, inside: &Path, content: &[u8]) -> io::Result<()> {
    let mut path = source.to_owned();
    for part in inside {
        fs::create_dir_all(&path)?;
        path.push(part);
        if path.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
            fs::remove_file(&path)?;
        }
    }
    fs::write(&path, content)?;
    fs::set_permissions(&path, Permissions::from_mode(0o755))
}
