//! Creates buckets and moves variants between them, each with its counts, samples, inputs and crash keys.

use std::collections::BTreeSet;

use inquest_bucket_engine::{BucketId, VariantId};
use inquest_platform::Result;

use super::UnitOfWork;
use super::history::{Event, History};
use crate::records::{Bucket, Counts, Read, Title, digest};

/// These signatures are held in memory for every bucket.
const MAX_MERGED_SIGNATURES: usize = 32;

/// How a unit of work has changed which variants the buckets have.
#[derive(Default)]
pub(super) struct MembershipChanges {
    pub(super) created: BTreeSet<BucketId>,
    /// The buckets that need a [`recount`], because their variants have changed.
    pub(super) rearranged: BTreeSet<BucketId>,
    /// The old and the new id of each reclassified variant, in order.
    pub(super) renamed: Vec<(VariantId, VariantId)>,
}

impl MembershipChanges {
    /// Creates a bucket without variants. The caller adds them.
    pub(super) fn create_bucket(
        &mut self,
        work: &mut UnitOfWork,
        history: &mut History,
        id: BucketId,
        title: Title,
    ) {
        work.buckets.insert(id, Bucket::new(id, title, work.now));
        self.created.insert(id);
        history.push(id, Event::Created);
    }

    pub(super) fn move_variant(
        &mut self,
        work: &mut UnitOfWork,
        store: &impl Read,
        variant: VariantId,
        to: BucketId,
    ) -> Result<()> {
        let from = work.variants.get(store, variant)?.bucket;
        if from == to {
            return Ok(());
        }
        for id in [from, to] {
            ensure_variant_counts(work, store, id)?;
            self.rearranged.insert(id);
        }
        work.variants.edit(store, variant)?.bucket = to;
        let Bucket { variants, record: source, .. } = work.buckets.edit(store, from)?;
        variants.retain(|it| *it != variant);
        let samples: Vec<_> = source.samples.extract_if(.., |it| it.variant() == variant).collect();
        let inputs: Vec<_> = source.inputs.extract_if(.., |it| it.variant() == variant).collect();
        let crash_keys: Vec<_> = source.crash_keys.extract_if(.., |it| it.variant() == variant).collect();
        let active_time = source.active_time;
        let Bucket { variants, record: target, .. } = work.buckets.edit(store, to)?;
        variants.push(variant);
        target.samples.extend(samples);
        target.inputs.extend(inputs);
        target.crash_keys.extend(crash_keys);
        target.active_time = target.active_time.max(active_time);
        Ok(())
    }
}

/// The id for a new bucket. It is that of the first variant, unless a bucket that the variant has left still uses it.
pub(super) fn unused_bucket_id(
    work: &mut UnitOfWork,
    store: &impl Read,
    variant: VariantId,
) -> Result<BucketId> {
    let mut id = BucketId::of_first_variant(variant);
    while work.buckets.find(store, id)?.is_some() {
        id = BucketId(digest(&[&id.to_string()]));
    }
    Ok(id)
}

/// Copies a bucket's counts to its only variant. Call this before that variant moves or a second one joins it.
pub(super) fn ensure_variant_counts(work: &mut UnitOfWork, store: &impl Read, id: BucketId) -> Result<()> {
    let bucket = work.buckets.get(store, id)?;
    if let [only] = bucket.variants[..]
        && work.variants.get(store, only)?.counts.is_none()
    {
        work.variants.edit(store, only)?.counts = Some(bucket.counts.clone());
    }
    Ok(())
}

/// Sets a bucket's counts to the sum of its variants' counts. Its title becomes that of the first variant whose trace
/// is not erased.
pub(super) fn recount(work: &mut UnitOfWork, store: &impl Read, id: BucketId) -> Result<()> {
    ensure_variant_counts(work, store, id)?;
    let Bucket { variants, record, counts, .. } = work.buckets.edit(store, id)?;
    *counts = Counts::default();
    record.merged_signatures.clear();
    for (position, variant) in variants.iter().enumerate() {
        let variant = work.variants.get(store, *variant)?;
        variant.counts.iter().for_each(|own| counts.merge(own));
        let (signatures, signature) = (&mut record.merged_signatures, &variant.record.title.signature);
        let was_merged = !variant.former_buckets.is_empty();
        if was_merged && signatures.len() < MAX_MERGED_SIGNATURES && !signatures.contains(signature) {
            signatures.push(signature.clone());
        }
        if position == 0 || record.title.is_erased {
            record.title = variant.record.title.clone();
        }
    }
    Ok(())
}
