//! TALK: a ranking that learns from the user's labels (Gong, Lo, Jiang and Zhang, ICSM 2012).
//!
//! Rule 1 takes a clean element for a symptom, and passes its suspicion to the likeliest cause.
//! Rule 2 puts first the shortest failing test that no found fault explains. The state is a function
//! of the list of labels, so any label can be taken back by replaying the others.

use std::sync::Arc;

use crate::formula::{Counts, Formula};
use crate::order::{Scored, best_first, retain_largest};
use crate::spectra::{Group, Spectra};

const FOCUS_FACTOR: f64 = 10.0;

#[derive(Debug, Clone)]
pub struct Talk {
    spectra: Arc<Spectra>,
    formula: Formula,
    rules: Rules,
    initial_scores: Arc<[f64]>,
    labels: Vec<Label>,
    scores: Vec<f64>,
    inspected: Vec<bool>,
    /// For each test, how many of its elements are not yet inspected.
    remaining: Vec<u32>,
    /// For each test, whether it covers a fault that was found.
    explained: Vec<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rules {
    /// Rule 1: a clean element passes suspicion to its likeliest cause.
    pub root_cause: bool,
    /// Rule 2: the elements of the shortest unexplained failing test come first.
    pub focus: bool,
}

impl Rules {
    pub const BOTH: Self = Self { root_cause: true, focus: true };
    /// Labels only take elements off the list.
    pub const NONE: Self = Self { root_cause: false, focus: false };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Label {
    pub element: u32,
    pub verdict: Verdict,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Clean,
    Faulty,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Row {
    pub element: u32,
    pub score: f64,
    pub counts: Counts,
    pub group: Group,
}

/// One reason why the list differs from the round before.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Change {
    Cleared { element: u32 },
    FaultFound { element: u32, unexplained_tests: usize },
    SuspicionPassed { symptom: u32, cause: u32, before: f64, after: f64 },
    Focused { test: u32, remaining: u32 },
    Undone { label: Label },
}

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum LabelError {
    #[error("there is no element in column {0}")]
    UnknownElement(u32),
    #[error("{name:?} is already labelled {}: undo that label first", verdict.name())]
    Contradicts { name: String, verdict: Verdict },
    #[error("{name:?} has no label to take back")]
    NotLabelled { name: String },
}

impl Talk {
    pub fn new(spectra: Arc<Spectra>, formula: Formula, rules: Rules) -> Self {
        let scores = formula.scores(&spectra);
        Self::with_scores(spectra, formula, rules, scores)
    }

    /// Starts from scores that weigh more evidence than the formula does, one for each element.
    pub fn with_scores(spectra: Arc<Spectra>, formula: Formula, rules: Rules, scores: Vec<f64>) -> Self {
        assert_eq!(scores.len(), spectra.names().len(), "every element needs a score");
        let mut talk = Self {
            spectra,
            formula,
            rules,
            initial_scores: scores.into(),
            labels: Vec::new(),
            scores: Vec::new(),
            inspected: Vec::new(),
            remaining: Vec::new(),
            explained: Vec::new(),
        };
        talk.replay(Vec::new());
        talk
    }

    pub fn spectra(&self) -> &Arc<Spectra> {
        &self.spectra
    }

    /// The labels in force, oldest first.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// The best `count` elements that have no label.
    pub fn top(&self, count: usize) -> Vec<Row> {
        let mut scored: Vec<Scored> =
            (0..).zip(&self.scores).map(|(element, &score)| Scored { element, score }).collect();
        for &element in self.focus().map_or(&[][..], |test| self.spectra.covered_by(test)) {
            scored[element as usize].score *= FOCUS_FACTOR;
        }
        scored.retain(|item| !self.inspected[item.element as usize]);
        best_first(scored, count).into_iter().map(|item| self.row(item.element, item.score)).collect()
    }

    /// The elements labelled faulty, oldest first, with the scores that they started from.
    pub fn faults(&self) -> Vec<Row> {
        let faulty = self.labels.iter().filter(|label| label.verdict == Verdict::Faulty);
        faulty.map(|label| self.row(label.element, self.initial_scores[label.element as usize])).collect()
    }

    /// Applies the labels in order, or none of them. Repeating a label in force changes nothing.
    pub fn label(&mut self, labels: &[Label]) -> Result<Vec<Change>, LabelError> {
        let mut fresh: Vec<Label> = Vec::new();
        for &label in labels {
            let name = self.checked_name(label.element)?;
            let in_force = if self.inspected[label.element as usize] { &self.labels } else { &fresh };
            match in_force.iter().find(|earlier| earlier.element == label.element) {
                None => fresh.push(label),
                Some(earlier) if earlier.verdict == label.verdict => {}
                Some(earlier) => {
                    return Err(LabelError::Contradicts { name: name.to_owned(), verdict: earlier.verdict });
                }
            }
        }
        let mut changes = Vec::new();
        for label in fresh {
            self.apply(label, &mut changes);
        }
        if !changes.is_empty() {
            changes.extend(self.focus_change());
        }
        Ok(changes)
    }

    /// Takes back an element's label. The result is as if it had never been given.
    pub fn undo(&mut self, element: u32) -> Result<Vec<Change>, LabelError> {
        let name = self.checked_name(element)?;
        let Some(position) = self.labels.iter().position(|label| label.element == element) else {
            return Err(LabelError::NotLabelled { name: name.to_owned() });
        };
        let mut labels = std::mem::take(&mut self.labels);
        let label = labels.remove(position);
        self.replay(labels);
        Ok([Change::Undone { label }].into_iter().chain(self.focus_change()).collect())
    }

    fn checked_name(&self, element: u32) -> Result<&str, LabelError> {
        self.spectra
            .names()
            .get(element as usize)
            .map(String::as_str)
            .ok_or(LabelError::UnknownElement(element))
    }

    fn row(&self, element: u32, score: f64) -> Row {
        Row { element, score, counts: self.spectra.counts(element), group: self.spectra.group(element) }
    }

    fn replay(&mut self, labels: Vec<Label>) {
        let tests = self.spectra.tests().len();
        self.scores = self.initial_scores.to_vec();
        self.inspected = vec![false; self.scores.len()];
        self.remaining = (0..tests as u32).map(|test| self.spectra.covered_by(test).len() as u32).collect();
        self.explained = vec![false; tests];
        for label in labels {
            self.apply(label, &mut Vec::new());
        }
    }

    fn apply(&mut self, label: Label, changes: &mut Vec<Change>) {
        let Label { element, verdict } = label;
        self.labels.push(label);
        self.inspected[element as usize] = true;
        for &test in self.spectra.covering(element) {
            self.remaining[test as usize] -= 1;
            self.explained[test as usize] |= verdict == Verdict::Faulty;
        }
        match verdict {
            Verdict::Faulty => {
                changes.push(Change::FaultFound {
                    element,
                    unexplained_tests: self.unexplained_tests().count(),
                });
            }
            Verdict::Clean => {
                changes.push(Change::Cleared { element });
                if self.rules.root_cause {
                    changes.extend(self.pass_suspicion(element));
                }
            }
        }
    }

    fn pass_suspicion(&mut self, symptom: u32) -> Option<Change> {
        let cause = self.likeliest_cause(symptom)?;
        let initial = |element: u32| self.initial_scores[element as usize];
        let after = initial(cause) + self.dependence(symptom, cause) * initial(symptom);
        let before = std::mem::replace(&mut self.scores[cause as usize], after);
        Some(Change::SuspicionPassed { symptom, cause, before, after })
    }

    /// The uninspected element that most often fails together with the symptom, short runs weighing more.
    fn likeliest_cause(&self, symptom: u32) -> Option<u32> {
        let mut likelihood = vec![0.0; self.scores.len()];
        for &test in self.spectra.covering(symptom) {
            let remaining = self.remaining[test as usize];
            if self.spectra.failed(test) && remaining > 0 {
                let weight = 1.0 / f64::from(remaining);
                for &element in self.spectra.covered_by(test) {
                    likelihood[element as usize] += weight;
                }
            }
        }
        let possible =
            |&element: &u32| likelihood[element as usize] > 0.0 && !self.inspected[element as usize];
        let mut causes: Vec<u32> = self.spectra.elements().filter(possible).collect();
        retain_largest(&mut causes, |element| likelihood[element as usize]);
        retain_largest(&mut causes, |element| self.scores[element as usize]);
        causes.first().copied()
    }

    /// How much more suspicious the symptom is in the tests that cover the cause than in the others.
    fn dependence(&self, symptom: u32, cause: u32) -> f64 {
        let (all, of_cause) = (self.spectra.counts(symptom), self.spectra.counts(cause));
        let mut with = Counts {
            failing: of_cause.failing_covered,
            passing: of_cause.passing_covered,
            ..Counts::default()
        };
        let tests_of_cause = self.spectra.covering(cause);
        for test in
            self.spectra.covering(symptom).iter().filter(|test| tests_of_cause.binary_search(test).is_ok())
        {
            if self.spectra.failed(*test) {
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

    fn unexplained_tests(&self) -> impl Iterator<Item = u32> {
        self.spectra.failing_tests().iter().copied().filter(|&test| !self.explained[test as usize])
    }

    /// The test whose elements rule 2 lifts. The list before any label is the formula's own.
    fn focus(&self) -> Option<u32> {
        if !self.rules.focus || self.labels.is_empty() {
            return None;
        }
        let remaining = |&test: &u32| self.remaining[test as usize];
        self.unexplained_tests().filter(|test| remaining(test) > 0).min_by_key(remaining)
    }

    fn focus_change(&self) -> Option<Change> {
        self.focus().map(|test| Change::Focused { test, remaining: self.remaining[test as usize] })
    }
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Clean => "clean",
            Self::Faulty => "faulty",
        }
    }
}

impl Change {
    /// The change as a sentence for the user.
    pub fn describe(&self, spectra: &Spectra) -> String {
        match *self {
            Self::Cleared { element } => format!("{} is clean and leaves the list.", spectra.name(element)),
            Self::FaultFound { element, unexplained_tests: 0 } => {
                format!(
                    "{} is faulty, and every failing test covers a fault that was found.",
                    spectra.name(element)
                )
            }
            Self::FaultFound { element, unexplained_tests } => format!(
                "{} is faulty. Failing tests that cover no found fault: {unexplained_tests} of {}.",
                spectra.name(element),
                spectra.failing_tests().len()
            ),
            Self::SuspicionPassed { symptom, cause, before, after } => format!(
                "R1: {} is the likeliest cause of the failures that reach {}; its score goes from {before:.3} to \
                 {after:.3}.",
                spectra.name(cause),
                spectra.name(symptom)
            ),
            Self::Focused { test, remaining } => format!(
                "R2: {} is the unexplained failing test with the fewest elements left ({remaining}); their scores \
                 count {FOCUS_FACTOR} times.",
                spectra.tests()[test as usize].name
            ),
            Self::Undone { label } => {
                format!("{} is no longer labelled {}.", spectra.name(label.element), label.verdict.name())
            }
        }
    }
}
