//! Reads spectra in GZoltar's layout: a matrix, a list of elements, and perhaps a list of tests.

mod lists;
mod matrix;
mod text;

use std::io;
use std::path::{Path, PathBuf};

use crate::spectra::{Spectra, SpectraError};
use text::Text;

/// Where GZoltar leaves its text report, below the folders that people name.
const REPORT_FOLDERS: [&str; 4] = ["", "txt", "sfl/txt", "gzoltar/sfl/txt"];
const ENDINGS: [&str; 6] = ["", ".txt", ".csv", ".gz", ".txt.gz", ".csv.gz"];
const EXPECTED: &str = "give a matrix and a spectra file, or a GZoltar folder that holds them";

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("{}, line {line}: {problem}", path.display())]
    Malformed { path: PathBuf, line: usize, problem: String },
    #[error("{} is {format}, which Inquest does not read: {EXPECTED}", path.display())]
    Unsupported { path: PathBuf, format: &'static str },
    #[error("{} holds no file named {stem}, {stem}.txt, {stem}.csv or {stem}.gz: {EXPECTED}", folder.display())]
    Missing { folder: PathBuf, stem: &'static str },
    #[error("{problem}: {EXPECTED}")]
    WrongInputs { problem: &'static str },
    #[error("{} lists {listed} tests, but {} has {rows} rows", tests.display(), matrix.display())]
    TestCount { tests: PathBuf, listed: usize, matrix: PathBuf, rows: usize },
    #[error(transparent)]
    Spectra(#[from] SpectraError),
}

/// Reads a GZoltar folder, or a matrix and a spectra file in either order. A path of `-` is
/// standard input, and any file may be gzipped.
pub fn read_spectra(inputs: &[PathBuf]) -> Result<Spectra, ReadError> {
    let wrong = |problem| Err(ReadError::WrongInputs { problem });
    match inputs {
        [folder] if folder.is_dir() => read_folder(folder),
        _ if inputs.iter().any(|path| path.is_dir()) => wrong("a folder must be the only input"),
        _ if inputs.iter().filter(|path| text::is_stdin(path)).count() > 1 => {
            wrong("only one input can be standard input")
        }
        [first, second] => {
            let (first, second) = (Text::open(first)?, Text::open(second)?);
            match (matrix::recognises(first.opening()), matrix::recognises(second.opening())) {
                (true, true) => wrong("both files are matrices"),
                (false, true) => matrix::read(second, lists::read_names(first)?, None),
                (_, false) => matrix::read(first, lists::read_names(second)?, None),
            }
        }
        _ => {
            // An absent file or a foreign format is a more useful complaint than the number of files.
            inputs.iter().try_for_each(|path| Text::open(path).map(drop))?;
            wrong(if inputs.len() < 2 { "one file is not enough" } else { "there are too many files" })
        }
    }
}

fn read_folder(root: &Path) -> Result<Spectra, ReadError> {
    let missing = |folder: &Path, stem| ReadError::Missing { folder: folder.to_owned(), stem };
    let (folder, matrix) = REPORT_FOLDERS
        .iter()
        .map(|below| root.join(below))
        .find_map(|folder| find_file(&folder, "matrix").map(|matrix| (folder, matrix)))
        .ok_or_else(|| missing(root, "matrix"))?;
    let spectra = find_file(&folder, "spectra").ok_or_else(|| missing(&folder, "spectra"))?;
    let tests = find_file(&folder, "tests").map(|path| lists::read_tests(Text::open(&path)?)).transpose()?;
    matrix::read(Text::open(&matrix)?, lists::read_names(Text::open(&spectra)?)?, tests)
}

fn find_file(folder: &Path, stem: &str) -> Option<PathBuf> {
    ENDINGS.iter().map(|ending| folder.join(format!("{stem}{ending}"))).find(|path| path.is_file())
}
