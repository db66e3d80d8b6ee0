//! Replays tests on the gcov build, each in its own sandbox, and reads the coverage from gcov.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, symlink};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use inquest_sandbox::{Command, Limits};
use inquest_symex_runner::Input;
use serde::{Deserialize, Serialize};

use super::programs::main_source;
use super::{Build, Builds};
use crate::tools;

const TIME_LIMIT: Duration = Duration::from_secs(1);
const MAX_FILE_BYTES: u64 = 16 << 20;

/// The coverage of the file that defines `main`, in percent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(super) struct Coverage {
    pub(super) lines: f64,
    /// The branches that were taken at least once.
    pub(super) branches: f64,
    /// The number of tests that wrote no counts, for example because they crashed or hung.
    pub(super) unrecorded: usize,
}

/// Measures the coverage of the tests, and writes gcov's annotated source to `out`.
pub(super) fn measure(
    builds: &Builds,
    program: &str,
    tests: &[&Input],
    out: &Path,
) -> anyhow::Result<Coverage> {
    let binary = builds.binary(Build::Gcov, program)?;
    let (sources, source) = (builds.tree(Build::Gcov).join("src"), main_source(program));
    // A source that several programs share may be compiled once for each, as `base64-basenc.o`.
    let shared = (source != program).then(|| format!("{program}-{source}"));
    let unit = shared
        .into_iter()
        .chain([program, source].map(str::to_owned))
        .find(|unit| sources.join(format!("{unit}.gcno")).exists())
        .with_context(|| format!("{} has no gcov notes for {program}", sources.display()))?;

    let scratch = builds.replay_directory();
    fs::create_dir_all(&scratch)?;
    // Concurrent measurements share this directory, so they lock it.
    let lock = File::create(scratch.with_extension("lock"))?;
    lock.lock()?;
    // Each test's counts are added up outside the sandbox, where no later test can delete them.
    let tally = Tally::new()?;
    let (mut seen, mut unrecorded) = (HashSet::new(), 0);
    for test in tests {
        replay(&binary, test, &scratch)?;
        match recorded_counts(&scratch, &unit)? {
            Some(counts) if seen.insert(counts.clone()) => tally.add(&counts)?,
            Some(_) => {}
            None => unrecorded += 1,
        }
    }
    inquest_sandbox::empty_directory(&scratch)?;
    drop(lock);

    let total = tally.directory.path().join("total");
    fs::copy(sources.join(format!("{unit}.gcno")), total.join("unit.gcno"))?;
    symlink(&sources, total.join("src"))?;
    let summary = tools::output(tools::command("gcov", &total).args(["-b", "-c", "unit.gcno"]))?;
    let listing = format!("{source}.c.gcov");
    fs::copy(total.join(&listing), out.join(&listing)).with_context(|| format!("gcov wrote no {listing}"))?;
    let figure = |label| {
        percentage(&summary, &format!("src/{source}.c"), label)
            .with_context(|| format!("gcov gave no {label:?} for {source}.c"))
    };
    Ok(Coverage { lines: figure("Lines executed")?, branches: figure("Taken at least once")?, unrecorded })
}

/// Runs one test. Its output is discarded, as it is during test generation.
fn replay(binary: &Path, test: &Input, scratch: &Path) -> anyhow::Result<()> {
    inquest_sandbox::empty_directory(scratch)?;
    let work = scratch.join("work");
    fs::create_dir(&work)?;
    if let Some(file) = &test.file {
        fs::write(work.join("A"), file)?;
    }
    let stdin = tempfile::tempfile()?;
    stdin.write_all_at(&test.stdin, 0)?;
    let mut command = Command::new(binary, scratch);
    command.args(test.args.iter().map(|arg| OsStr::from_bytes(arg))).pass_fd(stdin, libc::STDIN_FILENO);
    command.current_dir(&work).env("HOME", &work).env("TMPDIR", &work);
    command.limits(Limits { wall_time: Some(TIME_LIMIT), file_bytes: MAX_FILE_BYTES, ..Limits::default() });
    command.spawn()?.wait()?;
    Ok(())
}

/// Reads the counts of the last test. gcc names the file after the object's full path, with `#` for each slash.
fn recorded_counts(scratch: &Path, unit: &str) -> anyhow::Result<Option<Vec<u8>>> {
    let suffix = format!("#src#{unit}.gcda");
    for entry in fs::read_dir(scratch)? {
        let entry = entry?;
        if entry.file_name().as_bytes().ends_with(suffix.as_bytes()) && entry.file_type()?.is_file() {
            // A run that is killed while it writes leaves an empty file.
            return Ok(Some(fs::read(entry.path())?).filter(|counts| !counts.is_empty()));
        }
    }
    Ok(None)
}

/// The sum of many runs' counts, in `total/unit.gcda`.
struct Tally {
    directory: tempfile::TempDir,
}

impl Tally {
    fn new() -> std::io::Result<Self> {
        let directory = tempfile::tempdir()?;
        ["total", "next"].iter().try_for_each(|name| fs::create_dir(directory.path().join(name)))?;
        Ok(Self { directory })
    }

    fn add(&self, counts: &[u8]) -> anyhow::Result<()> {
        let directory = self.directory.path();
        let total = directory.join("total/unit.gcda");
        if !total.exists() {
            return Ok(fs::write(total, counts)?);
        }
        fs::write(directory.join("next/unit.gcda"), counts)?;
        tools::output(tools::command("gcov-tool", directory).args(["merge", "-o", "total", "total", "next"]))
            .map(drop)
    }
}

/// Reads a line such as `Lines executed:25.36% of 280` from one file's part of gcov's summary.
fn percentage(summary: &str, file: &str, label: &str) -> Option<f64> {
    let (_, rest) = summary.split_once(&format!("File '{file}'\n"))?;
    let mut part = rest.lines().take_while(|line| !line.is_empty());
    part.find_map(|line| line.strip_prefix(label)?.strip_prefix(':')?.split_once('%')?.0.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A program with five lines and four branches. With two arguments it deletes all that it can, and with three it
    /// crashes.
    const PROGRAM: &str = "#include <stdlib.h>
        int main(int argc, char **argv) {
            if (argc == 3)
                exit(system(\"rm -rf ../*\"));
            if (argc == 4)
                abort();
        }";

    #[test]
    fn counts_survive_a_test_that_deletes_everything_and_a_crash_adds_none() {
        let directory = tempfile::tempdir().unwrap();
        let builds = Builds::open(directory.path()).unwrap();
        let tree = builds.tree(Build::Gcov);
        fs::create_dir_all(tree.join("src")).unwrap();
        fs::write(tree.join("src/rm.c"), PROGRAM).unwrap();
        let counts = format!("-fprofile-dir={}", builds.replay_directory().display());
        let mut gcc = tools::command("gcc", &tree);
        tools::output(gcc.args(["--coverage", &counts, "-o", "src/rm", "src/rm.c"])).unwrap();

        let [plain, deleting, crashing] =
            [0, 2, 3].map(|count| Input { args: vec![b"x".to_vec(); count], ..Input::default() });
        let coverage = measure(&builds, "rm", &[&plain, &deleting, &crashing], directory.path()).unwrap();
        assert_eq!(coverage, Coverage { lines: 80.0, branches: 75.0, unrecorded: 1 });
        assert!(fs::read_to_string(directory.path().join("rm.c.gcov")).unwrap().contains("#####:    6:"));
        assert_eq!(measure(&builds, "rm", &[], directory.path()).unwrap(), Coverage::default());
    }
}
