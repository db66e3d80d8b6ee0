//! Finds the variant of a report, and the bucket of a new variant.

use std::collections::HashMap;

use inquest_bucket_engine::{Classification, Rules, VariantId};
use inquest_platform::{Result, TracingContext};
use inquest_proto::v1::Trace;

use super::index::{self, Placement, SimilarVariant};
use super::membership::{self, MembershipChanges};
use super::{Followups, UnitOfWork, aliases};
use crate::classifier::Classifier;
use crate::records::{Counts, Read, ReportIdentity, Title, Variant};

/// A bucket with this many variants gains no more automatically. Further near duplicates count for their neighbours.
const MAX_VARIANTS: usize = 256;

/// Assigns the reports of one transaction to variants.
pub(super) struct Assigner {
    pub(super) classifier: Classifier,
    /// The variants that did not fit into a full bucket, each with the variant that it counts for instead.
    substitutes: HashMap<VariantId, VariantId>,
}

impl Assigner {
    pub(super) fn new(classifier: Classifier) -> Self {
        Self { classifier, substitutes: HashMap::new() }
    }

    /// Returns the variant that a report counts for, and whether that variant was just created.
    pub(super) fn assign(
        &mut self,
        work: &mut UnitOfWork,
        store: &impl Read,
        followups: &mut Followups,
        classification: &Classification,
        trace: &Trace,
        tracing_context: &TracingContext,
    ) -> Result<(VariantId, bool)> {
        if let Some(variant) = aliases::resolve_stacks(work, store, trace)? {
            return Ok((variant, false));
        }
        let id = classification.variant(work.name.id());
        let id = self.substitutes.get(&id).copied().unwrap_or(id);
        if work.variants.find(store, id)?.is_some() {
            return Ok((id, false));
        }
        let rules = self.classifier.rules();
        let Placement { mut variant, neighbour } = match aliases::resolve(work, store, id)? {
            Some(earlier) => place_beside(work, store, rules, classification, earlier)?,
            None => index::insert(work, store, rules, classification)?,
        };
        let bucket = match neighbour {
            Some(near) if work.buckets.get(store, near.bucket)?.variants.len() >= MAX_VARIANTS => {
                index::remove(work, store, id, &variant.index_nodes)?;
                self.substitutes.insert(id, near.variant);
                return Ok((near.variant, false));
            }
            Some(near) => near.bucket,
            None => membership::unused_bucket_id(work, store, id)?,
        };
        let trace_id = work.program.next_trace_id();
        variant.record.title = Title::new(classification, trace, trace_id);
        work.traces.insert(trace_id, Some(trace.without_data()));
        if neighbour.is_some() {
            membership::ensure_variant_counts(work, store, bucket)?;
            variant.counts = Some(Counts::default());
        } else {
            let Followups { history, membership, .. } = followups;
            history.record_hit(bucket, tracing_context);
            membership.create_bucket(work, history, bucket, variant.record.title.clone());
        }
        work.buckets.edit(store, bucket)?.variants.push(id);
        work.variants.insert(id, Variant { bucket, ..variant });
        if let Some(next) = self.classifier.next_packages() {
            aliases::add_for_traces(work, store, rules, next, id, &[trace.into()])?;
        }
        Ok((id, true))
    }
}

/// Replaces a variant's erased trace with the trace of another of its reports.
pub(super) fn adopt_trace(
    work: &mut UnitOfWork,
    store: &impl Read,
    changes: &mut MembershipChanges,
    classifier: &Classifier,
    id: VariantId,
    trace: Trace,
    source: ReportIdentity,
) -> Result<()> {
    let classification = classifier.classify(&trace);
    let old_nodes = work.variants.get(store, id)?.index_nodes.clone();
    index::remove(work, store, id, &old_nodes)?;
    // A sample that is older than the rules or the symbols may classify as another variant.
    let nodes = match classification.variant(work.name.id()) == id {
        true => index::insert(work, store, classifier.rules(), &classification)?.variant.index_nodes,
        false => Vec::new(),
    };
    let variant = work.variants.edit(store, id)?;
    let trace_id = variant.record.title.trace_id();
    variant.record.title = Title::new(&classification, &trace, trace_id);
    (variant.index_nodes, variant.record.source) = (nodes, Some(source));
    work.traces.insert(trace_id, Some(trace));
    changes.rearranged.insert(variant.bucket);
    Ok(())
}

/// Places a new variant whose reports counted for `earlier` until the grouping changed.
fn place_beside(
    work: &mut UnitOfWork,
    store: &impl Read,
    rules: &Rules,
    classification: &Classification,
    earlier: VariantId,
) -> Result<Placement> {
    let found = work.variants.get(store, earlier)?;
    let neighbour = SimilarVariant { variant: earlier, bucket: found.bucket };
    let mut variant = Variant { former_buckets: found.former_buckets.clone(), ..Variant::default() };
    variant.record.is_pinned = found.record.is_pinned;
    variant.record.reason =
        format!("Such reports counted for variant {earlier} before the grouping changed.");
    let id = classification.variant(work.name.id());
    variant.index_nodes = index::restore(work, store, rules, classification, id, neighbour.bucket)?;
    Ok(Placement { variant, neighbour: Some(neighbour) })
}
