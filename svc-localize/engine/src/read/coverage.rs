//! Accumulates lines, and the runs that cover them, from any number of files in any order.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::case::Case;
use super::format::{self, Format};
use crate::spectra::{MAX_COVERED_CELLS, MAX_ELEMENTS, MAX_TESTS, check_limit};
use crate::{Location, Spectra, SpectraBuilder, SpectraError, Test};

#[derive(Debug, Default)]
pub struct Coverage {
    pub(super) files: Vec<File>,
    file_numbers: HashMap<String, usize>,
    /// Each line's file and line number, in the order in which they were read.
    lines: Vec<(usize, u32)>,
    pub(super) runs: Vec<Run>,
    run_numbers: HashMap<[String; 2], usize>,
    cells: usize,
    pub(super) cases: Vec<Case>,
    /// The format of the coverage file that was read last.
    pub(super) format: Option<Format>,
    pub(super) warnings: Vec<String>,
}

#[derive(Debug, Default)]
pub(super) struct File {
    pub(super) path: String,
    /// Maps a line number to the line's position in `Coverage::lines`.
    pub(super) lines: BTreeMap<u32, u32>,
    /// Maps a function's first line to its last line and its name.
    pub(super) functions: BTreeMap<u32, (u32, String)>,
}

/// The coverage of one test in one file.
#[derive(Debug)]
pub(super) struct Run {
    /// The test's name inside the file, and the name derived from the file's path. Either may be empty.
    pub(super) names: [String; 2],
    pub(super) covered: Vec<u32>,
}

impl Coverage {
    /// Returns a source file's number. A file below the current directory is identified by its relative path.
    pub fn file(&mut self, path: &str) -> usize {
        if let Some(&number) = self.file_numbers.get(path) {
            return number;
        }
        let plain = path.trim().replace('\\', "/");
        let below = std::env::current_dir().ok().and_then(|here| Path::new(&plain).strip_prefix(here).ok());
        let plain =
            below.and_then(Path::to_str).unwrap_or(&plain).trim_start_matches("./").replace("/./", "/");
        let number = *self.file_numbers.entry(plain.clone()).or_insert(self.files.len());
        if number == self.files.len() {
            self.files.push(File { path: plain, ..File::default() });
        }
        self.file_numbers.insert(path.to_owned(), number);
        number
    }

    /// Returns the number of the run that has this name in the coverage file `source`.
    pub fn run(&mut self, name: &str, source: &Path) -> Result<usize, SpectraError> {
        let names = [name.trim().to_owned(), format::test_name(source)];
        let number = *self.run_numbers.entry(names.clone()).or_insert(self.runs.len());
        if number == self.runs.len() {
            check_limit(number + 1, MAX_TESTS, "tests")?;
            self.runs.push(Run { names, covered: Vec::new() });
        }
        Ok(number)
    }

    /// Records an executable line, and the run that covers it, if any.
    pub fn line(&mut self, file: usize, line: u32, covered_by: Option<usize>) -> Result<(), SpectraError> {
        if line == 0 {
            return Ok(());
        }
        let position = *self.files[file].lines.entry(line).or_insert(self.lines.len() as u32);
        if position as usize == self.lines.len() {
            check_limit(self.lines.len() + 1, MAX_ELEMENTS, "elements")?;
            self.lines.push((file, line));
        }
        if let Some(run) = covered_by {
            self.cells += 1;
            check_limit(self.cells, MAX_COVERED_CELLS, "covered cells")?;
            self.runs[run].covered.push(position);
        }
        Ok(())
    }

    /// Records a function. If its last line is unknown, it extends to the next function.
    pub fn function(&mut self, file: usize, first: u32, last: Option<u32>, name: &str) {
        self.files[file]
            .functions
            .entry(first)
            .or_insert_with(|| (last.unwrap_or(u32::MAX), name.to_owned()));
    }

    /// Builds the spectra. `failed` maps a run's number to whether it failed, or to `None` to leave the run out.
    pub fn into_spectra(mut self, failed: impl Fn(usize) -> Option<bool>) -> Result<Spectra, SpectraError> {
        let runs = std::mem::take(&mut self.runs).into_iter().enumerate();
        let test = |(number, Run { names: [name, _], covered })| {
            Some((Test { name, failed: failed(number)? }, covered))
        };
        self.spectra(runs.filter_map(test))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.format.is_none() && self.cases.is_empty()
    }

    pub(super) fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    /// Builds the spectra of these tests. The columns are sorted by file and line.
    pub(super) fn spectra(
        &self,
        tests: impl Iterator<Item = (Test, Vec<u32>)>,
    ) -> Result<Spectra, SpectraError> {
        let mut files: Vec<&File> = self.files.iter().collect();
        files.sort_by_key(|file| &file.path);
        let (mut locations, mut columns) = (Vec::new(), vec![0; self.lines.len()]);
        for file in files {
            for (&line, &position) in &file.lines {
                columns[position as usize] = locations.len() as u32;
                let function = file.function_at(line).map(|(_, name)| name.to_owned()).unwrap_or_default();
                locations.push(Location { file: file.path.clone(), line, function });
            }
        }
        let mut builder =
            SpectraBuilder::with_locations(locations.iter().map(Location::name).collect(), locations)?;
        for (test, mut covered) in tests {
            covered.iter_mut().for_each(|position| *position = columns[*position as usize]);
            builder.add_test(test, covered)?;
        }
        builder.finish()
    }
}

impl File {
    /// The first line and the name of the innermost function around a line.
    pub(super) fn function_at(&self, line: u32) -> Option<(u32, &str)> {
        /// How many nested functions may precede a line within the function that contains it.
        const NESTED: usize = 64;
        let mut earlier = self.functions.range(..=line).rev().take(NESTED);
        earlier.find(|(_, (last, _))| line <= *last).map(|(first, (_, name))| (*first, name.as_str()))
    }
}

/// Whether a line's count shows that it ran. Races between threads and overflows can make a count negative.
pub(super) fn has_run(count: f64) -> bool {
    count != 0.0
}
