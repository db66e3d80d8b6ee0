//! An installed Python distribution, and the form in which distribution names are compared.

use std::collections::BTreeSet;

/// An installed copy of a package.
pub(super) struct Distribution {
    pub(super) version: String,
    /// The distribution's top-level modules.
    pub(super) modules: BTreeSet<String>,
    pub(super) entry_points: Option<String>,
}

/// Normalises a distribution's name for comparison.
pub(crate) fn normalized(name: &str) -> String {
    regex!(r"[-_.]+").replace_all(name, "_").to_lowercase()
}
