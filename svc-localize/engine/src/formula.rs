//! The formulas that turn an element's coverage counts into a suspiciousness score.

use std::fmt;
use std::str::FromStr;

use crate::{Counts, Spectra};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Formula {
    #[default]
    Ochiai,
    Tarantula,
    Jaccard,
    DStar,
    Op2,
}

#[derive(Debug, thiserror::Error)]
#[error("there is no formula {0:?}: choose ochiai, tarantula, jaccard, dstar or op2")]
pub struct UnknownFormula(String);

/// Replaces DStar's zero denominator, which occurs when exactly the failing tests cover an element. Every other
/// denominator is at least 1, so that element ranks first.
const DSTAR_PERFECT_DENOMINATOR: f64 = 0.5;

impl Formula {
    pub const ALL: [Self; 5] = [Self::Ochiai, Self::Tarantula, Self::Jaccard, Self::DStar, Self::Op2];

    pub fn name(self) -> &'static str {
        match self {
            Self::Ochiai => "ochiai",
            Self::Tarantula => "tarantula",
            Self::Jaccard => "jaccard",
            Self::DStar => "dstar",
            Self::Op2 => "op2",
        }
    }

    pub fn score(self, counts: Counts) -> f64 {
        if counts.failing_covered == 0 {
            return 0.0;
        }
        let (ef, ep) = (f64::from(counts.failing_covered), f64::from(counts.passing_covered));
        let (failing, passing) = (f64::from(counts.failing), f64::from(counts.passing));
        match self {
            Self::Ochiai => ef / (failing * (ef + ep)).sqrt(),
            Self::Tarantula => (ef / failing) / (ef / failing + ep / passing.max(1.0)),
            Self::Jaccard => ef / (failing + ep),
            Self::DStar => ef * ef / (ep + failing - ef).max(DSTAR_PERFECT_DENOMINATOR),
            Self::Op2 => ef - ep / (passing + 1.0),
        }
    }

    /// The score of every element, by column.
    pub fn scores(self, spectra: &Spectra) -> Vec<f64> {
        spectra.elements().map(|element| self.score(spectra.counts(element))).collect()
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for Formula {
    type Err = UnknownFormula;

    fn from_str(text: &str) -> Result<Self, UnknownFormula> {
        let named = |formula: &Self| formula.name().eq_ignore_ascii_case(text);
        Self::ALL.into_iter().find(named).ok_or_else(|| UnknownFormula(text.to_owned()))
    }
}
