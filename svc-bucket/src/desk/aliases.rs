//! Lets a bucket go on receiving its reports after they have come to be classified otherwise.
//!
//! Its variants keep their ids, titles and counts. Each id that their reports will have becomes an alias, and the
//! first report with that id starts a variant in the same bucket.

use inquest_bucket_engine::{OwnPackages, VariantId};
use inquest_platform::Result;
use inquest_proto::v1;
use inquest_stacktrace::Trace;

use super::Desk;
use crate::records::{Alias, Read};

impl Desk {
    /// Prepares for reports with these traces to be classified by `packages`. The first is the variant's own.
    pub(crate) fn carry_over(
        &mut self,
        store: &impl Read,
        variant: u64,
        traces: &[Trace],
        packages: &OwnPackages,
    ) -> Result<()> {
        let bucket = self.variants.get(store, variant)?.record.bucket;
        for (position, trace) in traces.iter().enumerate() {
            let classification = self.rules().classify_in(trace, packages);
            let VariantId(id) = classification.variant(self.name.id());
            if position == 0 {
                let index_nodes = self.restore(store, &classification, variant, bucket)?;
                let known = &self.variants.get(store, variant)?.record.index_nodes;
                let new: Vec<u64> =
                    index_nodes.into_iter().filter(|index_node| !known.contains(index_node)).collect();
                if !new.is_empty() {
                    self.variants.edit(store, variant)?.record.index_nodes.extend(new);
                }
            }
            let owner = match self.variants.find(store, id)? {
                Some(_) => Some(id),
                None => self.aliased(store, id)?,
            };
            match owner {
                None => self.add_alias(store, id, variant)?,
                Some(owner) if self.variants.get(store, owner)?.record.bucket == bucket => {}
                // Two buckets' reports are classified alike now, and only their stacks still tell them apart.
                Some(_) => {
                    let VariantId(id) = VariantId::of_stacks(trace, self.name.id());
                    if self.aliased(store, id)?.is_none() {
                        self.program.record.has_stack_aliases = true;
                        self.add_alias(store, id, variant)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// The variant that reports with this very trace count for, whatever they are classified as.
    pub(super) fn variant_of_stacks(&mut self, store: &impl Read, trace: &v1::Trace) -> Result<Option<u64>> {
        if !self.program.record.has_stack_aliases {
            return Ok(None);
        }
        self.aliased(store, VariantId::of_stacks(&trace.into(), self.name.id()).0)
    }

    pub(super) fn aliased(&mut self, store: &impl Read, id: u64) -> Result<Option<u64>> {
        let Some(&Alias { variant }) = self.aliases.find(store, id)? else { return Ok(None) };
        Ok(self.variants.find(store, variant)?.map(|_| variant))
    }

    /// For the aliases of a variant that has gone, or has been filed again.
    pub(super) fn remove_aliases(&mut self, store: &impl Read, ids: &[u64]) -> Result<()> {
        for id in ids {
            if self.aliases.find(store, *id)?.is_some() {
                self.aliases.remove(store, *id)?;
            }
        }
        Ok(())
    }

    fn add_alias(&mut self, store: &impl Read, id: u64, variant: u64) -> Result<()> {
        self.aliases.insert(id, Alias { variant });
        self.variants.edit(store, variant)?.record.aliases.push(id);
        Ok(())
    }
}
