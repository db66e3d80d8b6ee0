//! Computes the model's features from the spectra, and defines their weights.

use std::collections::HashMap;

use super::structure::CodeStructure;
use crate::{Counts, Formula, Spectra};

/// An element's features, in the order of [`FEATURE_NAMES`]. Their weighted sum is the log odds of being faulty.
pub type Features = [f64; 5];

pub const FEATURE_NAMES: [&str; 5] = ["ochiai", "rank", "shortest", "divergence", "variety"];
pub(super) const SHORTEST: usize = 2;
pub(crate) const DIVERGENCE: usize = 3;
/// The features' weights. The benchmark fits them, and evaluates the fit on held-out programs.
pub const WEIGHTS: Features = [0.86, -0.66, 2.2, 1.85, 0.44];

/// A subset of the failing tests, and how many of them cover each element.
#[derive(Debug, Clone)]
pub(super) struct FailingTests {
    pub(super) tests: Vec<u32>,
    covering: Vec<u32>,
}

/// A branch at which all failing tests go one way, and some passing tests go the other way.
pub(super) struct Divergence {
    pub(super) next: u32,
    /// Whether the failing tests cover the next line.
    pub(super) is_entered: bool,
    /// How many passing tests go the same way as the failing tests.
    pub(super) passing: u32,
}

/// Returns the features of every element that a failing test covers, before any label.
pub fn features(spectra: &Spectra, formula: Formula) -> Vec<(u32, Features)> {
    let (failures, structure) =
        (FailingTests::of(spectra, spectra.failing_tests()), CodeStructure::of(spectra));
    failures.features(spectra, &structure, formula).collect()
}

impl FailingTests {
    pub(super) fn of(spectra: &Spectra, tests: &[u32]) -> Self {
        let mut covering = vec![0; spectra.names().len()];
        for &element in tests.iter().flat_map(|&test| spectra.covered_by(test)) {
            covering[element as usize] += 1;
        }
        Self { tests: tests.to_vec(), covering }
    }

    pub(super) fn all_cover(&self, element: u32) -> bool {
        self.covering[element as usize] as usize == self.tests.len()
    }

    pub(super) fn features(
        &self,
        spectra: &Spectra,
        structure: &CodeStructure,
        formula: Formula,
    ) -> impl Iterator<Item = (u32, Features)> {
        let suspects = spectra.elements().filter(|&element| self.covering[element as usize] > 0);
        let by_counts = self.count_features(spectra, suspects.clone(), formula);
        let length = |test: &u32| spectra.covered_by(*test).len();
        let least = self.tests.iter().map(length).filter(|length| *length > 0).min();
        let shortest: Vec<u32> = self.tests.iter().copied().filter(|it| Some(length(it)) == least).collect();
        let shortest = Self::of(spectra, &shortest);
        suspects.map(move |element| {
            let (line, counts) = (structure.line(element), self.counts(spectra, element));
            let [ochiai, rank] = by_counts[&(counts.failing_covered, counts.passing_covered)];
            // Passing tests that go the other way are no evidence that the condition is right, so they are not counted.
            let divergence = self.divergence(spectra, structure, element).map_or(0.0, |divergence| {
                Formula::Ochiai.score(Counts { passing_covered: divergence.passing, ..counts }).ln() - ochiai
            });
            let in_shortest = f64::from(shortest.covering[element as usize]) / shortest.tests.len() as f64;
            (element, [ochiai, rank, in_shortest, divergence, f64::from(line.variety).ln()])
        })
    }

    pub(super) fn divergence(
        &self,
        spectra: &Spectra,
        structure: &CodeStructure,
        element: u32,
    ) -> Option<Divergence> {
        let next = structure.line(element).may_skip.filter(|_| self.all_cover(element))?;
        let is_entered = self.all_cover(next);
        if !is_entered && self.covering[next as usize] > 0 {
            return None;
        }
        let takes_same_branch =
            |test: &&u32| spectra.covering(next).binary_search(test).is_ok() == is_entered;
        let passing = spectra.covering(element).iter().filter(|&&test| !spectra.failed(test));
        let passing = passing.filter(takes_same_branch).count() as u32;
        (passing < spectra.counts(element).passing_covered).then_some(Divergence {
            next,
            is_entered,
            passing,
        })
    }

    fn counts(&self, spectra: &Spectra, element: u32) -> Counts {
        let (failing_covered, failing) = (self.covering[element as usize], self.tests.len() as u32);
        Counts { failing_covered, failing, ..spectra.counts(element) }
    }

    /// Returns the logarithms of the Ochiai score and of the rank under the formula. The key is the number of failing
    /// and of passing tests that cover an element.
    fn count_features(
        &self,
        spectra: &Spectra,
        suspects: impl Iterator<Item = u32>,
        formula: Formula,
    ) -> HashMap<(u32, u32), [f64; 2]> {
        let mut kinds = HashMap::new();
        for counts in suspects.map(|element| self.counts(spectra, element)) {
            kinds.entry((counts.failing_covered, counts.passing_covered)).or_insert((counts, 0u32)).1 += 1;
        }
        let mut kinds: Vec<_> =
            kinds.into_values().map(|(counts, size)| (formula.score(counts), counts, size)).collect();
        kinds.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut features, mut rank) = (HashMap::new(), 1);
        for tie in kinds.chunk_by(|a, b| crate::order::tied(a.0, b.0)) {
            for (_, counts, _) in tie {
                let key = (counts.failing_covered, counts.passing_covered);
                features.insert(key, [Formula::Ochiai.score(*counts).ln(), f64::from(rank).ln()]);
            }
            rank += tie.iter().map(|(_, _, size)| size).sum::<u32>();
        }
        features
    }
}
