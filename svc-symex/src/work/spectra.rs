//! Builds the spectra of a C or C++ program: which lines each test covers.

use std::collections::{BTreeMap, HashMap};

use inquest_proto::v1::{Element, Spectra, TestCoverage};
use inquest_symex_engine::{self as engine, Line};
use inquest_symex_runner::Program;

use crate::{Executable, Failure, in_repository};

#[derive(Default)]
pub(super) struct Collector {
    /// Every covered line, numbered in order of first appearance.
    numbers: BTreeMap<Line, u32>,
    /// Each test's coverage, using the numbers in `numbers`.
    tests: Vec<TestCoverage>,
}

impl Collector {
    pub(super) fn add(&mut self, name: &str, failed: bool, lines: Vec<Line>) {
        let number = |line| {
            let next = self.numbers.len() as u32;
            *self.numbers.entry(line).or_insert(next)
        };
        let elements = lines.into_iter().map(number).collect();
        self.tests.push(TestCoverage { name: name.to_owned(), failed, elements });
    }

    /// Returns the spectra, with the covered lines in source order. Lines outside the repository, such as system
    /// headers, are dropped if the repository's files can be identified.
    pub(super) fn finish(mut self, executable: &Executable) -> Result<Spectra, Failure> {
        let program = Program::load(executable.path()).map_err(engine::Error::from)?;
        let functions = functions_by_line(&program);
        let knows_repository = self.numbers.keys().any(|line| in_repository(&line.file).is_some());
        let mut positions = vec![None; self.numbers.len()];
        let mut elements = Vec::new();
        for (Line { file: path, line }, &number) in &self.numbers {
            let Some(file) = in_repository(path).or((!knows_repository).then_some(path)) else { continue };
            positions[number as usize] = Some(elements.len() as u32);
            elements.push(Element {
                name: format!("{file}:{line}"),
                file: file.to_owned(),
                line: *line,
                function: functions.get(&(path, *line)).copied().unwrap_or_default().to_owned(),
                ..Element::default()
            });
        }
        for test in &mut self.tests {
            test.elements = test.elements.iter().filter_map(|&number| positions[number as usize]).collect();
            test.elements.sort_unstable();
        }
        Ok(Spectra { elements, tests: self.tests })
    }
}

fn functions_by_line(program: &Program) -> HashMap<(&str, u32), &str> {
    let mut functions = HashMap::new();
    for block in &program.blocks {
        let name = program.functions[block.function as usize].name.as_str();
        for line in &block.lines {
            functions.entry((program.file_path(line.file), line.line)).or_insert(name);
        }
    }
    functions
}
