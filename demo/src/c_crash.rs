//! Produces the C program's crash report as a user would: builds the release with an ordinary compiler, and crashes it.

use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::{repository::git, tool};

/// The input that crashes the program. The investigation never sees it.
const FIELD_INPUT: &[u8] = include_bytes!("field.journal");

/// The compilers to try, in order. A compiler may be installed without its AddressSanitizer library.
const COMPILERS: [&str; 4] = ["cc", "clang", "clang-19", "gcc"];

/// The prefix map puts a build machine's paths into the report, as in a real report from the field.
const CFLAGS: &str =
    r#"CFLAGS=-g -O1 -fsanitize=address -fno-omit-frame-pointer -fdebug-prefix-map="$$PWD"=/build/ledger"#;

/// Returns the crash report of the repository's HEAD. It builds in a temporary subdirectory of `directory`.
pub(super) fn report(repository: &Path, directory: &Path) -> anyhow::Result<String> {
    tool::run(tool::command("make", directory).arg("--version"))?;
    let mut failures = Vec::new();
    for compiler in COMPILERS {
        if tool::run(tool::command(compiler, directory).arg("--version")).is_err() {
            continue;
        }
        let build = tempfile::Builder::new()
            .prefix("release-")
            .tempdir_in(directory)
            .with_context(|| format!("cannot write in {}", directory.display()))?;
        match compile(repository, compiler, build.path()).and_then(|()| run(build.path())) {
            Ok(report) => return Ok(report),
            // Another compiler would not help with an error of the sandbox.
            Err(error) if error.is::<inquest_sandbox::Error>() => return Err(error),
            Err(error) => failures.push(format!("{compiler}: {error:#}")),
        }
    }
    ensure!(!failures.is_empty(), "the demo needs a C compiler, and none is on PATH: install gcc or clang");
    bail!("the demo needs a C compiler with a working AddressSanitizer: install gcc\n{}", failures.join("\n"))
}

fn compile(repository: &Path, compiler: &str, build: &Path) -> anyhow::Result<()> {
    let name = build.file_name().unwrap_or_default().display();
    git(repository, &["checkout-index", "--all", &format!("--prefix=../{name}/")])?;
    tool::run(tool::command("make", build).args(["--silent", &format!("CC={compiler}"), CFLAGS]))?;
    Ok(())
}

fn run(build: &Path) -> anyhow::Result<String> {
    let output = inquest_sandbox::Command::new(build.join("ledger"), build)
        // The leak checker needs ptrace, which the sandbox denies.
        .env("ASAN_OPTIONS", "detect_leaks=0")
        .run(FIELD_INPUT)
        .context("cannot run the demo's program in the sandbox")?;
    let report = String::from_utf8_lossy(&output.stderr).into_owned();
    ensure!(
        report.contains("ERROR: AddressSanitizer") && report.contains(".c:"),
        "the program ended ({:?}) without a report that has source lines: {}",
        output.exit,
        report.trim()
    );
    Ok(report)
}
