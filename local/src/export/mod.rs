//! Turns tests into shell scripts that run without Inquest.

use std::{
    collections::HashSet,
    fs::{self, Permissions},
    io::Read,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::atomic::AtomicBool,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use inquest_client::{Progress, UsageError};
use inquest_stacktrace::{HANG, Trace};
use inquest_symex::{Expected, SHELL_TEST_MARK, ShellTest};
use inquest_symex_engine::directory::{Stored, name_of};
use inquest_symex_search::{Executor, Input, Outcome};

use crate::program::{PreparedProgram, RunSettings};

const RUNNER: &str = include_str!("run.sh");
const RUNNER_NAME: &str = "run.sh";
/// The pause between the two runs of a test, so that output which contains the time differs between them.
const PAUSE: Duration = Duration::from_secs(1);

/// What an export has written.
pub struct Exported {
    /// The script that runs all exported tests.
    pub script: PathBuf,
    pub tests: usize,
    /// The number of tests that check for a crash.
    pub crashes: usize,
    /// The number of tests whose crash is reliably visible only with AddressSanitizer.
    pub needing_sanitizer: usize,
    /// The number of tests with a result that is not checked, because it varies or is too long.
    pub partly_checked: usize,
}

/// Writes a script for each test, and a runner, into the directory `out`. If `out` ends in `.sh`, there must be only
/// one test, and `out` is its script.
pub fn export(
    tests: &[Stored],
    settings: &RunSettings,
    out: &Path,
    cancel: &AtomicBool,
    progress: &dyn Progress,
) -> Result<Exported> {
    let is_single = out.extension().is_some_and(|extension| extension == "sh") && !out.is_dir();
    if is_single && tests.len() > 1 {
        return Err(UsageError(format!(
            "a script holds one test, and there are {}; give --out a directory",
            tests.len()
        ))
        .into());
    }
    let scripts = record(settings, tests, cancel, progress)?;

    let command = if is_single { out.to_owned() } else { out.join(RUNNER_NAME) };
    let mut files: Vec<_> = match is_single {
        true => scripts.iter().map(|script| (out.to_owned(), script.to_string())).collect(),
        false => scripts.iter().map(|script| (out.join(file_name(script)), script.to_string())).collect(),
    };
    files.extend((!is_single).then(|| (command.clone(), RUNNER.to_owned())));
    files.iter().try_for_each(|(path, _)| check_replaceable(path))?;
    files.iter().try_for_each(|(path, text)| {
        write(path, text).with_context(|| format!("cannot write {}", path.display()))
    })?;

    let count =
        |is_counted: fn(&Expected) -> bool| scripts.iter().filter(|it| is_counted(&it.expected)).count();
    let crashes = count(|it| matches!(it, Expected::NoCrash(Some(_))));
    let partly_checked = count(|it| {
        matches!(
            it,
            Expected::NoCrash(None)
                | Expected::Exit { stdout: None, .. }
                | Expected::Exit { stderr: None, .. }
        )
    });
    let needing_sanitizer =
        count(|it| matches!(it, Expected::NoCrash(Some(crash)) if crash.fault().needs_sanitizer()));
    Ok(Exported { script: command, tests: scripts.len(), crashes, needing_sanitizer, partly_checked })
}

/// Runs each test twice, and records the results that stay the same. A known crash needs no run, so nothing is built if
/// all tests are crashes.
fn record(
    settings: &RunSettings,
    tests: &[Stored],
    cancel: &AtomicBool,
    progress: &dyn Progress,
) -> Result<Vec<ShellTest>> {
    let is_needed = tests.iter().any(|test| test.crash.is_none());
    let program = is_needed.then(|| settings.prepare(tests, cancel, progress)).transpose()?;
    let (mut scripts, mut seen) = (Vec::new(), HashSet::new());
    for (done, test) in tests.iter().enumerate() {
        progress.activity(&format!("running test {} of {}", done + 1, tests.len()));
        let input = program.as_ref().map_or_else(|| test.input.clone(), |program| program.input_of(test));
        let expected = match program.as_ref().filter(|_| test.crash.is_none()) {
            Some(program) => observe(program, &input, settings.timeout, cancel)?,
            None => Expected::NoCrash(test.crash.clone()),
        };
        if seen.insert(name_of(&input)) {
            scripts.push(ShellTest { input, expected, timeout: settings.timeout });
        }
    }
    if let Some(program) = &program {
        std::thread::sleep(PAUSE);
        let count = scripts.len();
        for (done, script) in scripts.iter_mut().enumerate() {
            progress.activity(&format!("running test {} of {count} again", done + 1));
            if let Expected::Exit { .. } = script.expected {
                script.expected.intersect(observe(program, &script.input, settings.timeout, cancel)?);
            }
        }
    }
    Ok(scripts)
}

fn observe(
    program: &PreparedProgram,
    input: &Input,
    timeout: Duration,
    cancel: &AtomicBool,
) -> Result<Expected> {
    let mut executor = program.plain_executor(timeout, cancel);
    let run = executor.execute(input).map_err(anyhow::Error::from_boxed)?;
    let of_kind = |kind| Expected::NoCrash(Some(Trace { kind, ..Trace::default() }));
    Ok(match run.outcome {
        Outcome::Exited(status) => Expected::Exit {
            name: executor.name().to_owned(),
            status,
            stdout: (!run.is_truncated).then_some(run.stdout),
            stderr: (!run.is_truncated).then_some(run.stderr),
        },
        Outcome::Failed(trace) => Expected::NoCrash(Some(*trace)),
        Outcome::TimedOut => of_kind(HANG.to_owned()),
        stopped => of_kind(format!("a run that {stopped}")),
    })
}

fn file_name(script: &ShellTest) -> String {
    let kind = if matches!(script.expected, Expected::NoCrash(Some(_))) { "crash" } else { "test" };
    format!("{kind}-{}.sh", name_of(&script.input))
}

/// Fails if the file exists and was not written by an earlier export.
fn check_replaceable(path: &Path) -> Result<()> {
    let Ok(file) = fs::File::open(path) else { return Ok(()) };
    let mut start = Vec::new();
    file.take(256).read_to_end(&mut start).with_context(|| format!("cannot read {}", path.display()))?;
    let is_exported = String::from_utf8_lossy(&start).contains(SHELL_TEST_MARK);
    ensure!(
        is_exported,
        "{} exists, and was not written by `inquest export`; choose another --out",
        path.display()
    );
    Ok(())
}

fn write(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, text)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))
}
