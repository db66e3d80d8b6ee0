//! One input of the corpus, with the coverage of its run.

use inquest_symex_runner::Input;

use crate::coverage::Footprint;

/// A class of runs that ended alike. A run's coverage is compared only with runs of the same kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RunKind {
    Exited,
    /// Exited with status zero. Most inputs that first enter a block are malformed and lead no further, whereas
    /// well-formed inputs can be combined with others.
    Accepted,
    /// Exited after executing the report's crash line. A block counts as new when it first runs together with that
    /// line, which helps to combine a fault elsewhere with the crash line.
    Reached,
    /// Crashed in the report's function, but not exactly as reported.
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
    /// Whether this was the first run of its kind to enter some block.
    pub has_new_block: bool,
    /// Whether this was the first exiting run to enter some block. Other entries help the search but are not saved as
    /// tests.
    pub is_test: bool,
    pub closeness: f64,
}
