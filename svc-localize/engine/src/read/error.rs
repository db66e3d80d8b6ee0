//! Why the user's files could not be read as spectra.

use std::io;
use std::path::PathBuf;

use crate::SpectraError;

const EXPECTED: &str = "give a matrix and a spectra file, a GZoltar directory, or each test's coverage with the outcomes in JUnit XML";

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("{}, line {line}: {problem}", path.display())]
    Malformed { path: PathBuf, line: usize, problem: String },
    #[error("{}: {problem}", path.display())]
    Damaged { path: PathBuf, problem: String },
    #[error("{} is {what}: {EXPECTED}", path.display())]
    Unsupported { path: PathBuf, what: &'static str },
    #[error("{} holds no {wanted}: {EXPECTED}", directory.display())]
    Missing { directory: PathBuf, wanted: &'static str },
    #[error("{problem}: {EXPECTED}")]
    WrongInputs { problem: &'static str },
    #[error("{} lists {listed} tests, but {} has {rows} rows", tests.display(), matrix.display())]
    TestCount { tests: PathBuf, listed: usize, matrix: PathBuf, rows: usize },
    #[error("this is the coverage of a whole suite, but ranking needs the coverage of each test: {hint}")]
    WholeSuite { hint: &'static str },
    #[error("nothing says which tests fail: add their results in JUnit XML, or name each with --failing")]
    NoOutcomes,
    #[error(
        "no test of the coverage, such as {covered:?}, has the name of a result, such as {result:?}: {hint}"
    )]
    NoMatch { covered: String, result: String, hint: &'static str },
    #[error(
        "{covered:?} may be the test {passed:?}, which passed, or {failed:?}, which failed: name it in full"
    )]
    Ambiguous { covered: String, passed: String, failed: String },
    #[error("no test has the name {name:?}; one is named {example:?}")]
    UnknownTest { name: String, example: String },
    #[error(transparent)]
    Spectra(#[from] SpectraError),
}
