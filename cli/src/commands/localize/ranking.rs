//! A localization session in this process, and the edits that a user makes to a session.

use std::sync::Arc;

use anyhow::{Context, Result};
use inquest_localize_engine::{Change, Label, Session, Spectra};
use inquest_proto::v1::{RankedElement, element_label::Judgement};

use crate::{
    args::RankingArgs,
    output::note,
    present::listing::{Format, Listing},
};

/// A change to a session's labels.
pub(crate) enum Edit {
    Label(String, Judgement),
    /// Removes this element's label, or else the latest label.
    Undo(Option<String>),
}

/// The state of a session after an edit.
pub(crate) struct Round {
    pub(crate) heading: String,
    pub(crate) changes: Vec<String>,
    /// The elements that are labelled faulty.
    pub(crate) faults: Vec<String>,
    pub(crate) elements: Vec<RankedElement>,
}

/// A local session, and how to print its ranking.
pub(crate) struct Ranking {
    pub(super) session: Session,
    pub(super) top: usize,
    pub(super) format: Format,
}

impl Ranking {
    /// Ranks the spectra. `takes_labels` says whether the user may label elements afterwards.
    pub(crate) fn new(
        spectra: Spectra,
        ranking: &RankingArgs,
        takes_labels: bool,
        format: Format,
        top: usize,
    ) -> Result<Self> {
        let (formula, method, grain) = ranking.choices();
        let spectra = inquest_localize::to_rank(Arc::new(spectra), grain)?;
        spectra.warnings().iter().for_each(|warning| note(format!("warning: {warning}")));
        let method = if takes_labels {
            inquest_localize::method(method)
        } else {
            inquest_localize::plain_method(formula, method)
        };
        Ok(Self { session: Session::new(spectra, inquest_localize::formula(formula), method), top, format })
    }

    /// Applies an edit, and returns how the ranking changed.
    pub(super) fn edit(&mut self, edit: Edit) -> Result<Vec<Change>> {
        let find = |name: &str| {
            self.session.spectra().find(name).with_context(|| format!("no element is named {name:?}"))
        };
        Ok(match edit {
            Edit::Label(name, judgement) => {
                let kind = inquest_localize::label_kind(judgement).context("a label is clean or faulty")?;
                self.session.label(&[Label { element: find(&name)?, kind }])?
            }
            Edit::Undo(Some(name)) => self.session.undo(find(&name)?)?,
            Edit::Undo(None) => {
                let latest = self.session.labels().last().context("there is no label to undo")?;
                self.session.undo(latest.element)?
            }
        })
    }

    pub(crate) fn show(&self, changes: &[Change], error: Option<&str>) -> Result<()> {
        let Round { heading, changes, elements, .. } = self.round(changes);
        let heading =
            if changes.is_empty() && self.session.labels().is_empty() { heading } else { String::new() };
        Listing { heading, changes, elements, error }.show(self.format)
    }

    pub(super) fn round(&self, changes: &[Change]) -> Round {
        let spectra = self.session.spectra();
        let (failing, passing) = (spectra.failing_tests().len(), spectra.passing_count());
        Round {
            heading: format!(
                "Elements: {}. Tests: {failing} failing, {passing} passing.",
                spectra.names().len()
            ),
            changes: changes.iter().map(|change| change.describe(spectra)).collect(),
            faults: self.session.faults().iter().map(|row| spectra.name(row.element).to_owned()).collect(),
            elements: self.elements(),
        }
    }

    fn elements(&self) -> Vec<RankedElement> {
        let rows = self.session.top(self.top).into_iter().enumerate();
        rows.map(|(position, row)| inquest_localize::ranked_element(&self.session, position, &row)).collect()
    }
}
