//! The result of comparing two failures.

/// How closely a failure matches the expected one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    Unrelated,
    /// The function is the same, but the line, the callers or the kind of memory error differs.
    Similar,
    Same,
}

/// The result of [`compare`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub level: Match,
    /// A description of the difference, for display. Empty if the failures are the same.
    pub difference: String,
}

impl Comparison {
    pub const SAME: Comparison = Comparison { level: Match::Same, difference: String::new() };

    pub fn similar(difference: impl Into<String>) -> Comparison {
        Comparison { level: Match::Similar, difference: difference.into() }
    }

    pub fn unrelated(difference: impl Into<String>) -> Comparison {
        Comparison { level: Match::Unrelated, difference: difference.into() }
    }
}
