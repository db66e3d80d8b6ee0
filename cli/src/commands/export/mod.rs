//! `inquest export`: turns tests into shell scripts that need no Inquest.

use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use inquest_stacktrace::{HANG, Trace};
use inquest_symex::{Expected, SHELL_TEST_MARK, ShellTest};
use inquest_symex_engine::directory::{Stored, name_of};
use inquest_symex_search::{Executor, Input, Outcome};
use serde_json::json;

use super::explore::until_interrupted;
use super::replay::TestArgs;
use crate::output::{Output, note, plain};
use crate::progress::Progress;
use crate::subject::Subject;
use crate::verdict::shell_word;
use crate::{WrongCall, given};

const RUNNER: &str = include_str!("run.sh");
const RUNNER_NAME: &str = "run.sh";
/// Between the two runs of a test, so that output which holds the time is seen to change.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  inquest export inquest-out/crashes/4f1c09a2e7b3d580 --out tests/empty-list.sh
  inquest export inquest-out --binary ./ledger --out tests/generated")]
pub(crate) struct Args {
    /// A file ending in .sh for one test, or else a directory for the scripts and their runner
    #[arg(long, value_name = "PATH")]
    out: PathBuf,
    #[command(flatten)]
    tests: TestArgs,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let Args { out: place, tests: args } = args;
    let tests = given::read(&args.tests)?;
    let is_single = place.extension().is_some_and(|extension| extension == "sh") && !place.is_dir();
    if is_single && tests.len() > 1 {
        return Err(WrongCall(format!(
            "a script holds one test, and there are {}; give --out a directory",
            tests.len()
        ))
        .into());
    }
    let progress = Progress::start();
    let shown = progress.clone();
    let scripts = until_interrupted(move |cancel| record(&args, &tests, cancel, &shown)).await?;
    progress.clear();
    let scripts = scripts?;

    let command = if is_single { place.clone() } else { place.join(RUNNER_NAME) };
    let mut files: Vec<_> = match is_single {
        true => scripts.iter().map(|script| (place.clone(), script.to_string())).collect(),
        false => scripts.iter().map(|script| (place.join(file_name(script)), script.to_string())).collect(),
    };
    files.extend((!is_single).then(|| (command.clone(), RUNNER.to_owned())));
    files.iter().try_for_each(|(path, _)| check_is_ours(path))?;
    files.iter().try_for_each(|(path, text)| {
        write(path, text).with_context(|| format!("cannot write {}", path.display()))
    })?;

    let count =
        |is_counted: fn(&Expected) -> bool| scripts.iter().filter(|it| is_counted(&it.expected)).count();
    let crashes = count(|it| matches!(it, Expected::NoCrash(Some(_))));
    let unsteady = count(|it| {
        matches!(
            it,
            Expected::NoCrash(None)
                | Expected::Exit { stdout: None, .. }
                | Expected::Exit { stderr: None, .. }
        )
    });
    let silent = count(|it| matches!(it, Expected::NoCrash(Some(crash)) if crash.fault().needs_sanitizer()));
    if silent > 0 {
        note(format!(
            "In {silent} of the tests, only a build with -fsanitize=address is sure to show the error. On another they may pass."
        ));
    }
    if unsteady > 0 {
        note(format!(
            "In {unsteady} of the tests, a result changes from run to run or is too long, and is not checked."
        ));
    }
    let value = json!({
        "out": place.to_string_lossy(),
        "script": command.to_string_lossy(),
        "tests": scripts.len(),
        "crashes": crashes,
        "partlyChecked": unsteady,
    });
    out.show(&value, || {
        format!(
            "Tests    {}, of which {crashes} are for crashes\nRun      sh {} PROGRAM",
            scripts.len(),
            plain(&shell_word(&command))
        )
    })
}

/// Learns what each test should do. A known crash needs no run, and so no build.
fn record(
    args: &TestArgs,
    tests: &[Stored],
    cancel: &AtomicBool,
    progress: &Progress,
) -> Result<Vec<ShellTest>> {
    let is_needed = tests.iter().any(|test| test.crash.is_none());
    let subject = is_needed.then(|| args.subject(tests, cancel, progress)).transpose()?;
    let (mut scripts, mut seen) = (Vec::new(), HashSet::new());
    for (done, test) in tests.iter().enumerate() {
        progress.doing(&format!("running test {} of {}", done + 1, tests.len()));
        let input = subject.as_ref().map_or_else(|| test.input.clone(), |subject| subject.input_of(test));
        let expected = match subject.as_ref().filter(|_| test.crash.is_none()) {
            Some(subject) => observe(subject, &input, args.timeout, cancel)?,
            None => Expected::NoCrash(test.crash.clone()),
        };
        if seen.insert(name_of(&input)) {
            scripts.push(ShellTest { input, expected, timeout: args.timeout });
        }
    }
    if let Some(subject) = &subject {
        std::thread::sleep(PAUSE);
        let count = scripts.len();
        for (done, script) in scripts.iter_mut().enumerate() {
            progress.doing(&format!("running test {} of {count} again", done + 1));
            if let Expected::Exit { .. } = script.expected {
                script.expected.keep_what_holds_in(observe(subject, &script.input, args.timeout, cancel)?);
            }
        }
    }
    Ok(scripts)
}

fn observe(subject: &Subject, input: &Input, timeout: Duration, cancel: &AtomicBool) -> Result<Expected> {
    let mut executor = subject.plain(timeout, cancel);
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

/// An earlier export may be replaced, and nothing else.
fn check_is_ours(path: &Path) -> Result<()> {
    let Ok(file) = fs::File::open(path) else { return Ok(()) };
    let mut start = Vec::new();
    file.take(256).read_to_end(&mut start).with_context(|| format!("cannot read {}", path.display()))?;
    let is_ours = String::from_utf8_lossy(&start).contains(SHELL_TEST_MARK);
    ensure!(
        is_ours,
        "{} is there, and was not written by `inquest export`; choose another --out",
        path.display()
    );
    Ok(())
}

fn write(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, text)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))
}
