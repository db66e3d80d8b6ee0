//! Tests that need a separate calling process. The test binary runs itself as that process.

use std::io::{BufRead, BufReader, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{self, Stdio};

use inquest_sandbox::{Backend, Command};

use crate::BACKENDS;

/// Set in the second process. It holds that process's scratch directory.
const ROLE: &str = "INQUEST_SANDBOX_TEST_CALLER";
const NOBODY: u32 = 65534;

/// A command that runs this binary. `/proc/self/exe` needs no permission on the directories that hold the binary.
fn this_binary(args: &[&str]) -> process::Command {
    let mut command = process::Command::new("/proc/self/exe");
    command.args(args).arg("--nocapture").current_dir("/");
    command
}

#[test]
fn everything_dies_with_a_killed_caller() {
    if let Some(scratch) = std::env::var_os(ROLE) {
        let stderr = std::io::stderr().as_fd().try_clone_to_owned().unwrap();
        let mut command = Command::new("sh", scratch);
        command
            .args(["-c", "sleep 600 & echo ready; wait"])
            .pass_fd(stderr, 1)
            .spawn()
            .unwrap()
            .wait()
            .unwrap();
        return;
    }
    for backend in BACKENDS.iter() {
        let scratch = tempfile::tempdir().unwrap();
        let mut command = this_binary(&["callers::everything_dies_with_a_killed_caller"]);
        command.env(ROLE, scratch.path()).env("INQUEST_SANDBOX", backend.to_string());
        let mut caller = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut pipe, mut line) = (BufReader::new(caller.stderr.take().unwrap()), String::new());
        pipe.read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n");
        caller.kill().unwrap();
        caller.wait().unwrap();
        assert_eq!(pipe.read(&mut [0]).unwrap(), 0, "the pipe's last writer is gone");
    }
}

#[test]
fn the_environment_picks_the_back_end() {
    if std::env::var_os(ROLE).is_some() {
        eprint!(
            "{}",
            Backend::detect().map_or_else(|error| error.to_string(), |backend| backend.to_string())
        );
        return;
    }
    let answer = |value| {
        let mut command = this_binary(&["callers::the_environment_picks_the_back_end"]);
        String::from_utf8(command.env(ROLE, "").env("INQUEST_SANDBOX", value).output().unwrap().stderr)
            .unwrap()
    };
    assert_eq!(answer(""), BACKENDS[0].to_string());
    assert_eq!(answer("Landlock "), "landlock");
    assert!(answer("none").contains("set it to `namespaces` or `landlock`"));
}

/// A sandbox forbids what a nested sandbox needs, so it simulates a host that offers neither back end.
#[test]
fn a_host_with_no_back_end_is_refused_with_advice() {
    if std::env::var_os(ROLE).is_some() {
        eprint!("{}", Command::new("true", ".").spawn().unwrap_err());
        return;
    }
    let (tools, scratch) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let binary = tools.path().join("tests");
    assert!(
        process::Command::new("cp")
            .arg(std::env::current_exe().unwrap())
            .arg(&binary)
            .status()
            .unwrap()
            .success()
    );
    let mut command = Command::new(binary, scratch.path());
    command.args(["callers::a_host_with_no_back_end_is_refused_with_advice", "--nocapture"]).env(ROLE, "");
    let message = String::from_utf8(command.backend(Backend::Landlock).run(b"").unwrap().stderr).unwrap();
    assert!(
        message.contains("no sandbox can be set up") && message.contains("Allow user namespaces"),
        "{message}"
    );
}

#[test]
fn every_guard_holds_for_an_ordinary_user() {
    let mut command = this_binary(&["--skip", "callers::"]);
    if std::fs::metadata("/proc/self").unwrap().uid() == 0 {
        command.uid(NOBODY).gid(NOBODY).env_remove("TMPDIR");
    }
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}
