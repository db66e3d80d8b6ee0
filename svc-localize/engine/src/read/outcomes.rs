//! Matches each run in the coverage to its test's outcome. Tools spell a test's name in different ways.

use std::collections::{BTreeMap, HashMap, HashSet};

use inquest_stacktrace::PathIndex;

use super::case::{Case, TestStatus};
use super::format::Format;
use super::{Coverage, LoadedSpectra, ReadError};
use crate::{SpectraError, Test};

/// How many tests a warning names.
const NAMED_TESTS: usize = 3;

/// An index of the test cases by the different spellings of their names.
struct Names {
    exact: HashMap<String, Vec<usize>>,
    loose: HashMap<String, Vec<usize>>,
    /// The test cases by their names without parameters.
    families: HashMap<String, Vec<usize>>,
}

pub(super) fn join(mut coverage: Coverage, failing: &[String]) -> Result<LoadedSpectra, ReadError> {
    let Some(format) = coverage.format.filter(|_| !coverage.runs.is_empty()) else {
        return Err(ReadError::WrongInputs { problem: "there is no coverage among the files" });
    };
    let runs = std::mem::take(&mut coverage.runs);
    let own_names: Vec<&str> =
        runs.iter().map(|run| &*run.names[usize::from(run.names[0].is_empty())]).collect();
    let (has_results, hint) = (!coverage.cases.is_empty(), format.hint());
    let is_one_run = own_names.iter().all(|name| *name == own_names[0]);
    if !has_results && (is_one_run || failing.is_empty()) {
        return Err(if is_one_run { ReadError::WholeSuite { hint } } else { ReadError::NoOutcomes });
    }
    let without_results = own_names
        .iter()
        .filter(|_| !has_results)
        .map(|name| Case { name: (*name).into(), ..Case::default() });
    let mut cases = distinct(std::mem::take(&mut coverage.cases).into_iter().chain(without_results));
    let names = Names::of(&cases);
    for name in failing {
        let unknown = || ReadError::UnknownTest { name: name.clone(), example: cases[0].full_name() };
        let (found, _) = names.find(name, &cases).ok_or_else(unknown)?;
        found.iter().for_each(|&case| cases[case].outcome = TestStatus::Failed);
    }

    // Runs of the same tests, such as runs from several shards, are merged into one row.
    let (mut rows, mut unknown) = (BTreeMap::<Vec<usize>, (String, Vec<u32>)>::new(), Vec::new());
    let mut runs_in_file = HashMap::<&str, usize>::new();
    runs.iter().for_each(|run| *runs_in_file.entry(&run.names[1]).or_default() += 1);
    for (run, own_name) in runs.iter().zip(&own_names) {
        // A file's name can identify a test only if the file holds no other test.
        let usable = if runs_in_file[&*run.names[1]] == 1 || run.names[0].is_empty() { 2 } else { 1 };
        let Some((name, (found, is_family))) =
            run.names[..usable].iter().find_map(|name| Some((name, names.find(name, &cases)?)))
        else {
            unknown.push((*own_name).to_owned());
            continue;
        };
        let with = |outcome| found.iter().map(|&case| &cases[case]).find(|case| case.outcome == outcome);
        if let (false, Some(passed), Some(failed)) =
            (is_family, with(TestStatus::Passed), with(TestStatus::Failed))
        {
            return Err(ReadError::Ambiguous {
                covered: name.clone(),
                passed: passed.full_name(),
                failed: failed.full_name(),
            });
        }
        rows.entry(found).or_insert_with(|| (name.clone(), Vec::new())).1.extend(&run.covered);
    }
    if rows.is_empty() {
        let (covered, result) = (own_names[0].to_owned(), cases[0].full_name());
        return Err(if is_one_run {
            ReadError::WholeSuite { hint }
        } else {
            ReadError::NoMatch { covered, result, hint }
        });
    }
    drop(runs);
    warn(&mut coverage, &unknown, "have no result, and are left out");
    build_spectra(coverage, &cases, rows)
}

fn build_spectra(
    mut coverage: Coverage,
    cases: &[Case],
    rows: BTreeMap<Vec<usize>, (String, Vec<u32>)>,
) -> Result<LoadedSpectra, ReadError> {
    let paths = PathIndex::new(coverage.files.iter().map(|file| &file.path));
    let has_run: HashSet<usize> = rows.keys().flat_map(|found| found.iter().copied()).collect();
    let lost =
        (0..cases.len()).filter(|case| cases[*case].outcome == TestStatus::Failed && !has_run.contains(case));
    let lost = lost.map(|case| (vec![case], (cases[case].full_name(), Vec::new())));
    let (mut tests, mut flaky, mut uncovered) = (Vec::new(), Vec::new(), Vec::new());
    for (found, (name, mut covered)) in rows.into_iter().chain(lost) {
        let any = |outcome| found.iter().any(|&case| cases[case].outcome == outcome);
        if any(TestStatus::Failed) {
            if covered.is_empty() {
                uncovered.push(name.clone());
            }
            // JaCoCo does not count the lines of a block that an exception leaves.
            if covered.is_empty() || coverage.format == Some(Format::Jacoco) {
                found.iter().try_for_each(|&case| {
                    add_stack(&mut coverage, &paths, &cases[case].failure, &mut covered)
                })?;
            }
            tests.extend((!covered.is_empty()).then_some((Test { name, failed: true }, covered)));
        } else if any(TestStatus::Flaky) {
            flaky.push(name);
        } else if any(TestStatus::Passed) {
            tests.push((Test { name, failed: false }, covered));
        }
    }
    warn(&mut coverage, &flaky, "both passed and failed, and are left out");
    let lacking = "failed, but have no coverage, which a run that crashes may not write; they count only by their stacks, if any";
    warn(&mut coverage, &uncovered, lacking);
    Ok(LoadedSpectra { spectra: coverage.spectra(tests.into_iter())?, warnings: coverage.warnings })
}

/// Marks the lines of a failure's frames as covered, along with the uncovered lines just before each frame.
fn add_stack(
    coverage: &mut Coverage,
    paths: &PathIndex,
    failure: &str,
    covered: &mut Vec<u32>,
) -> Result<(), SpectraError> {
    let Ok(trace) = inquest_stacktrace::parse(failure) else { return Ok(()) };
    let known: HashSet<u32> = covered.iter().copied().collect();
    for frame in trace.frames.iter().chain(trace.related.iter().flat_map(|stack| &stack.frames)) {
        let Some((path, line)) = paths.resolve(frame).unique().zip(frame.line) else { continue };
        let file = coverage.file(path);
        coverage.line(file, line, None)?;
        let file = &coverage.files[file];
        let first = file.function_at(line).map_or(line, |(first, _)| first);
        let before = file.lines.range(first..=line).rev().map(|(_, position)| *position);
        covered.extend(before.take_while(|position| !known.contains(position)));
    }
    Ok(())
}

/// Merges repeated runs of a test into one case.
fn distinct(all: impl Iterator<Item = Case>) -> Vec<Case> {
    let (mut cases, mut positions) = (Vec::<Case>::new(), HashMap::new());
    for case in all {
        let position = *positions.entry(case.full_name()).or_insert(cases.len());
        match cases.get_mut(position) {
            None => cases.push(case),
            Some(earlier) if earlier.outcome == TestStatus::Skipped => *earlier = case,
            Some(earlier) if case.outcome == earlier.outcome && earlier.failure.is_empty() => *earlier = case,
            Some(earlier) if case.outcome == TestStatus::Skipped || case.outcome == earlier.outcome => {}
            Some(earlier) => earlier.outcome = TestStatus::Flaky,
        }
    }
    cases
}

fn warn(coverage: &mut Coverage, tests: &[String], what: &str) {
    if !tests.is_empty() {
        let more = tests.len().checked_sub(NAMED_TESTS + 1).map(|count| format!(" and {} more", count + 1));
        let named = tests[..tests.len().min(NAMED_TESTS)].join(", ");
        coverage.warn(format!("some tests {what}: {named}{}", more.unwrap_or_default()));
    }
}

impl Names {
    fn of(cases: &[Case]) -> Self {
        let mut names = Self { exact: HashMap::new(), loose: HashMap::new(), families: HashMap::new() };
        for (number, case) in cases.iter().enumerate() {
            names.exact.entry(dotted(&case.full_name())).or_default().push(number);
            let class = if case.class == case.name { String::new() } else { dotted(&case.class) };
            let starts = [0].into_iter().chain(class.match_indices('.').map(|(at, _)| at + 1));
            for class in starts.map(|start| &class[start..]).filter(|class| !class.is_empty()).chain([""]) {
                let family = case.name.split(['[', '(']).next().unwrap_or_default();
                for (index, name) in [(&mut names.loose, &*case.name), (&mut names.families, family)] {
                    index.entry(words(&format!("{class}.{name}"))).or_default().push(number);
                }
            }
        }
        names
    }

    /// Returns the tests that a name may refer to, and whether they are one test with different parameters.
    fn find(&self, name: &str, cases: &[Case]) -> Option<(Vec<usize>, bool)> {
        let (found, is_family) = self.find_similar(name)?;
        // Tests such as `p[a/b]` and `p[a.b]` differ only in punctuation, so an exact spelling takes priority.
        let is_spelt_so = |case: &usize| name.ends_with(&cases[*case].name);
        let is_exact = !is_family && found.iter().any(is_spelt_so);
        Some((found.iter().copied().filter(|case| !is_exact || is_spelt_so(case)).collect(), is_family))
    }

    fn find_similar(&self, name: &str) -> Option<(&[usize], bool)> {
        if let Some(found) = self.exact.get(&dotted(name)) {
            return Some((found, false));
        }
        // The name may have a prefix that the result lacks, such as a directory.
        let words = words(name);
        let mut ends =
            [0].into_iter().chain(words.match_indices(' ').map(|(at, _)| at + 1)).map(|at| &words[at..]);
        ends.find_map(|end| {
            let loose = self.loose.get(end).map(|found| (&found[..], false));
            loose
                .or_else(|| self.families.get(end).map(|found| (&found[..], true)))
                .filter(|_| !end.is_empty())
        })
    }
}

/// Normalises both `tests/a.py::B::c` and `tests.a.B#c` to `tests.a.B.c`.
fn dotted(name: &str) -> String {
    name.replace(".py::", ".").replace("::", ".").replace(['/', '\\', '#'], ".")
}

/// Reduces a name to its words. File names and LCOV test names keep only those, since punctuation becomes `_`.
fn words(name: &str) -> String {
    let name = name.replace(".py::", ".").replace("_py__", ".");
    name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
