//! The interfaces that each language implements for the search, and the data that passes through them.

use std::collections::BTreeMap;
use std::time::Duration;

use inquest_source::Language;
use inquest_stacktrace::Trace;
use inquest_symex_search::Outcome;
use serde::Deserialize;

use crate::{ProjectAnalysis, Script, TargetFailure};

/// An error that stops a runner. A test that fails or hangs is not an error.
pub type Error = inquest_symex_search::ExecutorError;

/// Pairs of a value's source text and its replacement, in the order in which the values appear in the test.
pub type Replacements = Vec<(String, String)>;

/// Writes and parses the small pieces of code that the search generates.
pub trait Dialect {
    fn language(&self) -> Language;

    /// Whether a test has to be compiled before it can run.
    fn is_compiled(&self) -> bool {
        false
    }

    /// Returns the value of a string literal, or `None` if the literal interpolates code.
    fn text_of(&self, literal: &str) -> Option<String>;

    /// Writes `text` as a literal of the same type as the literal `like`.
    fn literal(&self, text: &str, like: &str) -> String;

    /// Writes a keyword argument. Returns `None` if the language has only positional arguments.
    fn keyword_argument(&self, _name: &str, _value: &str) -> Option<String> {
        None
    }

    /// Writes a member of an object literal. Returns `None` unless the language passes options in such literals.
    fn member(&self, _name: &str, _value: &str) -> Option<String> {
        None
    }

    /// A statement that does nothing, for a block that would otherwise be empty.
    fn empty_statement(&self) -> &'static str;

    /// Templates for expressions that derive a new value from an existing one, which is written as `{}`.
    fn conversions(&self) -> &'static [&'static str];

    /// The names of the language's built-in types, as error messages spell them.
    fn type_names(&self) -> &'static [&'static str];

    /// Whether a file of the repository belongs to its tests.
    fn is_test(&self, path: &str) -> bool;

    /// The function name that a stack trace shows for code outside all functions.
    fn top_level(&self) -> &'static str {
        "<top level>"
    }

    /// Whether a frame with this name may be code outside the file's named functions, such as a class body or a lambda.
    fn is_nameless(&self, function: &str, _file: &str) -> bool {
        function.is_empty()
    }

    /// Whether a top-level line only starts the program, without passing it any data.
    fn is_launch(&self, _line: &str) -> bool {
        false
    }

    /// Writes a complete test file that runs the script. Also returns the line on which the script begins.
    fn write_test(
        &self,
        script: &Script,
        analysis: &ProjectAnalysis,
        target_failure: &TargetFailure,
    ) -> (String, u32);
}

/// Runs tests at one commit, always in the sandbox.
pub trait Runner {
    /// Matches the report to the files of this commit. Returns `None` if no frame is in production code.
    fn target_failure(&mut self, report: &Trace) -> Option<TargetFailure>;

    /// Collects the initial scripts, and sets up later runs to record how close they come to the failure. `tests` are
    /// additional tests to start from.
    fn analyse(
        &mut self,
        target_failure: &TargetFailure,
        tests: &[String],
        time: Duration,
    ) -> Result<ProjectAnalysis, Error>;

    /// Loads what a test needs before its first statement, so that similar tests start quickly.
    fn warm_up(&mut self, _test: &str) -> Result<(), Error> {
        Ok(())
    }

    /// Whether a test can run without being compiled first. That is true of a test that differs from a compiled test
    /// only in its strings and numbers.
    fn is_ready(&mut self, _test: &str) -> bool {
        true
    }

    /// Compiles tests in one batch, which takes little longer than compiling one test. A test that was not compiled in
    /// advance is compiled when it runs.
    fn compile(&mut self, _tests: &[String], _wants: RunOptions) -> Result<(), Error> {
        Ok(())
    }

    /// Runs a concolic solver on the test's machine code for about `time`, to find other values for the test's
    /// literals. A runtime without such a solver returns no solutions.
    fn solve(&mut self, _test: &str, _time: Duration) -> Result<Vec<Replacements>, Error> {
        Ok(Vec::new())
    }

    /// Starts a new process, with nothing loaded and with new random seeds.
    fn restart(&mut self) -> Result<(), Error>;

    fn run(&mut self, test: &str, run_options: RunOptions) -> Result<Observation, Error>;
}

/// How to run a test, and what to record in addition to its features.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunOptions {
    pub timeout: Duration,
    /// Whether the test needs a process in which no other test has run.
    pub is_fresh: bool,
    /// Whether the test must be compiled exactly as it is written, with its literals in the code.
    pub is_exact: bool,
    pub comparisons: bool,
    pub types: bool,
    pub lines: bool,
    pub output: bool,
}

/// What a runner recorded during one run of a test.
#[derive(Clone, Debug)]
pub struct Observation {
    /// How the run ended. A stack trace has only the frames in the commit's files and in the test, with paths relative
    /// to the repository's root.
    pub outcome: Outcome,
    /// The line of the test file at which the test failed.
    pub failing_line: Option<u32>,
    /// One number for each piece of code that ran, and for each new kind of value seen in the report's frames.
    pub features: Vec<u64>,
    /// The largest number of the report's frames that were on the stack at the same time.
    pub depth: u32,
    /// How many variables of those frames had their reported values.
    pub agreement: u32,
    pub comparisons: Vec<ObservedComparison>,
    /// The branch distance of each numeric comparison in the report's functions: its feature, and the left operand
    /// minus the right operand when they were closest. Gaps are recorded only together with the comparisons.
    pub gaps: Vec<(u64, f64)>,
    /// The class and base classes of each variable, if the test passed.
    pub types: BTreeMap<String, Vec<String>>,
    pub lines: Vec<ExecutedLines>,
    /// The value of each statement, one per line, if the test passed. Empty if the runtime cannot record values.
    pub output: String,
    /// The time spent compiling the test and starting a process, which a second run would not need.
    pub waiting: Duration,
}

/// Two unequal values that the code compared, or a variable's actual value and its reported value.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ObservedComparison {
    pub left: Operand,
    pub right: Operand,
    /// Whether the comparison was in one of the report's functions.
    pub is_near: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum Operand {
    Number(f64),
    Text(String),
}

/// The lines that ran in one function.
#[derive(Clone, Debug, Deserialize)]
pub struct ExecutedLines {
    pub path: String,
    pub function: String,
    pub lines: Vec<u32>,
    /// The kinds of value that the lines computed, such as "`size` is None", each with its line.
    pub values: Vec<(u32, String)>,
}

impl Observation {
    /// The observation of a run that recorded only its outcome.
    pub fn of(outcome: Outcome) -> Self {
        let (features, comparisons, gaps, types, lines) = Default::default();
        Self {
            outcome,
            failing_line: None,
            features,
            depth: 0,
            agreement: 0,
            comparisons,
            gaps,
            types,
            lines,
            output: String::new(),
            waiting: Duration::ZERO,
        }
    }
}
