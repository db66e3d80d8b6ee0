//! Keeps the tallies of a variant and of its bucket in step.

use inquest_bucket_engine::{BucketId, VariantId, stats::Tally};
use inquest_platform::Result;

use super::UnitOfWork;
use crate::records::Read;

/// Applies `change` to both tallies. Returns the bucket's id, and what `change` returned for the bucket.
pub(super) fn update<T>(
    work: &mut UnitOfWork,
    store: &impl Read,
    variant: VariantId,
    change: impl Fn(&mut Tally) -> T,
) -> Result<(BucketId, T)> {
    let found = work.variants.get(store, variant)?;
    let id = found.bucket;
    if found.counts.is_some() {
        change(&mut work.variants.edit(store, variant)?.counts.get_or_insert_default().tally);
    }
    let bucket = work.buckets.edit(store, id)?;
    bucket.record.active_time = work.now;
    Ok((id, change(&mut bucket.counts.tally)))
}
