//! The counts of a bucket or a variant.

use inquest_bucket_engine::stats::{PANEL_SIZE, Panel, Tally};
use serde::{Deserialize, Serialize};

/// What is counted for a bucket, and for each of its variants.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub(crate) tally: Tally,
    pub(crate) panel: Panel<PANEL_SIZE>,
}

impl Counts {
    pub(crate) fn merge(&mut self, other: &Counts) {
        self.tally.merge(&other.tally);
        self.panel.merge(&other.panel);
    }
}
