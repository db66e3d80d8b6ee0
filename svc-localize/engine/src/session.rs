//! A ranking that learns from the user's labels.
//!
//! Its state depends only on the list of labels, so any label can be undone by replaying the others.

use std::sync::Arc;

use crate::label::LabelState;
use crate::model::EvidenceModel;
use crate::order::{Scored, best_first};
use crate::talk::Talk;
use crate::{Change, Counts, Evidence, Formula, Group, Label, LabelKind, Rules, Spectra};

#[derive(Debug, Clone)]
pub struct Session {
    spectra: Arc<Spectra>,
    labels: Vec<Label>,
    label_state: LabelState,
    scorer: Scorer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// Scores each element by its chance of being the next fault, using all features of the spectra.
    Evidence,
    Talk(Rules),
}

#[derive(Debug, Clone)]
enum Scorer {
    EvidenceModel(EvidenceModel),
    Talk(Talk),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Row {
    pub element: u32,
    pub score: f64,
    pub counts: Counts,
    pub group: Group,
}

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum LabelError {
    #[error("there is no element in column {0}")]
    UnknownElement(u32),
    #[error("{name:?} is already labelled {}: undo that label first", kind.name())]
    Contradicts { name: String, kind: LabelKind },
    #[error("{name:?} has no label to undo")]
    NotLabelled { name: String },
}

impl From<Rules> for Method {
    fn from(rules: Rules) -> Self {
        Self::Talk(rules)
    }
}

impl Session {
    pub fn new(spectra: Arc<Spectra>, formula: Formula, method: impl Into<Method>) -> Self {
        let scorer = match method.into() {
            Method::Talk(rules) => {
                Scorer::Talk(Talk::new(&spectra, formula, rules, formula.scores(&spectra).into()))
            }
            Method::Evidence => Scorer::EvidenceModel(EvidenceModel::new(&spectra, formula)),
        };
        Self::start(spectra, scorer)
    }

    /// Starts a session of the default method that includes a crash's evidence on each element.
    pub fn of_crash(spectra: Arc<Spectra>, evidence: &[Evidence]) -> Self {
        let factors = evidence.iter().map(Evidence::factor).collect();
        let model = EvidenceModel::with_factors(&spectra, Formula::default(), factors);
        Self::start(spectra, Scorer::EvidenceModel(model))
    }

    /// Restores a session of the default method from the chances that its elements had before any label.
    pub fn resume(spectra: Arc<Spectra>, chances: &[f64]) -> Self {
        assert_eq!(chances.len(), spectra.names().len(), "every element needs a chance");
        let model = EvidenceModel::with_chances(&spectra, Formula::default(), chances);
        Self::start(spectra, Scorer::EvidenceModel(model))
    }

    fn start(spectra: Arc<Spectra>, scorer: Scorer) -> Self {
        Self { label_state: LabelState::new(&spectra), labels: Vec::new(), scorer, spectra }
    }

    pub fn spectra(&self) -> &Arc<Spectra> {
        &self.spectra
    }

    /// The current labels, oldest first.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// The best `count` elements that have no label.
    pub fn top(&self, count: usize) -> Vec<Row> {
        let scores = match &self.scorer {
            Scorer::EvidenceModel(model) => model.chances(&self.label_state),
            Scorer::Talk(talk) => talk.scores(&self.spectra, self.focus()),
        };
        let open = (0..).zip(scores).filter(|(element, _)| !self.label_state.inspected[*element as usize]);
        let scored = open.map(|(element, score)| Scored { element, score }).collect();
        best_first(scored, count).into_iter().map(|item| self.row(item.element, item.score)).collect()
    }

    /// The reasons for an element's score, other than its coverage counts.
    pub fn reasons(&self, element: u32) -> Vec<String> {
        match &self.scorer {
            Scorer::EvidenceModel(model) => model.reasons(&self.spectra, element),
            Scorer::Talk(_) => Vec::new(),
        }
    }

    /// The elements labelled faulty, oldest first. Each has the score 1.
    pub fn faults(&self) -> Vec<Row> {
        let faulty = self.labels.iter().filter(|label| label.kind == LabelKind::Faulty);
        faulty.map(|label| self.row(label.element, 1.0)).collect()
    }

    /// Applies all of the labels in order, or none if one is invalid. Repeating a current label changes nothing.
    pub fn label(&mut self, labels: &[Label]) -> Result<Vec<Change>, LabelError> {
        let mut fresh: Vec<Label> = Vec::new();
        for &label in labels {
            let name = self.checked_name(label.element)?;
            let in_force =
                if self.label_state.inspected[label.element as usize] { &self.labels } else { &fresh };
            match in_force.iter().find(|earlier| earlier.element == label.element) {
                None => fresh.push(label),
                Some(earlier) if earlier.kind == label.kind => {}
                Some(earlier) => {
                    return Err(LabelError::Contradicts { name: name.to_owned(), kind: earlier.kind });
                }
            }
        }
        let mut changes = Vec::new();
        for label in fresh {
            self.apply(label, &mut changes);
        }
        if !changes.is_empty() {
            changes.extend(self.end_round());
        }
        Ok(changes)
    }

    /// Undoes an element's label. The result is as if the label had never been given.
    pub fn undo(&mut self, element: u32) -> Result<Vec<Change>, LabelError> {
        let name = self.checked_name(element)?;
        let Some(position) = self.labels.iter().position(|label| label.element == element) else {
            return Err(LabelError::NotLabelled { name: name.to_owned() });
        };
        let mut labels = std::mem::take(&mut self.labels);
        let label = labels.remove(position);
        self.label_state = LabelState::new(&self.spectra);
        if let Scorer::Talk(talk) = &mut self.scorer {
            *talk = talk.reset(&self.spectra);
        }
        labels.into_iter().for_each(|label| self.apply(label, &mut Vec::new()));
        Ok([Change::Undone { label }].into_iter().chain(self.end_round()).collect())
    }

    fn checked_name(&self, element: u32) -> Result<&str, LabelError> {
        let name = self.spectra.names().get(element as usize);
        name.map(String::as_str).ok_or(LabelError::UnknownElement(element))
    }

    fn row(&self, element: u32, score: f64) -> Row {
        Row { element, score, counts: self.spectra.counts(element), group: self.spectra.group(element) }
    }

    fn apply(&mut self, label: Label, changes: &mut Vec<Change>) {
        let (Label { element, kind }, LabelState { inspected, unexplained }) = (label, &mut self.label_state);
        self.labels.push(label);
        inspected[element as usize] = true;
        changes.push(match kind {
            LabelKind::Clean => Change::Cleared { element },
            LabelKind::Faulty => {
                unexplained.retain(|test| self.spectra.covering(element).binary_search(test).is_err());
                Change::FaultFound { element, unexplained_tests: unexplained.len() }
            }
        });
        if let Scorer::Talk(talk) = &mut self.scorer {
            changes.extend(talk.apply_label(&self.spectra, &self.label_state, label));
        }
    }

    fn end_round(&mut self) -> Option<Change> {
        match &mut self.scorer {
            Scorer::EvidenceModel(model) => Some(model.update(&self.spectra, &self.label_state)),
            Scorer::Talk(_) => self.focus().map(|(test, remaining)| Change::Focused { test, remaining }),
        }
    }

    /// The test that TALK's rule 2 focuses on. There is none before the first label, so the formula's ranking is
    /// unchanged.
    fn focus(&self) -> Option<(u32, u32)> {
        let Scorer::Talk(talk) = &self.scorer else { return None };
        talk.focus(&self.label_state).filter(|_| !self.labels.is_empty())
    }
}
