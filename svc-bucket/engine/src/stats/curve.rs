//! The cumulative distribution of hits over buckets.

/// The running sums of buckets' hits, most hits first.
pub struct Curve(Vec<u64>);

impl Curve {
    pub fn new(counts: impl IntoIterator<Item = u64>) -> Self {
        let mut sums: Vec<u64> = counts.into_iter().collect();
        sums.sort_unstable_by(|a, b| b.cmp(a));
        for index in 1..sums.len() {
            sums[index] += sums[index - 1];
        }
        Self(sums)
    }

    pub fn total(&self) -> u64 {
        self.0.last().copied().unwrap_or(0)
    }

    /// The share of all hits that belongs to the buckets up to and including this rank. Ranks start at 0.
    pub fn share(&self, rank: usize) -> f64 {
        self.0.get(rank).map_or(1.0, |sum| *sum as f64 / self.total().max(1) as f64)
    }

    /// The smallest number of buckets that together have this percentage of all hits.
    pub fn buckets_for(&self, percent: u64) -> usize {
        let wanted = (self.total() * percent).div_ceil(100);
        self.0.partition_point(|sum| *sum < wanted) + usize::from(wanted > 0)
    }
}
