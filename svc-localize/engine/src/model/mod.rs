//! The default method: each element's chance of being the next fault.
//!
//! The logarithm of an element's odds is the weighted sum of its [`Clues`]. A crash adds clues of its own, which come
//! here as one factor for each element. A clean label takes an element out, and a faulty one has all weighed again
//! without the tests that it explains.

mod clues;
mod shape;

use std::sync::Arc;

pub(crate) use clues::PARTING;
pub use clues::{CLUE_NAMES, Clues, WEIGHTS, clues};
use clues::{Failures, Parting, SHORTEST};
use shape::Shape;

use crate::session::Progress;
use crate::{Change, Formula, Spectra};

/// The factor for a line whose source is only brackets.
const BRACKETS_FACTOR: f64 = 0.1;

#[derive(Debug, Clone)]
pub(crate) struct Odds {
    formula: Formula,
    shape: Arc<Shape>,
    /// What multiplies each element's odds. It is empty where only the spectra are known.
    factors: Arc<[f64]>,
    /// As the labels left them when the odds were weighed.
    unexplained: Vec<u32>,
    failures: Failures,
    odds: Vec<f64>,
    /// The chance that all those tests cover the next fault, as of the last round.
    common_chance: f64,
}

impl Odds {
    pub(crate) fn new(spectra: &Spectra, formula: Formula) -> Self {
        Self::with_factors(spectra, formula, Vec::new())
    }

    pub(crate) fn with_factors(spectra: &Spectra, formula: Formula, factors: Vec<f64>) -> Self {
        Self::weigh(spectra, formula, (Shape::of(spectra).into(), factors.into()), &Progress::new(spectra))
    }

    /// The odds under which the elements start with these chances.
    pub(crate) fn with_chances(spectra: &Spectra, formula: Formula, chances: &[f64]) -> Self {
        let plain = Self::new(spectra, formula).odds;
        let factors = chances.iter().zip(plain).map(|(chance, odds)| chance / odds.max(f64::MIN_POSITIVE));
        Self::with_factors(spectra, formula, factors.collect())
    }

    pub(crate) fn chances(&self, progress: &Progress) -> Vec<f64> {
        let all = self.open_odds(progress, |_| true).max(f64::MIN_POSITIVE);
        self.odds.iter().map(|odds| odds / all).collect()
    }

    /// Brings the odds up to date with the labels.
    pub(crate) fn reweigh(&mut self, spectra: &Spectra, progress: &Progress) -> Change {
        let before = self.common_chance;
        if self.unexplained == progress.unexplained {
            self.note_chance(progress);
        } else {
            *self = Self::weigh(spectra, self.formula, (self.shape.clone(), self.factors.clone()), progress);
        }
        Change::Reweighed { tests: self.failures.tests.len(), before, after: self.common_chance }
    }

    pub(crate) fn reasons(&self, spectra: &Spectra, element: u32) -> Vec<String> {
        let (mut reasons, tests) = (Vec::new(), self.failures.tests.len());
        if self.failures.all_cover(element) && tests > 1 {
            let which = if tests < spectra.failing_tests().len() { "unexplained " } else { "" };
            reasons.push(format!("every {which}failing test covers it"));
        }
        if let Some(Parting { next, is_entered, passing }) =
            self.failures.parting(spectra, &self.shape, element)
        {
            let (verb, line) =
                (if is_entered { "go on to" } else { "skip" }, spectra.places()[next as usize].line);
            let all = spectra.counts(element).passing_covered;
            reasons.push(format!(
                "failing tests {verb} line {line}, as {passing} of the {all} passing ones here do"
            ));
        }
        reasons
    }

    fn weigh(
        spectra: &Spectra,
        formula: Formula,
        (shape, factors): (Arc<Shape>, Arc<[f64]>),
        progress: &Progress,
    ) -> Self {
        let unexplained = progress.unexplained.clone();
        // A test that covers a found fault may still fail for another, so when none is left all count again. That
        // other fault need not be in the shortest of them.
        let failures = Failures::of(
            spectra,
            if unexplained.is_empty() { spectra.failing_tests() } else { &unexplained },
        );
        let mut weights = WEIGHTS;
        weights[SHORTEST] *= f64::from(!unexplained.is_empty());
        let mut odds = vec![0.0; spectra.names().len()];
        for (element, clues) in failures.clues(spectra, &shape, formula) {
            let source = spectra.source(element);
            let is_brackets = !source.is_empty() && !source.contains(char::is_alphanumeric);
            let log_odds: f64 = clues.iter().zip(weights).map(|(clue, weight)| clue * weight).sum();
            let factor = factors.get(element as usize).copied();
            odds[element as usize] =
                log_odds.exp() * factor.unwrap_or(if is_brackets { BRACKETS_FACTOR } else { 1.0 });
        }
        let mut weighed = Self { formula, shape, factors, unexplained, failures, odds, common_chance: 0.0 };
        weighed.note_chance(progress);
        weighed
    }

    fn note_chance(&mut self, progress: &Progress) {
        let common = self.open_odds(progress, |element| self.failures.all_cover(element));
        self.common_chance = common / self.open_odds(progress, |_| true).max(f64::MIN_POSITIVE);
    }

    fn open_odds(&self, progress: &Progress, is_wanted: impl Fn(u32) -> bool) -> f64 {
        let elements = (0..).zip(self.odds.iter().zip(&progress.inspected));
        let open = elements.filter(|(element, (_, is_inspected))| !**is_inspected && is_wanted(*element));
        open.map(|(_, (odds, _))| odds).sum::<f64>().abs()
    }
}
