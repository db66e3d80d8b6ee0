//! Tests the engine on the small programs in `tests/programs`, built by the real `inquest-cc`.

mod directories;
mod exploring;
mod guarding;
mod libraries;
mod reproducing;
mod searching;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use tempfile::TempDir;

use crate::{Limits, Options};

/// Far more time than any search here needs. Each search ends as soon as it finds what the test expects.
const BUDGET: Duration = Duration::from_secs(180);
const RUN_TIMEOUT: Duration = Duration::from_secs(10);

struct Binary {
    path: PathBuf,
    _directory: TempDir,
}

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(if name.contains('.') {
        name.to_owned()
    } else {
        format!("{name}.c")
    })
}

/// The number of the one line of a program that holds `text`.
fn line_of(name: &str, text: &str) -> u32 {
    let source = std::fs::read_to_string(source(name)).unwrap();
    let numbers: Vec<u32> =
        (1..).zip(source.lines()).filter(|(_, line)| line.contains(text)).map(|it| it.0).collect();
    assert_eq!(numbers.len(), 1, "{text}");
    numbers[0]
}

fn compiler() -> &'static Path {
    static COMPILER: OnceLock<PathBuf> = OnceLock::new();
    COMPILER.get_or_init(|| {
        let path = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("inquest-cc");
        if !path.exists() {
            let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
            let status = Command::new(env!("CARGO"))
                .args(["build", "-p", "inquest-cc", "--profile", profile])
                .status();
            assert!(status.unwrap().success());
        }
        path
    })
}

fn build(name: &str, flags: &[&str]) -> Binary {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(name);
    let mut command = Command::new(compiler());
    let output =
        command.arg("-g").args(flags).arg(source(name)).args(["-lm", "-o"]).arg(&path).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Binary { path, _directory: directory }
}

fn options(args: usize, stdin_bytes: usize) -> Options {
    let limits = Limits { args, arg_bytes: 24, stdin_bytes, file_bytes: 0, are_open: false };
    Options { limits, run_timeout: RUN_TIMEOUT, ..Options::default() }
}
