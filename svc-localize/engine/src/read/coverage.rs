//! Lines and the runs that cover them, gathered from any number of files in any order.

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
    /// Each line's file and number, in the order in which they came.
    lines: Vec<(usize, u32)>,
    pub(super) runs: Vec<Run>,
    run_numbers: HashMap<[String; 2], usize>,
    cells: usize,
    pub(super) cases: Vec<Case>,
    /// That of the latest coverage file.
    pub(super) format: Option<Format>,
    pub(super) warnings: Vec<String>,
}

#[derive(Debug, Default)]
pub(super) struct File {
    pub(super) path: String,
    /// By number, each one's position among all lines.
    pub(super) lines: BTreeMap<u32, u32>,
    /// By first line, each one's last line and name.
    pub(super) functions: BTreeMap<u32, (u32, String)>,
}

/// What one file says of one test.
#[derive(Debug)]
pub(super) struct Run {
    /// Its name inside the file, and that of the file. Either may be empty.
    pub(super) names: [String; 2],
    pub(super) covered: Vec<u32>,
}

impl Coverage {
    /// The number of a source file. One below the current directory goes by its relative path.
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

    /// The number of a run, by the name that a file gives it and by that file.
    pub fn run(&mut self, name: &str, source: &Path) -> Result<usize, SpectraError> {
        let names = [name.trim().to_owned(), format::test_name(source)];
        let number = *self.run_numbers.entry(names.clone()).or_insert(self.runs.len());
        if number == self.runs.len() {
            check_limit(number + 1, MAX_TESTS, "tests")?;
            self.runs.push(Run { names, covered: Vec::new() });
        }
        Ok(number)
    }

    /// Notes a line that can run, and the run that covers it, if one does.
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

    /// Notes a function. One with no known last line goes on to the next.
    pub fn function(&mut self, file: usize, first: u32, last: Option<u32>, name: &str) {
        self.files[file]
            .functions
            .entry(first)
            .or_insert_with(|| (last.unwrap_or(u32::MAX), name.to_owned()));
    }

    /// The spectra of the runs to which `failed` gives an outcome, by their numbers.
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

    /// The columns are in the order of files and lines, whatever order those came in.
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
        /// So many functions may lie inside another before one of its lines.
        const NESTED: usize = 64;
        let mut earlier = self.functions.range(..=line).rev().take(NESTED);
        earlier.find(|(_, (last, _))| line <= *last).map(|(first, (_, name))| (*first, name.as_str()))
    }
}

/// Whether a line's count shows that it ran. Counters that threads race on, or that overflow, end up below zero.
pub(super) fn has_run(count: f64) -> bool {
    count != 0.0
}
