//! The options and the table that `localize`, `spectra` and `sessions` share.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use console::style;
use inquest_localize_engine::Checkout;
use inquest_proto::v1::{self, RankedElement, session};

use crate::output::{Table, plain};

/// So many of a table's first rows have their remarks below it.
const REMARKED_ROWS: usize = 3;

#[derive(clap::Args)]
pub(crate) struct RankingArgs {
    /// The score to start from. Alone, in a ranking that takes no labels, it gives its own scores [default: ochiai]
    #[arg(long, value_enum, ignore_case = true)]
    formula: Option<Formula>,
    /// How the list is made, and how labels change it [default: evidence]
    #[arg(long, value_enum, ignore_case = true)]
    method: Option<Method>,
    /// What to rank
    #[arg(long, value_enum, default_value = "line", ignore_case = true)]
    by: Grain,
}

#[derive(clap::Args)]
pub(crate) struct SourceArgs {
    /// The directory that holds the source files
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub(super) source: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Formula {
    Ochiai,
    Tarantula,
    Jaccard,
    Dstar,
    Op2,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Method {
    /// Each element's chance of being the next fault, by all that the spectra tell
    Evidence,
    /// The formula's scores. Labelled elements only leave the list
    Static,
    /// Both rules of TALK
    Talk,
    /// Rule 1 alone: a clean element passes suspicion to its likeliest cause
    TalkR1,
    /// Rule 2 alone: the shortest failing test comes first
    TalkR2,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Grain {
    Line,
    Function,
    File,
}

impl RankingArgs {
    /// What is not given is unspecified.
    pub(crate) fn choices(&self) -> (v1::Formula, session::Method, v1::Grain) {
        let grain = match self.by {
            Grain::Line => v1::Grain::Line,
            Grain::Function => v1::Grain::Function,
            Grain::File => v1::Grain::File,
        };
        (
            self.formula.map(Into::into).unwrap_or_default(),
            self.method.map(Into::into).unwrap_or_default(),
            grain,
        )
    }
}

impl SourceArgs {
    pub(crate) fn checkout(&self) -> Result<Checkout> {
        ensure!(self.source.is_dir(), "{} is no directory, so it holds no source", self.source.display());
        Ok(Checkout::new(&self.source))
    }
}

impl From<Formula> for v1::Formula {
    fn from(formula: Formula) -> Self {
        match formula {
            Formula::Ochiai => Self::Ochiai,
            Formula::Tarantula => Self::Tarantula,
            Formula::Jaccard => Self::Jaccard,
            Formula::Dstar => Self::Dstar,
            Formula::Op2 => Self::Op2,
        }
    }
}

impl From<Method> for session::Method {
    fn from(method: Method) -> Self {
        match method {
            Method::Evidence => Self::Evidence,
            Method::Static => Self::Static,
            Method::Talk => Self::Talk,
            Method::TalkR1 => Self::TalkR1,
            Method::TalkR2 => Self::TalkR2,
        }
    }
}

/// The rows, and what there is to say of the first few that the tests can tell apart.
pub(crate) fn table(elements: &[RankedElement]) -> String {
    let mut text = rows(elements);
    let is_told =
        |at: usize| elements[..at].iter().any(|row| row.indistinguishable.contains(&elements[at].name));
    for at in (0..elements.len()).filter(|at| !is_told(*at)).take(REMARKED_ROWS) {
        let remarks: Vec<String> = remarks(&elements[at]).collect();
        if !remarks.is_empty() && elements[at].score > 0.0 {
            text += &format!("\n{}", style(plain(&format!("{}: {}", at + 1, remarks.join("; ")))).dim());
        }
    }
    text
}

/// Why a row is where it is, and which others no test tells from it.
pub(crate) fn remarks(row: &RankedElement) -> impl Iterator<Item = String> {
    let own_file = format!("{}:", row.name.rsplit_once(':').map_or("", |(file, _)| file));
    let names: Vec<&str> =
        row.indistinguishable.iter().map(|it| it.strip_prefix(&own_file).unwrap_or(it).trim()).collect();
    let unnamed = (row.indistinguishable_count as usize).saturating_sub(names.len());
    let more = if unnamed > 0 { format!(" and {unnamed} more") } else { String::new() };
    let alike = (!names.is_empty()).then(|| format!("no test tells it from {}{more}", names.join(", ")));
    row.reasons.iter().cloned().chain(alike)
}

pub(crate) fn rows(elements: &[RankedElement]) -> String {
    if elements.is_empty() {
        return "No element is left to show.".into();
    }
    let has_source = elements.iter().any(|element| !element.source.is_empty());
    let source_title = if has_source { "source" } else { "" };
    let mut table = Table::new(["rank", "score", "failing", "passing", "alike", "element", source_title]);
    for (rank, element) in (1..).zip(elements) {
        table.row([
            &rank,
            &format!("{:.4}", element.score),
            &element.failing_count,
            &element.passing_count,
            &element.indistinguishable_count,
            &element.name,
            &element.source,
        ]);
    }
    table.to_string()
}
