//! The default ranking method, `evidence`: a log-linear model of each element's chance of being the next fault.
//!
//! An element's log odds are the weighted sum of its [`Features`]. A crash has further features, which enter as one
//! factor for each element. A clean label removes an element. After a faulty label, all elements are scored again
//! without the tests that the fault explains.

mod features;
mod structure;

use std::sync::Arc;

pub(crate) use features::DIVERGENCE;
use features::{Divergence, FailingTests, SHORTEST};
pub use features::{FEATURE_NAMES, Features, WEIGHTS, features};
use structure::CodeStructure;

use crate::label::LabelState;
use crate::{Change, Formula, Spectra};

/// The factor for a line whose source is only brackets.
const BRACKETS_FACTOR: f64 = 0.1;

#[derive(Debug, Clone)]
pub(crate) struct EvidenceModel {
    formula: Formula,
    structure: Arc<CodeStructure>,
    /// The factor that a crash contributes to each element's odds. It is empty if there is no crash.
    factors: Arc<[f64]>,
    /// The unexplained failing tests at the time when the odds were computed.
    unexplained: Vec<u32>,
    failures: FailingTests,
    odds: Vec<f64>,
    /// The chance that all tests in `failures` cover the next fault, as of the last round.
    common_chance: f64,
}

impl EvidenceModel {
    pub(crate) fn new(spectra: &Spectra, formula: Formula) -> Self {
        Self::with_factors(spectra, formula, Vec::new())
    }

    pub(crate) fn with_factors(spectra: &Spectra, formula: Formula, factors: Vec<f64>) -> Self {
        Self::compute(
            spectra,
            formula,
            (CodeStructure::of(spectra).into(), factors.into()),
            &LabelState::new(spectra),
        )
    }

    /// Creates a model in which the elements start with these chances.
    pub(crate) fn with_chances(spectra: &Spectra, formula: Formula, chances: &[f64]) -> Self {
        let plain = Self::new(spectra, formula).odds;
        let factors = chances.iter().zip(plain).map(|(chance, odds)| chance / odds.max(f64::MIN_POSITIVE));
        Self::with_factors(spectra, formula, factors.collect())
    }

    pub(crate) fn chances(&self, label_state: &LabelState) -> Vec<f64> {
        let all = self.unlabelled_odds(label_state, |_| true).max(f64::MIN_POSITIVE);
        self.odds.iter().map(|odds| odds / all).collect()
    }

    /// Brings the odds up to date with the labels.
    pub(crate) fn update(&mut self, spectra: &Spectra, label_state: &LabelState) -> Change {
        let before = self.common_chance;
        if self.unexplained == label_state.unexplained {
            self.update_common_chance(label_state);
        } else {
            *self = Self::compute(
                spectra,
                self.formula,
                (self.structure.clone(), self.factors.clone()),
                label_state,
            );
        }
        Change::Rescored { tests: self.failures.tests.len(), before, after: self.common_chance }
    }

    pub(crate) fn reasons(&self, spectra: &Spectra, element: u32) -> Vec<String> {
        let (mut reasons, tests) = (Vec::new(), self.failures.tests.len());
        if self.failures.all_cover(element) && tests > 1 {
            let which = if tests < spectra.failing_tests().len() { "unexplained " } else { "" };
            reasons.push(format!("every {which}failing test covers it"));
        }
        if let Some(Divergence { next, is_entered, passing }) =
            self.failures.divergence(spectra, &self.structure, element)
        {
            let (verb, line) =
                (if is_entered { "go on to" } else { "skip" }, spectra.locations()[next as usize].line);
            let all = spectra.counts(element).passing_covered;
            reasons.push(format!(
                "failing tests {verb} line {line}, as {passing} of the {all} passing ones here do"
            ));
        }
        reasons
    }

    fn compute(
        spectra: &Spectra,
        formula: Formula,
        (structure, factors): (Arc<CodeStructure>, Arc<[f64]>),
        label_state: &LabelState,
    ) -> Self {
        let unexplained = label_state.unexplained.clone();
        // A test that covers a known fault may also fail because of another fault. So once all tests are explained,
        // they all count again, but the feature for the shortest test is turned off, since that test need not cover the
        // other fault.
        let failures = FailingTests::of(
            spectra,
            if unexplained.is_empty() { spectra.failing_tests() } else { &unexplained },
        );
        let mut weights = WEIGHTS;
        weights[SHORTEST] *= f64::from(!unexplained.is_empty());
        let mut odds = vec![0.0; spectra.names().len()];
        for (element, features) in failures.features(spectra, &structure, formula) {
            let source = spectra.source(element);
            let is_brackets = !source.is_empty() && !source.contains(char::is_alphanumeric);
            let log_odds: f64 = features.iter().zip(weights).map(|(feature, weight)| feature * weight).sum();
            let factor = factors.get(element as usize).copied();
            odds[element as usize] =
                log_odds.exp() * factor.unwrap_or(if is_brackets { BRACKETS_FACTOR } else { 1.0 });
        }
        let mut model = Self { formula, structure, factors, unexplained, failures, odds, common_chance: 0.0 };
        model.update_common_chance(label_state);
        model
    }

    fn update_common_chance(&mut self, label_state: &LabelState) {
        let common = self.unlabelled_odds(label_state, |element| self.failures.all_cover(element));
        self.common_chance = common / self.unlabelled_odds(label_state, |_| true).max(f64::MIN_POSITIVE);
    }

    fn unlabelled_odds(&self, label_state: &LabelState, is_wanted: impl Fn(u32) -> bool) -> f64 {
        let elements = (0..).zip(self.odds.iter().zip(&label_state.inspected));
        let open = elements.filter(|(element, (_, is_inspected))| !**is_inspected && is_wanted(*element));
        open.map(|(_, (odds, _))| odds).sum::<f64>().abs()
    }
}
