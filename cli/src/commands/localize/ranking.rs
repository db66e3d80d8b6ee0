//! The options and the table that `localize`, `spectra` and `sessions` share.

use inquest_proto::v1::{self, RankedElement, session};

use crate::output::Table;

/// The rows that a table shows unless --top says otherwise.
pub(crate) const TABLE_ROWS: usize = 20;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(crate) enum Formula {
    #[default]
    Ochiai,
    Tarantula,
    Jaccard,
    Dstar,
    Op2,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(crate) enum Method {
    /// Labelled elements only leave the list
    Static,
    /// Both rules of TALK
    #[default]
    Talk,
    /// Rule 1 alone: a clean element passes suspicion to its likeliest cause
    TalkR1,
    /// Rule 2 alone: the shortest failing test comes first
    TalkR2,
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
            Method::Static => Self::Static,
            Method::Talk => Self::Talk,
            Method::TalkR1 => Self::TalkR1,
            Method::TalkR2 => Self::TalkR2,
        }
    }
}

pub(crate) fn table(elements: &[RankedElement]) -> String {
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
