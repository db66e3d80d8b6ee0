//! Runs a test command, and records what each test covers. This crate is internal to Inquest.
//!
//! The command may be a wrapper such as `make test`, so it is not changed. Instead, environment variables install a
//! hook for each kind of test runner (`pytest`, `node`, `go`, `jvm`, `cargo`, `native`). All hooks write to one
//! temporary directory. A test that crashes keeps its coverage.

mod cargo;
pub mod coverage_directory;
mod error;
mod go;
mod harness;
mod journal;
mod jvm;
mod native;
mod node;
mod pytest;

use std::{ffi::OsString, path::Path};

use anyhow::{Context, Result, bail};
pub use cargo::run_rust_tests;
pub use error::UsageError;
pub use harness::Notify;
use harness::{DIRECTORY_VARIABLE, Harness, ROOT_VARIABLE};
use inquest_localize_engine::Checkout;
use journal::RecordedTests;

/// The most times that the command runs. After a test crashes its runner, the command runs again without that test.
const MAX_RUNS: usize = 50;

/// A test command, and where its coverage goes.
pub struct Collection<'a> {
    /// The program and its arguments. It runs in the current directory.
    pub command: &'a [OsString],
    /// Names of tests. If there are any, the command runs once for each, with `{}` in it replaced by the name.
    pub each: &'a [String],
    /// The directory to write the coverage and the results to.
    pub out: &'a Path,
}

/// Runs the tests, and writes their spectra as a [`coverage_directory`].
///
/// Cargo is told to run each test binary through the current executable, with the arguments
/// `spectra run-rust-tests -- BINARY...`. The executable must answer those by calling [`run_rust_tests`].
pub fn collect(collection: &Collection, notify: Notify) -> Result<()> {
    let &Collection { command, each, out } = collection;
    let program = command.first().ok_or(UsageError::EmptyCommand)?;
    let temporary = tempfile::Builder::new().prefix("inquest-spectra-").tempdir()?;
    let (root, directory) = (std::env::current_dir()?, temporary.path().to_owned());
    let mut harness =
        Harness { root: root.clone(), directory: directory.clone(), environment: Vec::new(), notify };
    harness.set(DIRECTORY_VARIABLE, &directory);
    harness.set(ROOT_VARIABLE, &root);
    coverage_directory::create(out).with_context(|| format!("cannot create {}", out.display()))?;
    let program = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    pytest::prepare(&mut harness)?;
    node::prepare(&mut harness, &program)?;
    go::prepare(&mut harness)?;
    jvm::prepare(&mut harness, &program)?;
    cargo::prepare(&mut harness, &program, out)?;
    native::prepare(&mut harness, &program);

    let mut tests = RecordedTests::new(&root);
    let has_failed = match native::individual_runs(&harness, command, each)? {
        Some(runs) => native::run_each(&harness, runs, &mut tests).map(|()| false)?,
        None => run_whole(&harness, command, &mut tests)?,
    };
    if tests.is_empty() {
        bail!(
            "no test covered a line below {}. Inquest records pytest, node:test, Jest, Vitest, Mocha, tape, \
             `go test`, JUnit 4 and 5, `cargo test`, and C or C++ programs that were built with inquest-cc; \
             the code must run from this directory, not from an installed copy, \
             and without the coverage of Go or Istanbul",
            root.display()
        );
    }
    let mut spectra = tests.into_spectra()?;
    if has_failed && spectra.failing_tests().is_empty() {
        notify(
            "warning: the command failed, but no test did. If a script decides whether tests pass, run each with --each",
        );
    }
    Checkout::new(&root).describe(&mut spectra);
    coverage_directory::write(&spectra, out).with_context(|| format!("cannot write to {}", out.display()))
}

/// Runs the whole test command, and again after each crash. Returns whether the first run failed.
fn run_whole(harness: &Harness, command: &[OsString], tests: &mut RecordedTests) -> Result<bool> {
    let has_failed = !harness.run(command, &[])?.success();
    native::read(&harness.directory, tests)?;
    for _ in 1..MAX_RUNS {
        let crashed = tests.read_journals(&harness.directory)?;
        if crashed.is_empty() {
            return Ok(has_failed);
        }
        (harness.notify)(&format!(
            "inquest: {} ended its process; running the tests that are left",
            crashed.join(", ")
        ));
        tests.write_lists(&harness.directory)?;
        harness.run(command, &[])?;
    }
    tests.read_journals(&harness.directory)?;
    (harness.notify)(&format!("warning: tests may be left out, since the command was run {MAX_RUNS} times"));
    Ok(has_failed)
}
