//! Runs stored tests in the sandbox, and records how each run ended.

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use inquest_client::Progress;
use inquest_stacktrace::{FaultKind, Frame, HANG, Trace};
use inquest_symex::{in_repository, with_repository_paths};
use inquest_symex_engine::{self as engine, Replayer, directory::Stored};
use inquest_symex_search::{Executor, Outcome, Run};
use serde::Serialize;

use crate::{inputs, program::RunSettings, record, script_test::ScriptTest};

/// How long a hanging test is run again to find the location of the hang.
const LOCATE_HANG_TIME: Duration = Duration::from_secs(1);

/// The tests to replay.
pub struct Tests {
    inputs: Vec<Stored>,
    scripts: Vec<ScriptTest>,
}

/// The result of one test.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replayed {
    pub test: String,
    pub outcome: OutcomeKind,
    pub exit_code: Option<i32>,
    /// The kind of crash, or the reason why the program was stopped.
    pub kind: Option<String>,
    pub frames: Vec<Frame>,
    /// The kind of crash that the test caused when it was generated.
    pub recorded_kind: Option<String>,
    #[serde(skip)]
    pub recorded_fault: Option<FaultKind>,
    pub stdout: String,
    pub stderr: String,
}

/// How a run ended, as the JSON output names it.
#[derive(Serialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum OutcomeKind {
    Exited,
    Crashed,
    /// The run was killed, or exceeded a limit of the sandbox.
    Stopped,
}

impl Tests {
    /// Reads the tests at these paths. Each path is an input, a directory of inputs, or a generated source file.
    pub fn read(paths: &[PathBuf], progress: &dyn Progress) -> Result<Self> {
        let (mut scripts, mut others) = (Vec::new(), Vec::new());
        for path in paths {
            // The directory that was given to `investigate --out` stands for the reproducer in it.
            let path = record::single_investigation_in(path)?;
            match ScriptTest::find(&path) {
                Some(script) => scripts.push(script),
                None => others.push(path),
            }
        }
        Ok(Self { inputs: inputs::read(&others, progress)?, scripts })
    }

    /// Runs every test. With `lcov`, it also writes their coverage to that file.
    pub fn replay(
        &self,
        settings: &RunSettings,
        lcov: Option<&Path>,
        cancel: &AtomicBool,
        progress: &dyn Progress,
    ) -> Result<Vec<Replayed>> {
        let mut all = Vec::new();
        if !self.inputs.is_empty() || self.scripts.is_empty() {
            all = replay_inputs(&self.inputs, settings, lcov, cancel, progress)?;
        }
        for script in &self.scripts {
            ensure!(lcov.is_none(), "--lcov is for C and C++; `inquest spectra collect` covers other tests");
            all.push(Replayed::new(&script.path, None, script.run(settings, cancel, progress)?));
        }
        Ok(all)
    }
}

fn replay_inputs(
    tests: &[Stored],
    settings: &RunSettings,
    lcov: Option<&Path>,
    cancel: &AtomicBool,
    progress: &dyn Progress,
) -> Result<Vec<Replayed>> {
    let (program, timeout) = (settings.prepare(tests, cancel, progress)?, settings.timeout);
    let open = || Replayer::open_with_access(&program.path, timeout, &program.readable, &program.env);
    let mut measurer = lcov.map(|_| open()).transpose()?;
    // Only an instrumented binary reports its stack. Any other file is run directly, which fails if it is not
    // executable.
    let mut instrumented = match open() {
        Err(engine::Error::Load(_)) => None,
        opened => Some(opened?),
    };
    let mut plain = program.plain_executor(timeout, cancel);
    let mut all = Vec::new();
    for test in tests {
        ensure!(!cancel.load(Ordering::Relaxed), "interrupted");
        progress.status(&format!("running test {} of {}", all.len() + 1, tests.len()));
        let input = program.input_of(test);
        let executor: &mut dyn Executor = match &mut instrumented {
            Some(replayer) => replayer,
            None => &mut plain,
        };
        let mut run = executor.execute(&input).map_err(anyhow::Error::from_boxed)?;
        if let (Outcome::TimedOut, Some(replayer)) = (&run.outcome, &mut instrumented) {
            run.outcome = Outcome::Failed(Box::new(replayer.locate_hang(&input, LOCATE_HANG_TIME)?));
        }
        let replayed = Replayed::new(&test.path, test.crash.as_ref(), run);
        if let Some(measurer) = measurer.as_mut().filter(|_| replayed.kind.as_deref() != Some(HANG)) {
            measurer.measure(&input)?;
        }
        all.push(replayed);
    }
    lcov.iter().zip(&measurer).try_for_each(|(path, measurer)| write_lcov(path, measurer))?;
    Ok(all)
}

fn write_lcov(path: &Path, measurer: &Replayer) -> Result<()> {
    let lcov = measurer.lcov(|file| in_repository(file).or(Some(file)));
    std::fs::write(path, lcov).with_context(|| format!("cannot write {}", path.display()))
}

impl Replayed {
    fn new(test: &Path, recorded: Option<&Trace>, run: Run) -> Self {
        let (outcome, exit_code, kind, frames) = match run.outcome {
            Outcome::Exited(code) => (OutcomeKind::Exited, Some(code), None, Vec::new()),
            Outcome::Failed(trace) => {
                let Trace { kind, frames, .. } = with_repository_paths(&trace);
                (OutcomeKind::Crashed, None, Some(kind), frames)
            }
            Outcome::TimedOut => (OutcomeKind::Crashed, None, Some(HANG.to_owned()), Vec::new()),
            stopped => (OutcomeKind::Stopped, None, Some(stopped.to_string()), Vec::new()),
        };
        let recorded_fault = recorded.map(Trace::fault);
        let [stdout, stderr] =
            [run.stdout, run.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let (test, recorded_kind) = (test.to_string_lossy().into_owned(), recorded.map(|it| it.kind.clone()));
        Self { test, outcome, exit_code, kind, frames, recorded_kind, recorded_fault, stdout, stderr }
    }
}
