//! The ranking options that `localize`, `spectra` and `sessions` share.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use inquest_localize_engine::Checkout;
use inquest_proto::v1::{self, session};

#[derive(clap::Args)]
pub(crate) struct RankingArgs {
    /// The formula for the initial scores. Without --method, a ranking that takes no labels uses this formula's scores
    /// unchanged [default: ochiai]
    #[arg(long, value_enum, ignore_case = true)]
    formula: Option<Formula>,
    /// How elements are ranked, and how labels change the ranking [default: evidence]
    #[arg(long, value_enum, ignore_case = true)]
    method: Option<Method>,
    /// The elements to rank. A test covers a function or a file if it covers any of its lines
    #[arg(long, value_enum, default_value = "line", ignore_case = true)]
    by: Grain,
}

#[derive(clap::Args)]
pub(crate) struct SourceArgs {
    /// The directory that holds the source files
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub(crate) source: PathBuf,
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
    /// Each element's probability of being the next fault, from all evidence in the spectra
    Evidence,
    /// The formula's scores; a label only removes its element from the list
    Static,
    /// Both rules of the TALK feedback method
    Talk,
    /// Only rule 1 of TALK: a clean element passes suspicion to its likeliest cause
    TalkR1,
    /// Only rule 2 of TALK: the shortest failing test comes first
    TalkR2,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Grain {
    Line,
    Function,
    File,
}

impl RankingArgs {
    /// Returns the API's values for these options. An option that is not given is unspecified.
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
        ensure!(self.source.is_dir(), "{} is not a directory, so it holds no source", self.source.display());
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
