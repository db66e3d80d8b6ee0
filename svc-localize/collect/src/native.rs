//! Records tests of programs that `inquest-cc` built. Its runtime writes a file of counters for each process.
//!
//! With `--each` or CTest, each test is run separately. Automake's harness names the running test, and writes its
//! result next to its log. Otherwise each process, together with its children, counts as a test.

use std::{
    collections::{HashMap, hash_map::Entry},
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use inquest_stacktrace::file_name;
use inquest_symex_runner::Program;

use crate::{
    error::UsageError,
    harness::Harness,
    journal::{RecordedTests, files_with_prefix},
};

const TEST_VARIABLE: &str = "INQUEST_SPECTRA_TEST";
/// The size of a counter file's header. It must match the runtime's `recording.c`.
const HEAD_BYTES: usize = 65536;
const MAX_NAME_BYTES: usize = 200;
/// The exit status with which a test tells Automake or Meson that it was skipped.
const SKIPPED_STATUS: i32 = 77;

/// A test's name, and the command that runs it alone.
pub(crate) type Run = (String, Vec<OsString>);

pub(crate) fn prepare(harness: &mut Harness, program: &str) {
    harness.append("TESTS_ENVIRONMENT", " ", format!("{TEST_VARIABLE}=\"$$PWD/$$log\""));
    if program == "make" {
        // A failing test must not keep the rest of its recipe from running.
        harness.append("MAKEFLAGS", " ", "--ignore-errors");
    }
}

/// Returns a separate command for each test, or `None` if the tests cannot be run separately.
pub(crate) fn individual_runs(
    harness: &Harness,
    command: &[OsString],
    each: &[String],
) -> Result<Option<Vec<Run>>> {
    if !each.is_empty() {
        if !command.iter().any(|word| word.to_string_lossy().contains("{}")) {
            return Err(UsageError::NoPlaceholder.into());
        }
        let with = |test: &str| {
            command.iter().map(|word| word.to_string_lossy().replace("{}", test).into()).collect()
        };
        return Ok(Some(each.iter().map(|test| (test.clone(), with(test))).collect()));
    }
    if !Path::new(&command[0]).ends_with("ctest") {
        return Ok(None);
    }
    let listed = Command::new(&command[0]).args(&command[1..]).arg("-N").current_dir(&harness.root).output();
    let listed = listed.context("cannot run ctest")?;
    ensure!(
        listed.status.success(),
        "ctest cannot list its tests: {}",
        String::from_utf8_lossy(&listed.stderr)
    );
    let run = |line: &str| {
        let (number, name) =
            line.trim_start().strip_prefix("Test")?.trim_start().strip_prefix('#')?.split_once(": ")?;
        let only = ["-I".into(), format!("{number},{number}").into(), "--quiet".into()];
        Some((name.to_owned(), [command, &only].concat()))
    };
    Ok(Some(String::from_utf8_lossy(&listed.stdout).lines().filter_map(run).collect()))
}

pub(crate) fn run_each(harness: &Harness, runs: Vec<Run>, tests: &mut RecordedTests) -> Result<()> {
    let mut reader = Reader::default();
    for (name, command) in runs {
        let status = harness.run(&command, &[(TEST_VARIABLE, &name)])?;
        let failed = (status.code() != Some(SKIPPED_STATUS)).then_some(!status.success());
        (harness.notify)(&format!(
            "test {name} ... {}",
            failed.map_or("skipped", |failed| if failed { "failed" } else { "passed" })
        ));
        let test = tests.add(&name)?;
        tests.set_outcome(test, failed);
        reader.read(&harness.directory, Some(test), tests)?;
    }
    Ok(())
}

/// Reads the counters of all processes that a test command started.
pub(crate) fn read(directory: &Path, tests: &mut RecordedTests) -> Result<()> {
    Reader::default().read(directory, None, tests)
}

#[derive(Default)]
struct Reader {
    /// The loaded executables. `None` means that one has been deleted, as the test programs of `configure` are.
    programs: HashMap<PathBuf, Option<Program>>,
    numbers: HashMap<String, usize>,
}

impl Reader {
    /// Reads and deletes the counter files. They belong to `fixed_test` if it is given, or else to the tests that they
    /// name.
    fn read(&mut self, directory: &Path, fixed_test: Option<usize>, tests: &mut RecordedTests) -> Result<()> {
        for path in files_with_prefix(directory, "counters-")? {
            let content = fs::read(&path)?;
            let Some((head, counters)) = content.split_at_checked(HEAD_BYTES) else { continue };
            let [executable, owner] = texts(head)[..].first_chunk().cloned().unwrap_or_default();
            let test = match (fixed_test, self.numbers.entry(owner)) {
                (Some(test), _) => test,
                (None, Entry::Occupied(known)) => *known.get(),
                (None, Entry::Vacant(new)) => {
                    let (name, failed) = describe(Path::new(new.key()), &tests.root);
                    let test = tests.add(&name)?;
                    tests.set_outcome(test, failed);
                    *new.insert(test)
                }
            };
            let program =
                self.programs.entry(executable.into()).or_insert_with_key(|path| Program::load(path).ok());
            let Some(program) = program else { continue };
            for block in program.entered_blocks(counters) {
                let function = &program.functions[block.function as usize].name;
                block
                    .lines
                    .iter()
                    .try_for_each(|it| tests.cover(test, program.file_path(it.file), it.line, function))?;
            }
        }
        files_with_prefix(directory, "counters-")?.into_iter().try_for_each(|path| Ok(fs::remove_file(path)?))
    }
}

/// Returns a test's name and whether it failed. `owner` is Automake's log, or the counter file of the test's first
/// process.
fn describe(owner: &Path, root: &Path) -> (String, Option<bool>) {
    if owner.extension().is_some_and(|extension| extension == "log") {
        let results = fs::read_to_string(owner.with_extension("trs")).unwrap_or_default();
        let has =
            |result: &str| results.lines().any(|line| line.starts_with(&format!(":test-result: {result}")));
        let failed = ["FAIL", "ERROR", "XPASS"].into_iter().any(has);
        let name = owner.strip_prefix(root).unwrap_or(owner).with_extension("");
        return (name.display().to_string(), (failed || has("PASS")).then_some(failed));
    }
    let head = fs::read(owner).unwrap_or_default();
    let words = texts(head.get(..HEAD_BYTES).unwrap_or_default());
    let (program, arguments) = words.get(2..).and_then(<[_]>::split_first).unzip();
    let name =
        [&[file_name(program.map_or("a process", String::as_str)).to_owned()], arguments.unwrap_or_default()]
            .concat();
    let name = name.join(" ");
    // A process that was killed has written no outcome.
    let failed = head.first().filter(|outcome| **outcome != b's').map(|outcome| *outcome != b'p');
    (name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned(), failed)
}

fn texts(head: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(head.get(1..).unwrap_or_default());
    text.trim_end_matches('\0').split('\0').map(str::to_owned).collect()
}
