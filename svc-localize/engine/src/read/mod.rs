//! Reads spectra from files: either a matrix in GZoltar's layout (`matrix`, `lists`), or coverage files together with
//! the tests' outcomes in JUnit XML.
//!
//! Each format has a reader that adds to one [`Coverage`]. The format is detected from a file's content (`format`).

mod case;
mod clover;
mod cobertura;
mod coverage;
mod coverage_py;
mod error;
mod format;
mod go;
mod jacoco;
mod junit;
mod lcov;
mod lists;
mod loaded;
mod matrix;
mod outcomes;
mod text;
mod xml;

use std::path::{Path, PathBuf};

pub use coverage::Coverage;
pub use error::ReadError;
use format::Format;
pub use loaded::LoadedSpectra;
use text::TextFile;
use walkdir::WalkDir;

use crate::spectra::{MAX_TESTS, Spectra, SpectraError};

/// The subdirectories in which GZoltar's text report is looked for.
const REPORT_DIRECTORIES: [&str; 4] = ["", "txt", "sfl/txt", "gzoltar/sfl/txt"];
const EXTENSIONS: [&str; 6] = ["", ".txt", ".csv", ".gz", ".txt.gz", ".csv.gz"];

/// Reads files and directories in any order. A path of `-` is standard input, and any file may be gzipped.
/// `failing` names the tests that fail, for coverage that comes without results.
pub fn read_spectra(inputs: &[PathBuf], failing: &[String]) -> Result<LoadedSpectra, ReadError> {
    let wrong = |problem| Err(ReadError::WrongInputs { problem });
    if inputs.iter().filter(|path| inquest_text::is_stdin(path)).count() > 1 {
        return wrong("only one input can be standard input");
    }
    let (mut coverage, mut plain, mut matrices) = (Coverage::default(), Vec::new(), Vec::new());
    for path in inputs {
        if !path.is_dir() {
            plain.extend(read_coverage(TextFile::open(path)?, &mut coverage)?);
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
        _ if !failing.is_empty() => {
            return wrong("a matrix has its own outcomes, so --failing does not apply");
        }
        (Some(_), ..) if inputs.len() > 1 => return wrong("a GZoltar directory must be the only input"),
        (Some(spectra), ..) => spectra,
        (None, Some(_), None) => return wrong("one file is not enough"),
        (None, Some(second), Some(first)) => {
            match (matrix::recognises(first.head()), matrix::recognises(second.head())) {
                (true, true) => return wrong("both files are matrices"),
                (false, true) => matrix::read(second, lists::read_names(first)?, None)?,
                (_, false) => matrix::read(first, lists::read_names(second)?, None)?,
            }
        }
    };
    Ok(LoadedSpectra { spectra, warnings: Vec::new() })
}

/// Reads a coverage or results file. A file that is neither is returned to the caller.
fn read_coverage(text: TextFile, coverage: &mut Coverage) -> Result<Option<TextFile>, ReadError> {
    match Format::of(text.head()) {
        Ok(Some(format)) => read_as(format, text, coverage).map(|()| None),
        Ok(None) if text.head().trim_ascii().is_empty() && format::has_coverage_extension(&text.path) => {
            coverage
                .warn(format!("{} is empty: a run that crashes may write no coverage", text.path.display()));
            Ok(None)
        }
        Ok(None) => Ok(Some(text)),
        Err(what) => Err(ReadError::Unsupported { path: text.path, what }),
    }
}

/// Reads the files of known formats below a directory, and skips all others.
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
            match read_coverage(TextFile::open(entry.path())?, coverage) {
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
        find_file(&directory, "tests").map(|path| lists::read_tests(TextFile::open(&path)?)).transpose()?;
    matrix::read(TextFile::open(&matrix)?, lists::read_names(TextFile::open(&spectra)?)?, tests).map(Some)
}

fn read_as(format: Format, text: TextFile, coverage: &mut Coverage) -> Result<(), ReadError> {
    if format != Format::Junit {
        coverage.format = Some(format);
    }
    match format {
        Format::Lcov => lcov::read(text, coverage),
        Format::CoveragePyData => coverage_py::read_data(text, coverage),
        Format::CoveragePyJson => coverage_py::read_json(text, coverage),
        Format::Cobertura => cobertura::read(text, coverage),
        Format::Clover => clover::read(text, coverage),
        Format::Jacoco => jacoco::read(text, coverage),
        Format::Go => go::read(text, coverage),
        Format::Junit => junit::read(text, coverage),
    }
}

fn find_file(directory: &Path, stem: &str) -> Option<PathBuf> {
    EXTENSIONS
        .iter()
        .map(|extension| directory.join(format!("{stem}{extension}")))
        .find(|path| path.is_file())
}
