//! Lets a bucket keep receiving its reports after the way they are classified has changed.
//!
//! The bucket's variants keep their ids, titles and counts. Each id that their reports will get in future becomes an
//! alias, and the first report with that id starts a variant in the same bucket.

use inquest_bucket_engine::{OwnPackages, Rules, VariantId};
use inquest_platform::Result;
use inquest_proto::v1;
use inquest_stacktrace::Trace;

use super::{UnitOfWork, index};
use crate::records::{Alias, Read};

/// Adds aliases from the ids that `traces` get with these rules and packages to `variant`. The first trace must be the
/// variant's own.
pub(crate) fn add_for_traces(
    work: &mut UnitOfWork,
    store: &impl Read,
    rules: &Rules,
    packages: &OwnPackages,
    variant: VariantId,
    traces: &[Trace],
) -> Result<()> {
    let bucket = work.variants.get(store, variant)?.bucket;
    for (position, trace) in traces.iter().enumerate() {
        let classification = rules.classify_in(trace, packages);
        let id = classification.variant(work.name.id());
        if position == 0 {
            let mut nodes = index::restore(work, store, rules, &classification, variant, bucket)?;
            let known = &work.variants.get(store, variant)?.index_nodes;
            nodes.retain(|node| !known.contains(node));
            if !nodes.is_empty() {
                work.variants.edit(store, variant)?.index_nodes.extend(nodes);
            }
        }
        let owner = match work.variants.find(store, id)? {
            Some(_) => Some(id),
            None => resolve(work, store, id)?,
        };
        match owner {
            None => add(work, store, id, variant)?,
            Some(owner) if work.variants.get(store, owner)?.bucket == bucket => {}
            // The reports of two buckets now classify alike, and only their exact stacks still distinguish them.
            Some(_) => {
                let id = VariantId::of_stacks(trace, work.name.id());
                if resolve(work, store, id)?.is_none() {
                    work.program.record.has_stack_aliases = true;
                    add(work, store, id, variant)?;
                }
            }
        }
    }
    Ok(())
}

/// The variant that reports with exactly these stacks count for, however they are classified.
pub(super) fn resolve_stacks(
    work: &mut UnitOfWork,
    store: &impl Read,
    trace: &v1::Trace,
) -> Result<Option<VariantId>> {
    if !work.program.record.has_stack_aliases {
        return Ok(None);
    }
    resolve(work, store, VariantId::of_stacks(&trace.into(), work.name.id()))
}

/// The variant that an alias leads to, if both exist.
pub(super) fn resolve(work: &mut UnitOfWork, store: &impl Read, id: VariantId) -> Result<Option<VariantId>> {
    let Some(&Alias { variant }) = work.aliases.find(store, id)? else { return Ok(None) };
    Ok(work.variants.find(store, variant)?.map(|_| variant))
}

/// Deletes the aliases of a variant that was deleted or reclassified.
pub(super) fn remove(work: &mut UnitOfWork, store: &impl Read, ids: &[VariantId]) -> Result<()> {
    for &id in ids {
        if work.aliases.find(store, id)?.is_some() {
            work.aliases.remove(store, id)?;
        }
    }
    Ok(())
}

fn add(work: &mut UnitOfWork, store: &impl Read, id: VariantId, variant: VariantId) -> Result<()> {
    work.aliases.insert(id, Alias { variant });
    work.variants.edit(store, variant)?.aliases.push(id);
    Ok(())
}
