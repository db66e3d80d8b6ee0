//! Groups reports in memory, without a store.

use std::collections::HashMap;

use crate::{Assignment, BucketId, Classification, Index, NearDuplicate, Rules, VariantId};

/// Assigns reports to buckets as a server would if nobody merged or split any.
pub struct Buckets<'r> {
    index: Index<'r>,
    bucket_of: HashMap<VariantId, BucketId>,
}

impl<'r> Buckets<'r> {
    pub fn new(rules: &'r Rules, scope: &str) -> Buckets<'r> {
        Buckets { index: Index::new(rules, scope), bucket_of: HashMap::new() }
    }

    /// Returns the id of the report's bucket. For the first report of a variant, also returns the near duplicate whose
    /// bucket it joined.
    pub fn add(&mut self, report: &Classification) -> (BucketId, Option<NearDuplicate>) {
        if let Some(bucket) = self.bucket_of.get(&report.variant(self.index.scope())) {
            return (*bucket, None);
        }
        let Assignment { variant, near, .. } = self.index.assign(report);
        let bucket =
            near.as_ref().map_or(BucketId::of_first_variant(variant), |near| self.bucket_of[&near.variant]);
        self.bucket_of.insert(variant, bucket);
        (bucket, near)
    }
}
