//! How much of a renewable budget a project has used.

/// What a project has used of a budget within a sliding window.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Usage {
    /// The amounts, by the time when they were used.
    #[prost(btree_map = "uint64, uint64", tag = "1")]
    pub(crate) amounts: std::collections::BTreeMap<u64, u64>,
}

impl Usage {
    /// Drops what was used before `start`, and returns the sum of the rest.
    pub(crate) fn since(&mut self, start: u64) -> u64 {
        self.amounts.retain(|time, _| *time >= start);
        self.amounts.values().sum()
    }
}
