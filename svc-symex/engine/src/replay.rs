//! Plain runs of given inputs, with their outcomes and the lines that they cover.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use inquest_stacktrace::{Frame, Trace};
use inquest_symex_runner::{self as runner, Input, Program, Runner, RunnerConfig};

use crate::lcov::Tally;
use crate::report::{Report, Symbols, is_system_header};
use crate::{Build, Error, HANG, Likeness};

/// A line of source, with the path as the binary has it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Line {
    pub file: String,
    pub line: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Exited(i32),
    /// The kind of crash and the program's own frames, innermost first.
    Crashed(Trace),
    /// The run was ended for passing a limit on time, memory or output.
    TimedOut,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TestRun {
    pub input: Input,
    pub outcome: Outcome,
    /// Sorted.
    pub lines: Vec<Line>,
}

/// Runs inputs on one instrumented binary, in the sandbox.
pub struct Replayer {
    runner: Runner,
    symbols: Symbols,
    tally: Tally,
}

impl Replayer {
    pub fn open(binary: &Path, run_timeout: Duration) -> Result<Replayer, Error> {
        Self::open_reading(binary, run_timeout, &[])
    }

    /// `readable` is as in [`Options`](crate::Options).
    pub fn open_reading(
        binary: &Path,
        run_timeout: Duration,
        readable: &[PathBuf],
    ) -> Result<Replayer, Error> {
        let program = Arc::new(Program::load(binary)?);
        let symbols = Symbols::of(&program);
        let config =
            RunnerConfig { timeout: run_timeout, readable: readable.to_vec(), ..RunnerConfig::default() };
        Ok(Replayer { runner: Runner::start(program, config)?, symbols, tally: Tally::default() })
    }

    pub fn has_address_sanitizer(&self) -> bool {
        self.runner.program().has_address_sanitizer()
    }

    /// Runs an input, and counts what it covers towards [`Replayer::lcov`].
    pub fn measure(&mut self, input: &Input) -> Result<Outcome, Error> {
        let outcome = Outcome::of(&self.runner.run(input)?);
        // Only the slower kind of run tells how far the last block came.
        let stops_short = matches!(outcome, Outcome::Crashed(_));
        let reached = if stops_short { Some(self.runner.lines(input)?.1) } else { None };
        self.tally.add(self.runner.program(), self.runner.hits(), reached.as_deref());
        Ok(outcome)
    }

    /// The lines, functions and branches of the program, with how often the measured runs passed each.
    /// `name` gives a source file's path in the result, or nothing to leave the file out.
    pub fn lcov(&self, name: impl Fn(&str) -> Option<&str>) -> String {
        self.tally.lcov(self.runner.program(), name)
    }

    pub fn run(&mut self, input: &Input) -> Result<TestRun, Error> {
        TestRun::of(&mut self.runner, input)
    }

    /// As [`Replayer::run`], but a run that does not end has crashed, with the kind [`HANG`].
    pub fn run_expecting_hang(&mut self, input: &Input) -> Result<TestRun, Error> {
        TestRun::of_possible_hang(&mut self.runner, input)
    }

    /// Every line that has instrumented code, sorted.
    pub fn lines(&self) -> Vec<Line> {
        let program = self.runner.program();
        let lines: BTreeSet<_> = program.blocks.iter().flat_map(|block| &block.lines).copied().collect();
        named_lines(program, lines)
    }

    /// How much an outcome of this binary resembles a report.
    pub fn likeness(&self, report: &Trace, outcome: &Outcome, build: Build) -> Likeness {
        match outcome {
            Outcome::Crashed(crash) => Report::new(report, &self.symbols, build).likeness(crash),
            Outcome::Exited(_) | Outcome::TimedOut => Likeness::Different,
        }
    }
}

impl TestRun {
    pub(crate) fn of(runner: &mut Runner, input: &Input) -> Result<TestRun, Error> {
        let (outcome, lines) = runner.lines(input)?;
        Ok(TestRun {
            input: input.clone(),
            outcome: Outcome::of(&outcome),
            lines: named_lines(runner.program(), lines),
        })
    }

    pub(crate) fn of_possible_hang(runner: &mut Runner, input: &Input) -> Result<TestRun, Error> {
        let outcome = match runner.run_locating_hang(input)? {
            (runner::Outcome::TimedOut, frames) if frames.is_empty() => Outcome::TimedOut,
            (runner::Outcome::TimedOut, frames) => Outcome::Crashed(trace_of_hang(&frames)),
            _ => return Self::of(runner, input),
        };
        Ok(TestRun {
            input: input.clone(),
            outcome,
            lines: named_lines(runner.program(), runner.entered_lines()),
        })
    }
}

impl Outcome {
    pub fn of(outcome: &runner::Outcome) -> Self {
        match outcome {
            runner::Outcome::Exited(status) => Outcome::Exited(*status),
            runner::Outcome::Crashed(crash) => Outcome::Crashed(trace_of(crash)),
            runner::Outcome::TimedOut | runner::Outcome::Killed(_) => Outcome::TimedOut,
        }
    }
}

pub(crate) fn trace_of(crash: &runner::Crash) -> Trace {
    trace_with(crash.kind.to_string(), &crash.frames)
}

/// The trace of a run that was stuck in these frames.
pub fn trace_of_hang(frames: &[runner::Frame]) -> Trace {
    trace_with(HANG.to_owned(), frames)
}

/// Code from the system's headers is left out: every bad `vector::at` of a program would fail in one place.
fn trace_with(kind: String, frames: &[runner::Frame]) -> Trace {
    let is_own = |frame: &&runner::Frame| !is_system_header(&frame.file);
    let frame = |frame: &runner::Frame| Frame {
        function: frame.function.clone(),
        file: frame.file.clone(),
        line: (frame.line > 0).then_some(frame.line),
        ..Frame::default()
    };
    Trace { kind, frames: frames.iter().filter(is_own).map(frame).collect(), ..Trace::default() }
}

fn named_lines(program: &Program, lines: impl IntoIterator<Item = runner::Line>) -> Vec<Line> {
    let name = |line: runner::Line| Line { file: program.file_path(line.file).to_owned(), line: line.line };
    let mut lines: Vec<Line> = lines.into_iter().map(name).collect();
    lines.sort();
    lines.dedup();
    lines
}
