//! Builds spectra for a crash that no test reproduces, by turning its stack into a synthetic failing run.
//!
//! That run is assumed to cover its frames and the lines that lead up to them. If spectra of other tests are available,
//! it also covers the lines common to all tests that reach the same location. If some of those tests fail, they are
//! assumed to show the same bug.

use std::collections::{HashMap, HashSet};

use super::cause::CauseLine;
use super::source::Sources;
use super::stack::{Stack, distinct_frames};
use crate::{Location, Spectra, SpectraBuilder, Test};

/// Returns spectra with only the synthetic run. If no frame has a line, the cause's first line is used. Returns `None`
/// if there is no cause either.
pub fn spectra_of_stack(stack: &Stack, cause: &[CauseLine], sources: &Sources) -> Option<Spectra> {
    let mut locations = stack_locations(stack, sources);
    locations.extend(cause.first().filter(|_| locations.is_empty()).map(|line| line.location.clone()));
    let all = (0..locations.len() as u32).collect();
    let mut builder =
        SpectraBuilder::with_locations(locations.iter().map(Location::name).collect(), locations).ok()?;
    builder.add_test(Test::of_report(), all).ok()?;
    builder.finish().ok()
}

/// Adds the synthetic run to the spectra of other tests. `locations` has each element's location in the repository.
/// Returns `None` if no frame is in a file of the spectra.
pub fn spectra_with_crash_run(
    spectra: &Spectra,
    locations: &[Location],
    stack: &Stack,
    sources: &Sources,
) -> Option<Spectra> {
    let mut columns: HashMap<(&str, u32), u32> = HashMap::new();
    for (element, location) in (0..).zip(locations).filter(|(_, location)| location.line > 0) {
        columns.entry((&location.file, location.line)).or_insert(element);
    }
    let (frames, files) = (distinct_frames(stack), columns.keys().map(|key| key.0).collect::<HashSet<_>>());
    let innermost = frames.iter().find(|frame| files.contains(&*frame.file))?;
    let tests_at = |location: &Location| {
        columns.get(&(&location.file, location.line)).map_or(&[][..], |&it| spectra.covering(it))
    };
    let failing: Vec<u32> =
        tests_at(innermost).iter().copied().filter(|&test| spectra.failed(test)).collect();
    let approach = [innermost.clone()].into_iter().chain(sources.lines_leading_to(innermost));
    let nearest =
        approach.map(|location| tests_at(&location)).find(|tests| !tests.is_empty()).unwrap_or_default();
    let reference_tests = if failing.is_empty() { nearest } else { &failing };

    // The run's own lines are the first columns, starting with the frames.
    let mut run = stack_locations(stack, sources);
    // Two kinds of line must not gain from having no passing test. A line that the spectra lack may not be a statement
    // at all, and an outer frame is often uncovered because tests seldom start where the program does.
    let outer = || frames.iter().skip_while(|frame| *frame != innermost).skip(1);
    let is_unknown = |location: &Location| match frames.contains(location) {
        true => tests_at(location).is_empty() && outer().any(|frame| frame == location),
        false => !columns.contains_key(&(&location.file, location.line)),
    };
    let unknown: Vec<u32> =
        (0..).zip(&run).filter(|(_, location)| is_unknown(location)).map(|it| it.0).collect();
    let mut seen: HashSet<(String, u32)> =
        run.iter().map(|location| (location.file.clone(), location.line)).collect();
    let mut fresh =
        |location: &&Location| location.line > 0 && seen.insert((location.file.clone(), location.line));
    let is_implied = |element: &&u32| {
        reference_tests.iter().all(|test| spectra.covering(**element).binary_search(test).is_ok())
    };
    let implied =
        reference_tests.first().map_or(&[][..], |&test| spectra.covered_by(test)).iter().filter(is_implied);
    run.extend(implied.map(|&element| &locations[element as usize]).filter(&mut fresh).cloned());
    let covered = run.len();
    run.extend(locations.iter().filter(fresh).cloned());

    with_run(spectra, locations, &run, (covered, &unknown), &failing)
}

/// The frames, the locations that allocated or freed the memory, and then the lines that lead up to them.
fn stack_locations(stack: &Stack, sources: &Sources) -> Vec<Location> {
    let (frames, mut seen) = (distinct_frames(stack), HashSet::new());
    let sites = || frames.iter().chain(stack.memory_sites().map(|(site, ..)| site));
    let leading = sites().flat_map(|frame| sources.lines_leading_to(frame));
    sites().cloned().chain(leading).filter(|location| seen.insert(location.name())).collect()
}

/// Builds spectra over the columns `all`. The rows are a failing run that covers the first `covered` columns, the
/// passing tests, and the tests in `failing`. Every test is assumed to cover the `unknown` columns.
fn with_run(
    spectra: &Spectra,
    locations: &[Location],
    all: &[Location],
    (covered, unknown): (usize, &[u32]),
    failing: &[u32],
) -> Option<Spectra> {
    let columns: HashMap<(&str, u32), u32> =
        all.iter().map(|location| (&*location.file, location.line)).zip(0..).collect();
    let column_of: Vec<Option<u32>> =
        locations.iter().map(|it| columns.get(&(&it.file, it.line)).copied()).collect();
    let mut builder =
        SpectraBuilder::with_locations(all.iter().map(Location::name).collect(), all.to_vec()).ok()?;
    builder.add_test(Test::of_report(), (0..covered as u32).collect()).ok()?;
    for (row, test) in (0..).zip(spectra.tests()).filter(|(row, test)| !test.failed || failing.contains(row))
    {
        let covered = spectra.covered_by(row).iter().filter_map(|&element| column_of[element as usize]);
        builder.add_test(test.clone(), covered.chain(unknown.iter().copied()).collect()).ok()?;
    }
    builder.finish().ok()
}
