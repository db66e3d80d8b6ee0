//! A session in memory. It wraps the engine's session, and translates to and from the API's messages.

use std::collections::HashMap;
use std::sync::Arc;

use inquest_localize_engine::{self as engine, Change, Label, Row, Spectra};
use inquest_proto::v1::{self, RankedElement, Ranking, Session};

use crate::error::Error;
use crate::limits::{MAX_LABELS, SHOWN_ROWS};
use crate::messages;

/// A round with many labels reports only this many of its last changes.
const MAX_CHANGES: usize = 50;

pub(crate) struct LiveSession {
    engine: engine::Session,
    /// The rows of an investigation's initial ranking, which hold the source text and the reasons.
    first_rows: HashMap<u32, RankedElement>,
}

/// What one call does to a session's labels.
pub(crate) enum Edit {
    Label(Vec<v1::ElementLabel>),
    Undo(String),
    /// Undoes the caller's own latest label.
    UndoOwn,
}

/// The person who changes a session's labels.
pub(crate) struct Editor {
    pub(crate) token: String,
    /// Identifies one of several people who share the token. It is empty if the caller does not distinguish them.
    pub(crate) client_id: String,
}

impl Editor {
    /// Whether this editor gave the label. A label without a token counts as anybody's.
    fn has_given(&self, label: &v1::ElementLabel) -> bool {
        label.actor.is_empty()
            || (label.actor == self.token && (self.client_id.is_empty() || label.client_id == self.client_id))
    }
}

impl LiveSession {
    /// Rebuilds a session's state. If `first` is given, its scores are the chances before any label.
    pub(crate) fn new(
        spectra: Arc<Spectra>,
        first: Option<Ranking>,
        session: &Session,
    ) -> Result<Self, Error> {
        let (spectra, formula) =
            (messages::to_rank(spectra, session.grain())?, messages::formula(session.formula()));
        let mut first_rows = HashMap::new();
        let engine = match first {
            None => engine::Session::new(spectra, formula, messages::method(session.method())),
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
                engine::Session::resume(spectra, &scores)
            }
        };
        let mut live = Self { engine, first_rows };
        live.label(&session.labels)?;
        Ok(live)
    }

    /// Applies the whole edit or none of it, and returns a sentence for each change.
    pub(crate) fn edit(
        &mut self,
        session: &mut Session,
        edit: &Edit,
        editor: &Editor,
    ) -> Result<Vec<String>, Error> {
        let changes = match edit {
            Edit::Label(labels) => self.label(labels)?,
            Edit::Undo(name) => self.engine.undo(self.column(name)?)?,
            Edit::UndoOwn => {
                let latest = session.labels.iter().rfind(|label| editor.has_given(label));
                self.engine.undo(self.column(&latest.ok_or(Error::NothingToUndo)?.element)?)?
            }
        };
        let mut earlier: HashMap<String, v1::ElementLabel> =
            session.labels.drain(..).map(|label| (label.element.clone(), label)).collect();
        for label in self.engine.labels() {
            let element = self.engine.spectra().name(label.element);
            session.labels.push(earlier.remove(element).unwrap_or_else(|| v1::ElementLabel {
                element: element.to_owned(),
                judgement: messages::judgement(label.kind).into(),
                actor: editor.token.clone(),
                client_id: editor.client_id.clone(),
            }));
        }
        self.fill_rows(session, SHOWN_ROWS);
        let reported = &changes[changes.len().saturating_sub(MAX_CHANGES)..];
        Ok(reported.iter().map(|change| change.describe(self.engine.spectra())).collect())
    }

    /// Writes the top `rows` of the ranking into the session.
    pub(crate) fn fill_rows(&self, session: &mut Session, rows: usize) {
        session.elements =
            self.engine.top(rows).iter().enumerate().map(|(at, row)| self.row(at, row)).collect();
        session.unlabelled_count = (self.engine.spectra().names().len() - self.engine.labels().len()) as u32;
    }

    /// The lines labelled faulty, followed by all unlabelled lines that a failing test covers.
    pub(crate) fn ranking(&self) -> Ranking {
        let mut suspects = self.engine.top(usize::MAX);
        suspects.retain(|row| row.counts.failing_covered > 0);
        let faults = self.engine.faults().into_iter().map(|row| {
            let mut line = self.row(0, &row);
            line.set_judgement(v1::element_label::Judgement::Faulty);
            line.reasons.insert(0, "labelled faulty".to_owned());
            line
        });
        Ranking {
            elements: faults.chain(suspects.iter().enumerate().map(|(at, row)| self.row(at, row))).collect(),
        }
    }

    fn row(&self, position: usize, row: &Row) -> RankedElement {
        match self.first_rows.get(&row.element) {
            Some(first) => RankedElement { score: row.score, ..first.clone() },
            None => messages::ranked_element(&self.engine, position, row),
        }
    }

    fn label(&mut self, labels: &[v1::ElementLabel]) -> Result<Vec<Change>, Error> {
        if labels.len() > MAX_LABELS {
            return Err(Error::TooManyLabels);
        }
        let label = |label: &v1::ElementLabel| {
            let kind = messages::label_kind(label.judgement());
            let kind = kind.ok_or_else(|| Error::NoJudgement(label.element.clone()))?;
            Ok(Label { element: self.column(&label.element)?, kind })
        };
        let labels: Vec<Label> = labels.iter().map(label).collect::<Result<_, Error>>()?;
        let in_force = self.engine.labels();
        if in_force.len() + labels.iter().filter(|label| !in_force.contains(label)).count() > MAX_LABELS {
            return Err(Error::TooManyLabels);
        }
        Ok(self.engine.label(&labels)?)
    }

    fn column(&self, name: &str) -> Result<u32, Error> {
        self.engine.spectra().find(name).ok_or_else(|| Error::UnknownElement(name.to_owned()))
    }
}
