//! Plain runs of given inputs, with their outcomes and the lines that they cover.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use inquest_stacktrace::{Comparison, Frame, HANG, Trace};
use inquest_symex_runner::{self as runner, Program, Runner, RunnerConfig};
use inquest_symex_search::{Executor, ExecutorError, Input, Outcome, Run};

use crate::lcov::Tally;
use crate::report::{Report, Symbols};
use crate::{Build, Error};

/// A line of source, with the path as the binary has it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Line {
    pub file: String,
    pub line: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TestRun {
    pub input: Input,
    pub outcome: Outcome,
    /// The lines that the run covered, sorted.
    pub lines: Vec<Line>,
}

/// Runs inputs on one instrumented binary, in the sandbox.
pub struct Replayer {
    runner: Runner,
    symbols: Symbols,
    tally: Tally,
    run_timeout: Duration,
}

impl Replayer {
    pub fn open(binary: &Path, run_timeout: Duration) -> Result<Replayer, Error> {
        Self::open_with_access(binary, run_timeout, &[], &BTreeMap::new())
    }

    /// Like [`Replayer::open`], with `readable` and `env` as described in [`Options`](crate::Options).
    pub fn open_with_access(
        binary: &Path,
        run_timeout: Duration,
        readable: &[PathBuf],
        env: &BTreeMap<String, String>,
    ) -> Result<Replayer, Error> {
        let program = Arc::new(Program::load(binary)?);
        let symbols = Symbols::of(&program);
        let config = RunnerConfig {
            timeout: run_timeout,
            readable: readable.to_vec(),
            env: env.clone(),
            ..RunnerConfig::default()
        };
        Ok(Replayer {
            runner: Runner::start(program, config)?,
            symbols,
            tally: Tally::default(),
            run_timeout,
        })
    }

    pub fn has_address_sanitizer(&self) -> bool {
        self.runner.program().has_address_sanitizer()
    }

    /// Runs an input, and counts what it covers towards [`Replayer::lcov`].
    pub fn measure(&mut self, input: &Input) -> Result<Outcome, Error> {
        let outcome = self.runner.run(input)?;
        // Only the slower `lines` run shows how much of the last block was executed.
        let stops_short = matches!(outcome, Outcome::Failed(_));
        let reached = if stops_short { Some(self.runner.lines(input)?.1) } else { None };
        self.tally.add(self.runner.program(), self.runner.hits(), reached.as_deref());
        Ok(outcome)
    }

    /// Formats the coverage of the measured runs as an LCOV tracefile, with lines, functions and branches. `name` maps
    /// a source path to its path in the result, or to `None` to omit the file.
    pub fn lcov(&self, name: impl Fn(&str) -> Option<&str>) -> String {
        self.tally.lcov(self.runner.program(), name)
    }

    /// The number of lines that the measured runs covered.
    ///
    /// A search's own count can be higher. It includes the whole block in which a run crashed, and runs in a reused
    /// process, which may cover other lines than they do in a new process.
    pub fn covered_line_count(&self) -> usize {
        self.tally.covered_line_count(self.runner.program())
    }

    /// Runs an input and returns only its outcome. This is faster than also collecting its lines.
    pub fn outcome(&mut self, input: &Input) -> Result<Outcome, Error> {
        Ok(self.runner.run(input)?)
    }

    pub fn run(&mut self, input: &Input) -> Result<TestRun, Error> {
        TestRun::of(&mut self.runner, input)
    }

    /// Like [`Replayer::run`], but reports a run that times out as a failure of the kind [`HANG`].
    pub fn run_expecting_hang(&mut self, input: &Input) -> Result<TestRun, Error> {
        TestRun::of_possible_hang(&mut self.runner, input)
    }

    /// Every line that has instrumented code, sorted.
    pub fn lines(&self) -> Vec<Line> {
        let program = self.runner.program();
        let lines: BTreeSet<_> = program.blocks.iter().flat_map(|block| &block.lines).copied().collect();
        named_lines(program, lines)
    }

    /// Compares a crash of this binary with a report.
    pub fn compare(&self, report: &Trace, crash: &Trace, build: Build) -> Comparison {
        Report::new(report, &self.symbols, build).compare(crash)
    }

    /// Runs an input for at most `time`, and returns the stack at which it is stuck.
    pub fn locate_hang(&mut self, input: &Input, time: Duration) -> Result<Trace, Error> {
        self.runner.set_timeout(time.min(self.run_timeout));
        let located = self.runner.run_locating_hang(input);
        self.runner.set_timeout(self.run_timeout);
        Ok(trace_of_hang(&located?.1))
    }
}

impl Executor for Replayer {
    fn execute(&mut self, input: &Input) -> Result<Run, ExecutorError> {
        Ok(self.runner.replay(input)?)
    }
}

impl TestRun {
    pub(crate) fn of(runner: &mut Runner, input: &Input) -> Result<TestRun, Error> {
        let (outcome, lines) = runner.lines(input)?;
        Ok(TestRun { input: input.clone(), outcome, lines: named_lines(runner.program(), lines) })
    }

    pub(crate) fn of_possible_hang(runner: &mut Runner, input: &Input) -> Result<TestRun, Error> {
        let outcome = match runner.run_locating_hang(input)? {
            (Outcome::TimedOut, frames) if frames.is_empty() => Outcome::TimedOut,
            (Outcome::TimedOut, frames) => Outcome::Failed(Box::new(trace_of_hang(&frames))),
            _ => return Self::of(runner, input),
        };
        Ok(TestRun {
            input: input.clone(),
            outcome,
            lines: named_lines(runner.program(), runner.entered_lines()),
        })
    }
}

/// The trace of a run that was stuck in these frames.
pub(crate) fn trace_of_hang(frames: &[Frame]) -> Trace {
    Trace { kind: HANG.to_owned(), frames: frames.to_vec(), ..Trace::default() }
}

fn named_lines(program: &Program, lines: impl IntoIterator<Item = runner::Line>) -> Vec<Line> {
    let name = |line: runner::Line| Line { file: program.file_path(line.file).to_owned(), line: line.line };
    let mut lines: Vec<Line> = lines.into_iter().map(name).collect();
    lines.sort();
    lines.dedup();
    lines
}
