//! The matrix of which test covers which element, stored sparsely in both directions.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use crate::{Counts, Location};

pub const MAX_ELEMENTS: usize = 2_000_000;
pub const MAX_TESTS: usize = 1_000_000;
/// A covered cell takes eight bytes, so the largest matrix stays under 1 GiB.
pub(crate) const MAX_COVERED_CELLS: usize = 100_000_000;
pub(crate) const MAX_NAME_BYTES: usize = 4096;

/// Per-test coverage. An element is identified by its column.
#[derive(Debug)]
pub struct Spectra {
    names: Vec<String>,
    locations: Vec<Location>,
    /// Each element's source text. The list is empty until the first text is known.
    sources: Vec<String>,
    value_differences: HashMap<u32, ValueDifference>,
    /// Whether the elements are functions or files. Unlike lines, those have no meaningful order.
    pub(crate) is_coarse: bool,
    tests: Vec<Test>,
    by_test: Lists,
    by_element: Lists,
    failing_by_element: Vec<u32>,
    failing_tests: Vec<u32>,
    groups: OnceLock<Vec<Group>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Test {
    pub name: String,
    pub failed: bool,
}

/// A property of a value that holds at a line in every failing test.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ValueDifference {
    /// A description such as "`size` is None".
    pub description: String,
    /// The number of passing tests in which the property holds too.
    pub passing_count: u32,
}

impl Test {
    /// The failing run that a crash report describes.
    pub(crate) fn of_report() -> Self {
        Self { name: "the reported crash".to_owned(), failed: true }
    }
}

/// The elements that exactly the same tests cover, which no formula can tell apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Group {
    /// The earliest element of the group, which identifies it.
    pub first: u32,
    pub size: u32,
    /// The group's next element, if it has one.
    pub next: Option<u32>,
}

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum SpectraError {
    #[error("the spectra name no element")]
    NoElements,
    #[error("the spectra hold no test")]
    NoTests,
    #[error("all {tests} tests pass, so nothing points at a fault: add a test that fails")]
    NoFailingTest { tests: usize },
    #[error("the spectra do not say which {0} their elements are in")]
    UnknownLocations(&'static str),
    #[error("element {column} has an empty name, or one longer than {MAX_NAME_BYTES} bytes")]
    BadName { column: usize },
    #[error("two elements are named {name:?}")]
    RepeatedName { name: String },
    #[error("test {test:?} covers column {column} (counted from 0), but there are only {elements} elements")]
    UnknownColumn { test: String, column: u32, elements: usize },
    #[error("the spectra exceed the limit of {limit} {what}")]
    TooLarge { what: &'static str, limit: usize },
}

impl Spectra {
    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn name(&self, element: u32) -> &str {
        &self.names[element as usize]
    }

    /// The location of each element.
    pub fn locations(&self) -> &[Location] {
        &self.locations
    }

    /// The text of an element's line; empty where it is not known.
    pub fn source(&self, element: u32) -> &str {
        self.sources.get(element as usize).map_or("", String::as_str)
    }

    pub fn describe(&mut self, element: u32, location: Location, source: &str) {
        self.sources.resize(self.names.len(), String::new());
        (self.locations[element as usize], self.sources[element as usize]) = (location, source.to_owned());
    }

    pub fn value_difference(&self, element: u32) -> Option<&ValueDifference> {
        self.value_differences.get(&element)
    }

    pub fn set_value_difference(&mut self, element: u32, difference: ValueDifference) {
        self.value_differences.insert(element, difference);
    }

    /// Fails if no test fails. Such spectra can be stored, but cannot be ranked on their own.
    pub fn require_failure(&self) -> Result<(), SpectraError> {
        if self.failing_tests.is_empty() {
            Err(SpectraError::NoFailingTest { tests: self.tests.len() })
        } else {
            Ok(())
        }
    }

    pub fn find(&self, name: &str) -> Option<u32> {
        self.elements().find(|&element| self.name(element) == name)
    }

    pub fn elements(&self) -> std::ops::Range<u32> {
        0..self.names.len() as u32
    }

    pub fn tests(&self) -> &[Test] {
        &self.tests
    }

    /// The rows of the failing tests, ascending.
    pub fn failing_tests(&self) -> &[u32] {
        &self.failing_tests
    }

    pub fn passing_count(&self) -> u32 {
        (self.tests.len() - self.failing_tests.len()) as u32
    }

    pub fn covered_cells(&self) -> usize {
        self.by_test.items.len()
    }

    /// The elements that a test covers, ascending.
    pub fn covered_by(&self, test: u32) -> &[u32] {
        self.by_test.get(test)
    }

    /// The tests that cover an element, ascending.
    pub fn covering(&self, element: u32) -> &[u32] {
        self.by_element.get(element)
    }

    pub fn failed(&self, test: u32) -> bool {
        self.tests[test as usize].failed
    }

    pub fn counts(&self, element: u32) -> Counts {
        let failing_covered = self.failing_by_element[element as usize];
        Counts {
            failing_covered,
            passing_covered: self.covering(element).len() as u32 - failing_covered,
            failing: self.failing_tests.len() as u32,
            passing: self.passing_count(),
        }
    }

    pub fn group(&self, element: u32) -> Group {
        self.groups.get_or_init(|| self.find_groups())[element as usize]
    }

    /// The other elements of an element's group, in order.
    pub fn indistinguishable(&self, element: u32) -> impl Iterator<Item = u32> {
        let group = std::iter::successors(Some(self.group(element).first), |&member| self.group(member).next);
        group.filter(move |&member| member != element)
    }

    /// Warnings for the user about anything that weakens a ranking of these spectra.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.passing_count() == 0 {
            warnings.push(
                "no test passes, so the elements that every failing test covers all tie: add passing tests"
                    .into(),
            );
        }
        let empty = self.failing_tests.iter().filter(|&&test| self.covered_by(test).is_empty()).count();
        if empty > 0 {
            warnings.push(format!(
                "{empty} of the {} failing tests cover nothing: a run that crashes may lose its coverage",
                self.failing_tests.len()
            ));
        }
        warnings
    }

    fn find_groups(&self) -> Vec<Group> {
        let mut last_with: HashMap<&[u32], u32> = HashMap::with_capacity(self.names.len());
        let mut groups: Vec<Group> =
            self.elements().map(|first| Group { first, size: 0, next: None }).collect();
        for element in self.elements() {
            if let Some(last) = last_with.insert(self.covering(element), element) {
                groups[last as usize].next = Some(element);
                groups[element as usize].first = groups[last as usize].first;
            }
            let first = groups[element as usize].first;
            groups[first as usize].size += 1;
        }
        (0..groups.len())
            .for_each(|element| groups[element].size = groups[groups[element].first as usize].size);
        groups
    }
}

/// Builds spectra one test at a time, so that a dense matrix is never held in memory.
#[derive(Debug)]
pub struct SpectraBuilder {
    names: Vec<String>,
    locations: Vec<Location>,
    tests: Vec<Test>,
    by_test: Lists,
}

impl SpectraBuilder {
    /// Starts spectra whose elements' locations are parsed from their names.
    pub fn new(names: Vec<String>) -> Result<Self, SpectraError> {
        check_limit(names.len(), MAX_ELEMENTS, "elements")?;
        let locations = names.iter().map(|name| Location::of_name(name)).collect();
        Self::with_locations(names, locations)
    }

    pub fn with_locations(names: Vec<String>, locations: Vec<Location>) -> Result<Self, SpectraError> {
        assert_eq!(names.len(), locations.len(), "every element needs a location");
        if names.is_empty() {
            return Err(SpectraError::NoElements);
        }
        check_limit(names.len(), MAX_ELEMENTS, "elements")?;
        let mut seen = HashSet::with_capacity(names.len());
        for (index, name) in names.iter().enumerate() {
            if name.is_empty() || name.len() > MAX_NAME_BYTES {
                return Err(SpectraError::BadName { column: index + 1 });
            }
            if !seen.insert(name) {
                return Err(SpectraError::RepeatedName { name: name.clone() });
            }
        }
        Ok(Self {
            names,
            locations,
            tests: Vec::new(),
            by_test: Lists { starts: vec![0], items: Vec::new() },
        })
    }

    /// Adds a row. Its columns may come in any order, and may repeat.
    pub fn add_test(&mut self, test: Test, mut covered: Vec<u32>) -> Result<(), SpectraError> {
        covered.sort_unstable();
        covered.dedup();
        check_limit(test.name.len(), MAX_NAME_BYTES, "bytes in a test's name")?;
        check_limit(self.tests.len() + 1, MAX_TESTS, "tests")?;
        check_limit(self.by_test.items.len() + covered.len(), MAX_COVERED_CELLS, "covered cells")?;
        if let Some(&column) = covered.last().filter(|&&column| column as usize >= self.names.len()) {
            return Err(SpectraError::UnknownColumn { test: test.name, column, elements: self.names.len() });
        }
        self.by_test.items.extend(covered);
        self.by_test.starts.push(self.by_test.items.len() as u32);
        self.tests.push(test);
        Ok(())
    }

    pub fn finish(self) -> Result<Spectra, SpectraError> {
        let Self { names, locations, tests, mut by_test } = self;
        if tests.is_empty() {
            return Err(SpectraError::NoTests);
        }
        let failing_tests: Vec<u32> =
            (0..).zip(&tests).filter(|(_, test)| test.failed).map(|(row, _)| row).collect();
        by_test.items.shrink_to_fit();
        let mut failing_by_element = vec![0; names.len()];
        for &element in failing_tests.iter().flat_map(|&test| by_test.get(test)) {
            failing_by_element[element as usize] += 1;
        }
        let by_element = by_test.transposed(names.len());
        Ok(Spectra {
            names,
            locations,
            sources: Vec::new(),
            value_differences: HashMap::new(),
            is_coarse: false,
            tests,
            by_test,
            by_element,
            failing_by_element,
            failing_tests,
            groups: OnceLock::new(),
        })
    }
}

pub(crate) fn check_limit(count: usize, limit: usize, what: &'static str) -> Result<(), SpectraError> {
    if count > limit { Err(SpectraError::TooLarge { what, limit }) } else { Ok(()) }
}

/// Ascending lists of indices laid end to end: the compressed sparse row layout.
#[derive(Debug)]
struct Lists {
    starts: Vec<u32>,
    items: Vec<u32>,
}

impl Lists {
    fn get(&self, list: u32) -> &[u32] {
        &self.items[self.starts[list as usize] as usize..self.starts[list as usize + 1] as usize]
    }

    fn transposed(&self, columns: usize) -> Self {
        let mut starts = vec![0u32; columns + 1];
        for &column in &self.items {
            starts[column as usize + 1] += 1;
        }
        for column in 0..columns {
            starts[column + 1] += starts[column];
        }
        let mut next = starts.clone();
        let mut items = vec![0; self.items.len()];
        for row in 0..self.starts.len() as u32 - 1 {
            for &column in self.get(row) {
                items[next[column as usize] as usize] = row;
                next[column as usize] += 1;
            }
        }
        Self { starts, items }
    }
}
