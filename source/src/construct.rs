//! The kinds of syntax element that this crate distinguishes in all languages.

use serde::{Deserialize, Serialize};

/// A kind of syntax element. The variants are ordered from the most informative to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Construct {
    Class,
    Method,
    /// A key in YAML, JSON or TOML.
    Key,
    Condition,
    Loop,
    /// A call, or the use of a member.
    Reference,
}

impl Construct {
    pub fn is_definition(self) -> bool {
        matches!(self, Self::Class | Self::Method | Self::Key)
    }
}
