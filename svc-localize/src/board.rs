//! A session in memory: TALK over a matrix, spoken to in the API's messages.

use std::collections::HashMap;
use std::sync::Arc;

use inquest_localize_engine::{Change, Label, Row, Talk};
use inquest_proto::v1::{self, RankedElement, Ranking, Session};

use crate::error::Error;
use crate::messages::{self, Matrix};

/// The rows that a session or an event shows.
pub(crate) const SHOWN_ROWS: usize = 50;
/// Every undo replays the labels, and every answer carries them.
pub(crate) const MAX_LABELS: usize = 2000;
/// A round of many labels tells only of its last changes.
const MAX_CHANGES: usize = 50;
/// In a ranking, a line that a person found faulty outweighs the best other line this many times.
const FAULTY_LEAD: f64 = 10.0;

pub(crate) struct Board {
    matrix: Arc<Matrix>,
    talk: Talk,
    /// An investigation's first rows, which hold the source and the reasons.
    first_rows: HashMap<u32, RankedElement>,
}

/// What one call does to a session's labels.
pub(crate) enum Edit {
    Label(Vec<v1::ElementLabel>),
    /// An empty name means the latest label.
    Undo(String),
}

impl Board {
    /// Rebuilds a session's state. The scores of `first`, if given, stand in for the formula's.
    pub(crate) fn new(matrix: Arc<Matrix>, first: Option<Ranking>, session: &Session) -> Result<Self, Error> {
        let spectra = matrix.spectra.clone();
        let (formula, rules) = (messages::formula(session.formula()), messages::rules(session.method()));
        let mut first_rows = HashMap::new();
        let talk = match first {
            None => Talk::new(spectra, formula, rules),
            Some(first) => {
                let columns: HashMap<&str, u32> =
                    spectra.names().iter().map(String::as_str).zip(0..).collect();
                let mut scores = vec![0.0; columns.len()];
                for row in first.elements {
                    let column =
                        *columns.get(&*row.name).ok_or_else(|| Error::UnknownElement(row.name.clone()))?;
                    scores[column as usize] = row.score;
                    first_rows.insert(column, row);
                }
                Talk::with_scores(spectra, formula, rules, scores)
            }
        };
        let mut board = Self { matrix, talk, first_rows };
        board.label(&session.labels)?;
        Ok(board)
    }

    /// Applies all of the edit or none, and says in words what changed.
    pub(crate) fn edit(&mut self, edit: &Edit) -> Result<Vec<String>, Error> {
        let changes = match edit {
            Edit::Label(labels) => self.label(labels)?,
            Edit::Undo(name) if name.is_empty() => {
                let latest = self.talk.labels().last().ok_or(Error::NothingToUndo)?;
                self.talk.undo(latest.element)?
            }
            Edit::Undo(name) => self.talk.undo(self.column(name)?)?,
        };
        let told = &changes[changes.len().saturating_sub(MAX_CHANGES)..];
        Ok(told.iter().map(|change| change.describe(&self.matrix.spectra)).collect())
    }

    /// Writes the labels and the list into the session.
    pub(crate) fn show(&self, session: &mut Session) {
        let label = |label: &Label| v1::ElementLabel {
            element: self.matrix.spectra.name(label.element).to_owned(),
            judgement: messages::judgement(label.verdict).into(),
        };
        session.labels = self.talk.labels().iter().map(label).collect();
        session.elements = self.talk.top(SHOWN_ROWS).iter().map(|row| self.row(row)).collect();
    }

    pub(crate) fn faults(&self) -> Vec<u32> {
        self.talk.faults().iter().map(|row| row.element).collect()
    }

    /// The lines labelled faulty, then all others that a failing test covers and nobody has cleared.
    pub(crate) fn ranking(&self) -> Ranking {
        let mut suspects = self.talk.top(usize::MAX);
        suspects.retain(|row| row.counts.failing_covered > 0);
        let lead = FAULTY_LEAD * suspects.first().map_or(1.0, |best| best.score.max(1.0));
        let faults = self.talk.faults().into_iter().map(|row| {
            let mut line = self.row(&Row { score: lead, ..row });
            // svc-bucket knows such a line by these exact words.
            line.reasons.insert(0, "labelled faulty".to_owned());
            line
        });
        Ranking { elements: faults.chain(suspects.iter().map(|row| self.row(row))).collect() }
    }

    fn row(&self, row: &Row) -> RankedElement {
        match self.first_rows.get(&row.element) {
            Some(first) => RankedElement { score: row.score, ..first.clone() },
            None => self.matrix.row(row),
        }
    }

    fn label(&mut self, labels: &[v1::ElementLabel]) -> Result<Vec<Change>, Error> {
        if labels.len() > MAX_LABELS {
            return Err(Error::TooManyLabels);
        }
        let label = |label: &v1::ElementLabel| {
            let verdict = messages::verdict(label.judgement());
            let verdict = verdict.ok_or_else(|| Error::NoJudgement(label.element.clone()))?;
            Ok(Label { element: self.column(&label.element)?, verdict })
        };
        let labels: Vec<Label> = labels.iter().map(label).collect::<Result<_, Error>>()?;
        let in_force = self.talk.labels();
        if in_force.len() + labels.iter().filter(|label| !in_force.contains(label)).count() > MAX_LABELS {
            return Err(Error::TooManyLabels);
        }
        Ok(self.talk.label(&labels)?)
    }

    fn column(&self, name: &str) -> Result<u32, Error> {
        self.matrix.spectra.find(name).ok_or_else(|| Error::UnknownElement(name.to_owned()))
    }
}
