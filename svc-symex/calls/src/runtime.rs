//! What the search needs of a language.

use std::collections::BTreeMap;
use std::time::Duration;

use inquest_source::Language;
use inquest_stacktrace::Trace;
use inquest_symex_search::Outcome;
use serde::Deserialize;

use crate::{Aim, Script, Survey};

/// Why a runner cannot go on. A test that fails or hangs is no error.
pub type Error = inquest_symex_search::ExecutorError;

/// Values of a test as they are written, in their order there, each with what takes its place.
pub type Replacements = Vec<(String, String)>;

/// Writes and reads the small pieces of code that the search makes up.
pub trait Dialect {
    fn language(&self) -> Language;

    /// Whether a test has to be compiled before it can run.
    fn is_compiled(&self) -> bool {
        false
    }

    /// The text that a literal stands for. A literal with code in it has none.
    fn text_of(&self, literal: &str) -> Option<String>;

    /// A literal for this text, of the same type as the literal `like`.
    fn literal(&self, text: &str, like: &str) -> String;

    /// There is none in a language whose arguments have only positions.
    fn keyword_argument(&self, _name: &str, _value: &str) -> Option<String> {
        None
    }

    /// A member of a literal in braces, in a language in which such literals carry options.
    fn member(&self, _name: &str, _value: &str) -> Option<String> {
        None
    }

    /// A line that does nothing, for a block that would otherwise be empty.
    fn empty_statement(&self) -> &'static str;

    /// Expressions that make another value of the one that is written as `{}`.
    fn conversions(&self) -> &'static [&'static str];

    /// The names that messages give to the language's own types.
    fn type_names(&self) -> &'static [&'static str];

    /// Whether a file of the repository belongs to its tests.
    fn is_test(&self, path: &str) -> bool;

    /// The name that a trace gives to the code outside all functions.
    fn top_level(&self) -> &'static str {
        "<top level>"
    }

    /// Whether a frame of this name may be code that is no function of the file, such as a class's body or a lambda.
    fn is_nameless(&self, function: &str, _file: &str) -> bool {
        function.is_empty()
    }

    /// Whether a line outside all functions only starts the program, and gives it no data.
    fn is_launch(&self, _line: &str) -> bool {
        false
    }

    /// The file of a test that runs the script, and the line of that file on which the script begins.
    fn write_test(&self, script: &Script, survey: &Survey, aim: &Aim) -> (String, u32);
}

/// Runs tests at one commit, always in the sandbox.
pub trait Runner {
    /// The report as this commit sees it. There is none if no frame of it is in the product.
    fn aim(&mut self, report: &Trace) -> Option<Aim>;

    /// Finds what to start from, and makes later runs tell how close they come. `tests` are further tests to start from.
    fn survey(&mut self, aim: &Aim, tests: &[String], time: Duration) -> Result<Survey, Error>;

    /// Loads what a test needs before its first statement, so that tests like it start quickly.
    fn warm_up(&mut self, _test: &str) -> Result<(), Error> {
        Ok(())
    }

    /// Whether a test can run without being compiled first. One that differs from a compiled one only in its
    /// strings and numbers can.
    fn is_ready(&mut self, _test: &str) -> bool {
        true
    }

    /// Compiles tests together, which takes little longer than compiling one. Otherwise each is compiled when it runs.
    fn compile(&mut self, _tests: &[String], _wants: Wants) -> Result<(), Error> {
        Ok(())
    }

    /// Has a solver that traces the machine's own code look for other values of a test's literals, in about this time.
    /// A runtime without one gives no answers.
    fn solve(&mut self, _test: &str, _time: Duration) -> Result<Vec<Replacements>, Error> {
        Ok(Vec::new())
    }

    /// Begins again in a new process, which has loaded nothing and draws its random numbers anew.
    fn restart(&mut self) -> Result<(), Error>;

    fn run(&mut self, test: &str, wants: Wants) -> Result<Observation, Error>;
}

/// How to run a test, and what to record beside its features.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wants {
    pub timeout: Duration,
    /// No earlier test may have run in the same process.
    pub is_fresh: bool,
    /// It must be compiled just as it is written, with its own literals.
    pub is_exact: bool,
    pub comparisons: bool,
    pub types: bool,
    pub lines: bool,
    pub output: bool,
}

#[derive(Clone, Debug)]
pub struct Observation {
    /// A trace has only the frames in the commit's files and in the test, with their paths from the root.
    pub outcome: Outcome,
    /// The line of the test at which it failed.
    pub failing_line: Option<u32>,
    /// A number for each piece of code that ran, and for each new sort of value at the report's frames.
    pub features: Vec<u64>,
    /// The most of the report's frames that were on the stack at once.
    pub depth: u32,
    /// How many variables of those frames had their reported values.
    pub agreement: u32,
    pub comparisons: Vec<Compared>,
    /// For each comparison of numbers in the report's functions, by its feature: the left side less the right,
    /// where they came closest. It is recorded with the comparisons.
    pub gaps: Vec<(u64, f64)>,
    /// For each variable of a test that passed, its class and that class's bases.
    pub types: BTreeMap<String, Vec<String>>,
    pub lines: Vec<RanLines>,
    /// The values of the statements of a test that passed, each on a line. It is empty where a runtime cannot tell.
    pub output: String,
    /// The time for compiling it and for starting a process, which a next run would not need.
    pub waiting: Duration,
}

/// Two values that were compared and differ, or the value of a variable and the one that the report has for it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Compared {
    pub left: Operand,
    pub right: Operand,
    /// Whether that was in one of the report's functions.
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
pub struct RanLines {
    pub path: String,
    pub function: String,
    pub lines: Vec<u32>,
    /// The sorts of value that the lines computed, such as "`size` is None", each with its line.
    pub values: Vec<(u32, String)>,
}

impl Observation {
    /// That of a run which recorded nothing.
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
