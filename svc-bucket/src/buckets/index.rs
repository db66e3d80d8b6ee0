//! Adds variants to the engine's similarity index and removes them, loading only the nodes that are needed.

use inquest_bucket_engine::{
    Assignment, BucketId, Classification, Index, NearDuplicate, NodeId, Rules, VariantId,
};
use inquest_platform::Result;

use super::UnitOfWork;
use crate::records::{Read, Variant};

/// Where a new variant belongs.
pub(super) struct Placement {
    /// The new variant, still without its bucket and its title.
    pub(super) variant: Variant,
    /// Without a neighbour, the variant starts a bucket.
    pub(super) neighbour: Option<SimilarVariant>,
}

/// An existing variant whose bucket a new variant should join.
#[derive(Clone, Copy)]
pub(super) struct SimilarVariant {
    pub(super) variant: VariantId,
    pub(super) bucket: BucketId,
}

/// Adds a new variant to the index, and looks for its near duplicate.
pub(super) fn insert(
    work: &mut UnitOfWork,
    store: &impl Read,
    rules: &Rules,
    classification: &Classification,
) -> Result<Placement> {
    let Assignment { near, nodes, .. } =
        with_index(work, store, rules, classification, |index| index.assign(classification))?;
    let (mut variant, mut neighbour) = (Variant { index_nodes: nodes, ..Variant::default() }, None);
    if let Some(NearDuplicate { variant: near, likeness, reason }) = near
        && let Some(found) = work.variants.find(store, near)?
    {
        neighbour = Some(SimilarVariant { variant: near, bucket: found.bucket });
        variant.record.likeness = Some(likeness);
        variant.record.reason = format!("Joined as a near duplicate of variant {near}. {reason}");
        // If a merge moved the neighbour into this bucket and is later undone, the new variant leaves with it.
        variant.former_buckets.clone_from(&found.former_buckets);
    }
    Ok(Placement { variant, neighbour })
}

/// Adds a variant whose bucket is already decided. Returns the nodes that hold it.
pub(super) fn restore(
    work: &mut UnitOfWork,
    store: &impl Read,
    rules: &Rules,
    classification: &Classification,
    variant: VariantId,
    bucket: BucketId,
) -> Result<Vec<NodeId>> {
    with_index(work, store, rules, classification, |index| index.restore(classification, variant, bucket))
}

pub(super) fn remove(
    work: &mut UnitOfWork,
    store: &impl Read,
    variant: VariantId,
    nodes: &[NodeId],
) -> Result<()> {
    for &id in nodes {
        if let Some(mut node) = work.index_node(store, id)?
            && node.remove(variant)
        {
            work.index_nodes.insert(id, node);
        }
    }
    Ok(())
}

/// Runs `change` on the part of the index that a classification belongs to.
fn with_index<T>(
    work: &mut UnitOfWork,
    store: &impl Read,
    rules: &Rules,
    classification: &Classification,
    change: impl FnOnce(&mut Index) -> T,
) -> Result<T> {
    let mut index = Index::new(rules, work.name.id());
    index.load(classification, |id| work.index_node(store, id))?;
    let result = change(&mut index);
    work.index_nodes.extend(index.changed().map(|(id, node)| (id, node.clone())));
    Ok(result)
}
