//! The result of comparing two failures.

/// How a failure compares with the expected one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    Unrelated,
    /// It is in the same function, but the line, the callers or the kind of memory error differs.
    Similar,
    Same,
}

/// The result of [`compare`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub level: Match,
    /// For people: how the failure differs. It is empty for the same failure.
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
