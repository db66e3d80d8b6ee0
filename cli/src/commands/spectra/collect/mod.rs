//! `inquest spectra collect`: runs a test command, and records what each test covers.
//!
//! The command may be a wrapper such as `make test`, so it is not changed. Its environment has a hook for each
//! kind of test runner (`pytest`, `jvm`, `cargo`, `native`), and whichever runs writes to one temporary folder.
//! Each line is written as it is first reached, so a test that crashes keeps its coverage.

pub(super) mod cargo;
mod journal;
mod jvm;
mod native;
mod pytest;

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
};

use anyhow::{Context, Result, bail};
use inquest_localize_engine::{Checkout, Spectra};
use journal::Tests;

use crate::{commands::localize::Inputs, coverage_folder, output::note};

/// Names the temporary folder to every hook.
const FOLDER_VARIABLE: &str = "INQUEST_SPECTRA";
/// Names the folder that the project's own code is in.
const ROOT_VARIABLE: &str = "INQUEST_SPECTRA_ROOT";
/// A crash ends pytest or a JVM, which then runs again without that test.
const MAX_RUNS: usize = 50;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder to write the coverage and the results to
    #[arg(long, value_name = "DIR", default_value = "inquest-spectra")]
    pub(super) out: PathBuf,
    /// For C and C++: run the command once for each of these tests, with `{}` in it replaced. Its exit status is
    /// the test's outcome
    #[arg(long, value_name = "TEST", num_args = 1..)]
    each: Vec<String>,
    /// What runs the tests, such as `pytest`, `mvn test`, `cargo test`, `ctest` or `make check`
    #[arg(required = true, last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// What a test command is run with.
struct Harness {
    root: PathBuf,
    folder: PathBuf,
    environment: Vec<(String, OsString)>,
}

/// Runs the tests, and writes their spectra to the folder that `args` names.
pub(super) fn run(args: &Args) -> Result<Spectra> {
    let temporary = tempfile::Builder::new().prefix("inquest-spectra-").tempdir()?;
    let (root, folder) = (std::env::current_dir()?, temporary.path().to_owned());
    let mut harness = Harness { root: root.clone(), folder: folder.clone(), environment: Vec::new() };
    harness.set(FOLDER_VARIABLE, &folder);
    harness.set(ROOT_VARIABLE, &root);
    coverage_folder::make(&args.out).with_context(|| format!("cannot make {}", args.out.display()))?;
    let program = Path::new(&args.command[0]).file_name().unwrap_or_default().to_string_lossy();
    pytest::prepare(&mut harness)?;
    jvm::prepare(&mut harness, &program)?;
    cargo::prepare(&mut harness, &program, &args.out)?;
    native::prepare(&mut harness, &program);

    let mut tests = Tests::new(&root);
    let has_failed = match native::one_by_one(&harness, &args.command, &args.each)? {
        Some(runs) => native::run_each(&harness, runs, &mut tests).map(|()| false)?,
        None => run_whole(&harness, &args.command, &mut tests)?,
    };
    if tests.is_empty() {
        bail!(
            "no test covered a line below {}. Inquest records pytest, JUnit 4 and 5, `cargo test`, and C or C++ \
             programs that were built with inquest-cc; the code must run from this folder, not from an installed copy",
            root.display()
        );
    }
    let mut spectra = tests.into_spectra()?;
    if has_failed && spectra.failing_tests().is_empty() {
        note(
            "warning: the command failed, but no test did. If a script judges the tests, run each with --each",
        );
    }
    Checkout::new(&root).describe(&mut spectra);
    coverage_folder::write(&spectra, &args.out)
        .with_context(|| format!("cannot write to {}", args.out.display()))?;
    // Read back, so that lines have the same names here as in a later `inquest localize`.
    drop(spectra);
    Inputs::of_folder(&args.out).read()
}

/// Says whether the command failed.
fn run_whole(harness: &Harness, command: &[OsString], tests: &mut Tests) -> Result<bool> {
    let has_failed = !harness.run(command, &[])?.success();
    native::read(&harness.folder, tests)?;
    for _ in 1..MAX_RUNS {
        let crashed = tests.read_journals(&harness.folder)?;
        if crashed.is_empty() {
            return Ok(has_failed);
        }
        note(format!("inquest: {} ended its process; running the tests that are left", crashed.join(", ")));
        tests.write_lists(&harness.folder)?;
        harness.run(command, &[])?;
    }
    tests.read_journals(&harness.folder)?;
    note(format!("warning: tests may be left out, since the command was run {MAX_RUNS} times"));
    Ok(has_failed)
}

impl Harness {
    fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.environment.push((name.to_owned(), value.into()));
    }

    /// Adds to what the user has in a variable.
    fn append(&mut self, name: &str, separator: &str, more: impl Into<OsString>) {
        let mut value = std::env::var_os(name).unwrap_or_default();
        if !value.is_empty() {
            value.push(separator);
        }
        value.push(more.into());
        self.set(name, value);
    }

    /// Whether the command is one of these programs, or the folder has one of these files.
    fn uses(&self, program: &str, programs: &[&str], files: &[&str]) -> bool {
        programs.contains(&program) || files.iter().any(|file| self.root.join(file).exists())
    }

    /// Its output goes to standard error, which leaves standard output to the ranking.
    fn run(&self, command: &[OsString], variables: &[(&str, &str)]) -> Result<ExitStatus> {
        let mut call = Command::new(&command[0]);
        call.args(&command[1..]).envs(self.environment.iter().cloned()).envs(variables.iter().copied());
        call.stdout(io::stderr())
            .status()
            .with_context(|| format!("cannot run {}", command[0].to_string_lossy()))
    }
}
