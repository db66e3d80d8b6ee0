//! Builds the spectra of tests that are source files: which lines each test covers.

use std::collections::{BTreeMap, BTreeSet};

use inquest_proto::v1::{Element, Spectra, TestCoverage, ValueDifference};
use inquest_symex_calls::ExecutedLines;

/// A test's name, whether it failed, and its lines.
pub(super) type Row<'a> = (&'a str, bool, Vec<ExecutedLines>);
/// A file and a line.
type Location<'a> = (&'a str, u32);

pub(super) fn spectra_of(rows: &[Row]) -> Spectra {
    fn locations(functions: &[ExecutedLines]) -> impl Iterator<Item = (Location<'_>, &str)> {
        functions
            .iter()
            .flat_map(|it| it.lines.iter().map(|line| ((it.path.as_str(), *line), it.function.as_str())))
    }
    let all: BTreeMap<_, _> = rows.iter().flat_map(|row| locations(&row.2)).collect();
    let positions: BTreeMap<_, u32> = all.keys().copied().zip(0..).collect();
    let differences = value_differences(rows);
    let element = |(&(file, line), function): (&Location, &&str)| Element {
        name: format!("{file}:{line}"),
        file: file.to_owned(),
        line,
        function: (*function).to_owned(),
        source: String::new(),
        value_difference: differences.get(&(file, line)).cloned(),
    };
    let coverage = |(name, failed, lines): &Row| {
        let mut elements: Vec<u32> = locations(lines).map(|(location, _)| positions[&location]).collect();
        elements.sort_unstable();
        elements.dedup();
        TestCoverage { name: (*name).to_owned(), failed: *failed, elements }
    };
    Spectra { elements: all.iter().map(element).collect(), tests: rows.iter().map(coverage).collect() }
}

/// For each line, finds the value that occurs in every failing test and in the fewest passing tests.
fn value_differences<'r>(rows: &'r [Row]) -> BTreeMap<Location<'r>, ValueDifference> {
    let mut counts: BTreeMap<(Location, &str), [u32; 2]> = BTreeMap::new();
    for (_, failed, functions) in rows {
        let values = functions
            .iter()
            .flat_map(|it| it.values.iter().map(|(line, value)| ((it.path.as_str(), *line), value.as_str())));
        for value in values.collect::<BTreeSet<_>>() {
            counts.entry(value).or_default()[usize::from(*failed)] += 1;
        }
    }
    let all_failing = rows.iter().filter(|row| row.1).count().max(1) as u32;
    let mut best = BTreeMap::<Location, ValueDifference>::new();
    for ((location, description), [passing_count, failing]) in counts {
        if failing == all_failing && best.get(&location).is_none_or(|it| passing_count < it.passing_count) {
            best.insert(location, ValueDifference { description: description.to_owned(), passing_count });
        }
    }
    best
}
