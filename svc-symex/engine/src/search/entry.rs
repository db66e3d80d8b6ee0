//! One input of the corpus, with the coverage of its run.

use inquest_symex_runner::Input;

use crate::coverage::Footprint;

/// Runs are compared only with others that ended alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RunKind {
    Exited,
    /// Exited with a status of zero. Most inputs that first enter a block are malformed, and lead no further. The
    /// first well-formed ones can be joined with others.
    Accepted,
    /// Exited after passing the report's crash line. A block is new here when it first runs together
    /// with that line, which is how a fault elsewhere comes to meet it.
    Reached,
    /// Crashed in the report's function, though not yet just as reported.
    CrashedNearby,
    Crashed,
    Hung,
}

pub(super) const RUN_KINDS: usize = 6;

impl RunKind {
    pub(crate) fn has_exited(self) -> bool {
        matches!(self, Self::Exited | Self::Accepted | Self::Reached)
    }
}

pub(crate) struct Entry {
    pub input: Input,
    pub footprint: Footprint,
    pub run_kind: RunKind,
    /// It was the first of its lane to enter some block.
    pub has_new_block: bool,
    /// It was the first of all that exited to enter some block. The others help the search and no test suite.
    pub is_test: bool,
    pub closeness: f64,
}
