//! `inquest localize`: ranks spectra from files, with no server.

mod commands;
pub(super) mod export;
pub(super) mod keys;
pub(super) mod ranking;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use inquest_localize_engine::{Change, Checkout, Label, ReadError, Reading, Session, Spectra, read_spectra};
use inquest_proto::v1::RankedElement;

use self::{
    export::{Format, FormatArgs, Listing},
    keys::{Edit, Round},
    ranking::{RankingArgs, SourceArgs},
};
use crate::{
    WrongCall,
    output::{Output, note},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    ranking: RankingArgs,
    #[command(flatten)]
    format: FormatArgs,
    /// Take labels and rank again after each: by one key in a terminal, and otherwise by the lines `clean NAME`,
    /// `faulty NAME`, `undo` and `quit`
    #[arg(long)]
    interactive: bool,
}

/// The files that hold spectra.
#[derive(clap::Args)]
pub(super) struct Inputs {
    /// A matrix and a spectra file; a GZoltar directory; or files and directories with each test's coverage (LCOV,
    /// coverage.py, Cobertura, Clover, JaCoCo, Go) and its results (JUnit XML)
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// A test that fails, for coverage without results; may be repeated
    #[arg(long, value_name = "TEST")]
    failing: Vec<String>,
    #[command(flatten)]
    source: SourceArgs,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let Args { inputs, ranking, format, interactive } = args;
    if interactive && inputs.inputs.iter().any(|input| input == Path::new("-")) {
        return Err(
            WrongCall("--interactive reads labels from standard input, so no INPUT can be -".into()).into()
        );
    }
    let (format, top) = format.choose(out)?;
    let checkout = inputs.source.checkout()?;
    let session = start(inputs.read()?, &ranking, interactive)?;
    let mut list = List { session, top, format };
    if interactive && format == Format::Table && keys::has_terminal() {
        let first = list.round(&[]);
        return keys::run(first, &checkout, async |edit| list.edit(edit).map(|changes| list.round(&changes)))
            .await;
    }
    list.show(&[], None)?;
    if interactive { commands::run(list) } else { Ok(()) }
}

/// Prints the first list of spectra.
pub(super) fn show(spectra: Spectra, ranking: &RankingArgs, format: Format, top: usize) -> Result<()> {
    List { session: start(spectra, ranking, false)?, top, format }.show(&[], None)
}

fn start(spectra: Spectra, ranking: &RankingArgs, takes_labels: bool) -> Result<Session> {
    let (formula, method, grain) = ranking.choices();
    let spectra = inquest_localize::to_rank(Arc::new(spectra), grain)?;
    spectra.warnings().iter().for_each(|warning| note(format!("warning: {warning}")));
    let method = if takes_labels {
        inquest_localize::method(method)
    } else {
        inquest_localize::plain_method(formula, method)
    };
    Ok(Session::new(spectra, inquest_localize::formula(formula), method))
}

impl Inputs {
    /// A directory of coverage and results, whose sources are below the current one.
    pub(super) fn of_directory(directory: &Path) -> Self {
        Self {
            inputs: vec![directory.to_owned()],
            failing: Vec::new(),
            source: SourceArgs { source: ".".into() },
        }
    }

    /// Reads the spectra, with their sources where those are found.
    pub(super) fn read(&self) -> Result<Spectra> {
        let checkout: Checkout = self.source.checkout()?;
        let Reading { mut spectra, warnings } =
            read_spectra(&self.inputs, &self.failing).map_err(|error| match error {
                ReadError::WrongInputs { .. } => anyhow::Error::from(WrongCall(error.to_string())),
                error => error.into(),
            })?;
        warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
        checkout.describe(&mut spectra);
        Ok(spectra)
    }
}

/// A ranking, and how it is printed.
struct List {
    session: Session,
    top: usize,
    format: Format,
}

impl List {
    fn edit(&mut self, edit: Edit) -> Result<Vec<Change>> {
        let find = |name: &str| {
            self.session.spectra().find(name).with_context(|| format!("no element is named {name:?}"))
        };
        Ok(match edit {
            Edit::Label(name, judgement) => {
                let verdict = inquest_localize::verdict(judgement).context("a label is clean or faulty")?;
                self.session.label(&[Label { element: find(&name)?, verdict }])?
            }
            Edit::Undo(Some(name)) => self.session.undo(find(&name)?)?,
            Edit::Undo(None) => {
                let latest = self.session.labels().last().context("there is no label to take back")?;
                self.session.undo(latest.element)?
            }
        })
    }

    fn show(&self, changes: &[Change], error: Option<&str>) -> Result<()> {
        let Round { heading, changes, elements, .. } = self.round(changes);
        let heading =
            if changes.is_empty() && self.session.labels().is_empty() { heading } else { String::new() };
        Listing { heading, changes, elements, error }.show(self.format)
    }

    fn round(&self, changes: &[Change]) -> Round {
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
