//! What the search needs of a language.

use std::collections::BTreeMap;
use std::time::Duration;

use inquest_source::Language;
use inquest_symex_search::Outcome;
use serde::Deserialize;

use crate::{Aim, Script, Survey};

/// Why a runner cannot go on. A test that fails or hangs is no error.
pub type Error = inquest_symex_search::ExecutorError;

/// Writes and reads the small pieces of code that the search makes up.
pub trait Dialect {
    fn language(&self) -> Language;

    /// The text that a literal stands for. A literal with code in it has none.
    fn text_of(&self, literal: &str) -> Option<String>;

    /// A literal for this text, of the same type as the literal `like`.
    fn literal(&self, text: &str, like: &str) -> String;

    fn keyword_argument(&self, name: &str, value: &str) -> String;

    /// A line that does nothing, for a block that would otherwise be empty.
    fn empty_statement(&self) -> &'static str;

    /// Expressions that make another value of the one that is written as `{}`.
    fn conversions(&self) -> &'static [&'static str];

    /// The names that messages give to the language's own types.
    fn type_names(&self) -> &'static [&'static str];

    /// Whether a file of the repository belongs to its tests.
    fn is_test(&self, path: &str) -> bool;

    /// The name that a trace gives to the code outside all functions.
    fn top_level(&self) -> &'static str;

    /// Whether a frame of this name may be code that is no function of the file, such as a class's body or a lambda.
    fn is_nameless(&self, function: &str, file: &str) -> bool;

    /// Whether a line outside all functions only starts the program, and gives it no data.
    fn is_launch(&self, line: &str) -> bool;

    /// The file of a test that runs the script, and the line of that file on which the script begins.
    fn write_test(&self, script: &Script, survey: &Survey, aim: &Aim) -> (String, u32);
}

/// Runs tests at one commit, always in the sandbox.
pub trait Runner {
    /// Finds what to start from, and makes later runs tell how close they come. `tests` are further tests to start from.
    fn survey(&mut self, aim: &Aim, tests: &[String], time: Duration) -> Result<Survey, Error>;

    /// Loads what a test needs before its first statement, so that tests like it start quickly.
    fn warm_up(&mut self, test: &str) -> Result<(), Error>;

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
    pub comparisons: bool,
    pub types: bool,
    pub lines: bool,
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
        }
    }
}
