//! Reads spectra: a matrix in GZoltar's layout (`matrix`, `lists`), or coverage files with the tests'
//! outcomes in JUnit's XML.
//!
//! Each format has a reader that adds to one [`Coverage`]. A file's content says which (`format`).

mod clover;
mod cobertura;
mod coverage;
mod coverage_py;
mod format;
mod go;
mod jacoco;
mod junit;
mod lcov;
mod lists;
mod matrix;
mod outcomes;
mod text;
mod xml;

use std::io;
use std::path::{Path, PathBuf};

pub use coverage::Coverage;
use format::Format;
use text::Text;
use walkdir::WalkDir;

use crate::spectra::{MAX_TESTS, Spectra, SpectraError};

/// Where GZoltar leaves its text report, below the directories that people name.
const REPORT_DIRECTORIES: [&str; 4] = ["", "txt", "sfl/txt", "gzoltar/sfl/txt"];
const ENDINGS: [&str; 6] = ["", ".txt", ".csv", ".gz", ".txt.gz", ".csv.gz"];
const EXPECTED: &str = "give a matrix and a spectra file, a GZoltar directory, or each test's coverage with the outcomes in JUnit XML";

/// Spectra, and what was amiss in the files that they came from.
#[derive(Debug)]
pub struct Reading {
    pub spectra: Spectra,
    pub warnings: Vec<String>,
}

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
    #[error("this is the coverage of a whole suite, and ranking needs that of each test: {advice}")]
    WholeSuite { advice: &'static str },
    #[error("nothing says which tests fail: add their results in JUnit XML, or name each with --failing")]
    NoOutcomes,
    #[error(
        "no test of the coverage, such as {covered:?}, has the name of a result, such as {result:?}: {advice}"
    )]
    NoMatch { covered: String, result: String, advice: &'static str },
    #[error(
        "{covered:?} may be the test {passed:?}, which passed, or {failed:?}, which failed: name it in full"
    )]
    Ambiguous { covered: String, passed: String, failed: String },
    #[error("no test has the name {name:?}; one is named {example:?}")]
    UnknownTest { name: String, example: String },
    #[error(transparent)]
    Spectra(#[from] SpectraError),
}

/// Reads files and directories in any order. A path of `-` is standard input, and any file may be gzipped.
/// `failing` names the tests that fail, for coverage that comes without results.
pub fn read_spectra(inputs: &[PathBuf], failing: &[String]) -> Result<Reading, ReadError> {
    let wrong = |problem| Err(ReadError::WrongInputs { problem });
    if inputs.iter().filter(|path| inquest_text::is_stdin(path)).count() > 1 {
        return wrong("only one input can be standard input");
    }
    let (mut coverage, mut plain, mut matrices) = (Coverage::default(), Vec::new(), Vec::new());
    for path in inputs {
        if !path.is_dir() {
            plain.extend(read_coverage(Text::open(path)?, &mut coverage)?);
        } else if let Some(spectra) = read_gzoltar(path)? {
            matrices.push(spectra);
        } else {
            read_directory(path, &mut coverage)?;
        }
        if let Some(text) = plain.first().filter(|_| plain.len() > 2 || !coverage.is_empty()) {
            let what = "neither coverage nor results in a format that Inquest reads";
            return Err(ReadError::Unsupported { path: text.path.clone(), what });
        }
    }
    let spectra = match (matrices.pop(), plain.pop(), plain.pop()) {
        (None, None, _) => return outcomes::join(coverage, failing),
        _ if !failing.is_empty() => return wrong("a matrix has its own outcomes, so --failing has no place"),
        (Some(_), ..) if inputs.len() > 1 => return wrong("a GZoltar directory must be the only input"),
        (Some(spectra), ..) => spectra,
        (None, Some(_), None) => return wrong("one file is not enough"),
        (None, Some(second), Some(first)) => {
            match (matrix::recognises(first.opening()), matrix::recognises(second.opening())) {
                (true, true) => return wrong("both files are matrices"),
                (false, true) => matrix::read(second, lists::read_names(first)?, None)?,
                (_, false) => matrix::read(first, lists::read_names(second)?, None)?,
            }
        }
    };
    Ok(Reading { spectra, warnings: Vec::new() })
}

/// Whether a line's count shows that it ran. Counters that threads race on, or that overflow, end up below zero.
fn has_run(count: f64) -> bool {
    count != 0.0
}

/// Gives back a file that is neither coverage nor results.
fn read_coverage(text: Text, coverage: &mut Coverage) -> Result<Option<Text>, ReadError> {
    match Format::of(text.opening()) {
        Ok(Some(format)) => format.read(text, coverage).map(|()| None),
        Ok(None) if text.opening().trim_ascii().is_empty() && format::has_coverage_ending(&text.path) => {
            coverage
                .warn(format!("{} is empty: a run that crashes may write no coverage", text.path.display()));
            Ok(None)
        }
        Ok(None) => Ok(Some(text)),
        Err(what) => Err(ReadError::Unsupported { path: text.path, what }),
    }
}

/// Reads the files of known formats below a directory, and passes over the rest.
fn read_directory(directory: &Path, coverage: &mut Coverage) -> Result<(), ReadError> {
    let mut found = 0;
    for (count, entry) in
        WalkDir::new(directory).follow_links(true).sort_by_file_name().into_iter().enumerate()
    {
        let entry =
            entry.map_err(|error| ReadError::Io { path: directory.to_owned(), source: error.into() })?;
        if count > 2 * MAX_TESTS {
            return Err(SpectraError::TooLarge { what: "files", limit: 2 * MAX_TESTS }.into());
        }
        if entry.file_type().is_file() {
            match read_coverage(Text::open(entry.path())?, coverage) {
                Ok(None) => found += 1,
                Ok(Some(_)) | Err(ReadError::Unsupported { .. }) => {}
                Err(error) => return Err(error),
            }
        }
    }
    let wanted = "matrix, coverage or results";
    if found > 0 { Ok(()) } else { Err(ReadError::Missing { directory: directory.to_owned(), wanted }) }
}

fn read_gzoltar(root: &Path) -> Result<Option<Spectra>, ReadError> {
    let mut directories = REPORT_DIRECTORIES.iter().map(|below| root.join(below));
    let Some((directory, matrix)) =
        directories.find_map(|directory| find_file(&directory, "matrix").map(|it| (directory, it)))
    else {
        return Ok(None);
    };
    let missing = || ReadError::Missing {
        directory: directory.clone(),
        wanted: "file named spectra beside its matrix",
    };
    let spectra = find_file(&directory, "spectra").ok_or_else(missing)?;
    let tests =
        find_file(&directory, "tests").map(|path| lists::read_tests(Text::open(&path)?)).transpose()?;
    matrix::read(Text::open(&matrix)?, lists::read_names(Text::open(&spectra)?)?, tests).map(Some)
}

fn find_file(directory: &Path, stem: &str) -> Option<PathBuf> {
    ENDINGS.iter().map(|ending| directory.join(format!("{stem}{ending}"))).find(|path| path.is_file())
}
