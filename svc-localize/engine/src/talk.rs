//! Implements TALK (Gong, Lo, Jiang and Zhang, ICSM 2012), which updates a ranking from a user's labels.
//!
//! Rule 1 treats a clean element as a symptom, and passes its suspicion to the likeliest cause. Rule 2 favours the
//! elements of the shortest failing test that no known fault explains.

use std::sync::Arc;

use crate::label::LabelState;
use crate::order::retain_largest;
use crate::talk_rules::{FOCUS_FACTOR, Rules};
use crate::{Change, Counts, Formula, Label, LabelKind, Spectra};

#[derive(Debug, Clone)]
pub(crate) struct Talk {
    formula: Formula,
    rules: Rules,
    initial_scores: Arc<[f64]>,
    scores: Vec<f64>,
    /// For each test, how many of its elements are not yet inspected.
    remaining: Vec<u32>,
}

impl Talk {
    pub(crate) fn new(spectra: &Spectra, formula: Formula, rules: Rules, initial_scores: Arc<[f64]>) -> Self {
        let remaining = (0..spectra.tests().len() as u32).map(|test| spectra.covered_by(test).len() as u32);
        Self {
            formula,
            rules,
            scores: initial_scores.to_vec(),
            initial_scores,
            remaining: remaining.collect(),
        }
    }

    /// Returns the state before any label.
    pub(crate) fn reset(&self, spectra: &Spectra) -> Self {
        Self::new(spectra, self.formula, self.rules, self.initial_scores.clone())
    }

    /// This round's scores, by column.
    pub(crate) fn scores(&self, spectra: &Spectra, focus: Option<(u32, u32)>) -> Vec<f64> {
        let mut scores = self.scores.clone();
        for &element in focus.map_or(&[][..], |(test, _)| spectra.covered_by(test)) {
            scores[element as usize] *= FOCUS_FACTOR;
        }
        scores
    }

    /// The test whose elements rule 2 favours, and how many of them are still unlabelled.
    pub(crate) fn focus(&self, label_state: &LabelState) -> Option<(u32, u32)> {
        let tests = label_state.unexplained.iter().map(|&test| (test, self.remaining[test as usize]));
        tests
            .filter(|(_, remaining)| self.rules.focus && *remaining > 0)
            .min_by_key(|(_, remaining)| *remaining)
    }

    /// Updates the scores for a label, which `label_state` already includes.
    pub(crate) fn apply_label(
        &mut self,
        spectra: &Spectra,
        label_state: &LabelState,
        label: Label,
    ) -> Option<Change> {
        let symptom = label.element;
        spectra.covering(symptom).iter().for_each(|&test| self.remaining[test as usize] -= 1);
        if label.kind == LabelKind::Faulty || !self.rules.root_cause {
            return None;
        }
        let cause = self.likeliest_cause(spectra, label_state, symptom)?;
        let initial = |element: u32| self.initial_scores[element as usize];
        let after = initial(cause) + self.dependence(spectra, symptom, cause) * initial(symptom);
        let before = std::mem::replace(&mut self.scores[cause as usize], after);
        Some(Change::SuspicionPassed { symptom, cause, before, after })
    }

    /// The unlabelled element that most often fails together with the symptom. Short runs weigh more.
    fn likeliest_cause(&self, spectra: &Spectra, label_state: &LabelState, symptom: u32) -> Option<u32> {
        let mut likelihood = vec![0.0; self.scores.len()];
        for &test in spectra.covering(symptom) {
            let remaining = self.remaining[test as usize];
            if spectra.failed(test) && remaining > 0 {
                let weight = 1.0 / f64::from(remaining);
                for &element in spectra.covered_by(test) {
                    likelihood[element as usize] += weight;
                }
            }
        }
        let possible =
            |&element: &u32| likelihood[element as usize] > 0.0 && !label_state.inspected[element as usize];
        let mut causes: Vec<u32> = spectra.elements().filter(possible).collect();
        retain_largest(&mut causes, |element| likelihood[element as usize]);
        retain_largest(&mut causes, |element| self.scores[element as usize]);
        causes.first().copied()
    }

    /// How much more suspicious the symptom is in the tests that cover the cause than in the others.
    fn dependence(&self, spectra: &Spectra, symptom: u32, cause: u32) -> f64 {
        let (all, of_cause) = (spectra.counts(symptom), spectra.counts(cause));
        let mut with = Counts {
            failing: of_cause.failing_covered,
            passing: of_cause.passing_covered,
            ..Counts::default()
        };
        let tests_of_cause = spectra.covering(cause);
        for test in spectra.covering(symptom).iter().filter(|test| tests_of_cause.binary_search(test).is_ok())
        {
            if spectra.failed(*test) {
                with.failing_covered += 1;
            } else {
                with.passing_covered += 1;
            }
        }
        let without = Counts {
            failing_covered: all.failing_covered - with.failing_covered,
            passing_covered: all.passing_covered - with.passing_covered,
            failing: all.failing - with.failing,
            passing: all.passing - with.passing,
        };
        self.formula.score(with) - self.formula.score(without)
    }
}
