//! Computes features from the cause: the hunks that a verified commit has been narrowed to.

use std::collections::{HashMap, HashSet};

use super::candidate::Candidate;
use super::source::Sources;
use crate::{Location, Spectra, SpectraBuilder};

/// A line that is attributed to a hunk which the failure needs.
#[derive(Debug, Clone)]
pub struct CauseLine {
    pub location: Location,
    /// Whether the run passes without this line's hunk. The other hunks are only needed for the decisive hunk to work.
    pub is_decisive: bool,
    /// Whether the hunk removed code next to this line, instead of writing the line.
    pub is_beside_removal: bool,
}

pub(super) struct Cause<'a> {
    lines: HashMap<(&'a str, u32), &'a CauseLine>,
    /// The file and the first line of each function that holds a decisive line.
    functions: HashSet<(&'a str, usize)>,
    /// How many of the cause's lines are candidates.
    size: usize,
    sources: &'a Sources,
}

impl<'a> Cause<'a> {
    pub(super) fn new(cause: &'a [CauseLine], candidates: &[Candidate], sources: &'a Sources) -> Self {
        let lines: HashMap<_, _> =
            cause.iter().rev().map(|it| ((&*it.location.file, it.location.line), it)).collect();
        let decisive = cause.iter().filter(|line| line.is_decisive).map(|line| &line.location);
        let functions = decisive.filter_map(|it| Some((&*it.file, sources.function_around(it)?.1))).collect();
        let size =
            candidates.iter().filter(|it| lines.contains_key(&(&it.location.file, it.location.line))).count();
        Self { lines, functions, size, sources }
    }

    /// Returns the last four of a line's crash features, and the reason to show for them.
    pub(super) fn features(&self, location: &Location) -> ([f64; 4], Option<String>) {
        let function = self.sources.function_around(location).filter(|_| !self.functions.is_empty());
        let is_near = function.is_some_and(|(_, start)| self.functions.contains(&(&location.file, start)));
        let Some(line) = self.lines.get(&(&location.file, location.line)) else {
            let reason = is_near.then(|| "is in the function whose change causes the failure".to_owned());
            return ([0.0, 0.0, 0.0, is_near.into()], reason);
        };
        let hunk = if line.is_decisive {
            "the hunk that causes the failure"
        } else {
            "a hunk that the failure needs"
        };
        let action = if line.is_beside_removal { "removed code next to" } else { "wrote" };
        let features = [line.is_decisive.into(), (!line.is_decisive).into(), (self.size as f64).ln(), 0.0];
        (features, Some(format!("{hunk} {action} this line")))
    }
}

/// Returns the spectra with the cause's uncovered lines added, as lines that every failing test covers. Returns `None`
/// if there is nothing to add.
///
/// Normally only lines outside function bodies are added, such as constants. All of the cause's lines are added if the
/// failing tests cover no decisive line, or if the failing run's coverage is a guess (`is_measured` is false).
pub fn with_cause(
    spectra: &Spectra,
    cause: &[CauseLine],
    sources: &Sources,
    is_measured: bool,
) -> Option<Spectra> {
    let mut columns: HashMap<(&str, u32), u32> =
        spectra.locations().iter().map(|location| (&*location.file, location.line)).zip(0..).collect();
    let is_covered = |Location { file, line, .. }: &Location| {
        columns.get(&(file, *line)).is_some_and(|&element| spectra.counts(element).failing_covered > 0)
    };
    let shows_cause = is_measured && cause.iter().any(|line| line.is_decisive && is_covered(&line.location));
    let unseen: Vec<&Location> = (cause.iter().map(|line| &line.location))
        .filter(|location| {
            !is_covered(location) && (!shows_cause || sources.function_around(location).is_none())
        })
        .collect();
    let (mut names, mut locations, mut of_failing) =
        (spectra.names().to_vec(), spectra.locations().to_vec(), Vec::new());
    for location in &unseen {
        of_failing.push(*columns.entry((&location.file, location.line)).or_insert_with(|| {
            let function = sources.function_around(location).map_or("", |it| it.0).to_owned();
            names.push(location.name());
            locations.push(Location { function, ..(*location).clone() });
            locations.len() as u32 - 1
        }));
    }
    // Passing tests are assumed to cover a new line too, so that it gains nothing from their lack of coverage.
    let of_passing: Vec<u32> = (spectra.elements().end..names.len() as u32).collect();
    let mut builder = SpectraBuilder::with_locations(names, locations).ok().filter(|_| !unseen.is_empty())?;
    for (row, test) in (0..).zip(spectra.tests()) {
        let more = if test.failed { &of_failing } else { &of_passing };
        builder.add_test(test.clone(), [spectra.covered_by(row), more].concat()).ok()?;
    }
    let mut extended = builder.finish().ok()?;
    for (element, difference) in spectra.elements().filter_map(|it| Some((it, spectra.value_difference(it)?)))
    {
        extended.set_value_difference(element, difference.clone());
    }
    Some(extended)
}
