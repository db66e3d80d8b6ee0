//! Infers the code's structure from coverage and the order of lines, regardless of which tests fail.

use crate::{Location, Spectra};

/// Lines further apart than this do not count as adjacent. This matters when their functions are unknown.
const MAX_DISTANCE: u32 = 25;
/// How many lines on each side count as near.
const WINDOW: usize = 5;

#[derive(Debug)]
pub(super) struct CodeStructure(Vec<Line>);

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Line {
    /// The next line, if some test covers this line but not the next.
    pub(super) may_skip: Option<u32>,
    /// How many different sets of tests cover the nearby lines.
    pub(super) variety: u8,
}

impl CodeStructure {
    pub(super) fn of(spectra: &Spectra) -> Self {
        let location = |element: u32| &spectra.locations()[element as usize];
        let mut order: Vec<u32> = spectra.elements().filter(|&element| location(element).line > 0).collect();
        order.retain(|_| !spectra.is_coarse);
        order.sort_by_key(|&element| (&location(element).file, location(element).line));

        let mut lines = vec![Line { variety: 1, ..Line::default() }; spectra.names().len()];
        let is_same_function = |a: &Location, b: &Location| a.file == b.file && a.function == b.function;
        for function in order.chunk_by(|&a, &b| is_same_function(location(a), location(b))) {
            for (at, &element) in function.iter().enumerate() {
                if spectra.counts(element).failing_covered > 0 {
                    lines[element as usize] = Line::among(spectra, function, at);
                }
            }
        }
        Self(lines)
    }

    pub(super) fn line(&self, element: u32) -> Line {
        self.0[element as usize]
    }
}

impl Line {
    fn among(spectra: &Spectra, function: &[u32], at: usize) -> Self {
        let (element, number) = (function[at], |element: u32| spectra.locations()[element as usize].line);
        let is_near = |other: &u32| number(*other).abs_diff(number(element)) <= MAX_DISTANCE;
        let group = |element: u32| spectra.group(element).first;
        let is_in_same_group = |other: u32| group(other) == group(element);
        let is_skipped = |next: &u32| {
            let covering = spectra.covering(*next);
            !is_in_same_group(*next)
                && spectra.covering(element).iter().any(|test| covering.binary_search(test).is_err())
        };
        let next = function.get(at + 1).copied().filter(is_near);

        let near = &function[at.saturating_sub(WINDOW)..function.len().min(at + WINDOW + 1)];
        let mut groups: Vec<u32> = near.iter().copied().filter(is_near).map(group).collect();
        groups.sort_unstable();
        groups.dedup();
        Self { may_skip: next.filter(is_skipped), variety: groups.len() as u8 }
    }
}
