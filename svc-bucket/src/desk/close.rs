//! Writes what a desk holds.

use std::mem::take;

use inquest_bucket_engine::GROUPING_VERSION;
use inquest_platform::{Result, Txn};

use super::{Desk, history::MAX_CHANGES};
use crate::ranking::Row;
use crate::records::{self, Program, Stored};
use crate::{policy, sample_blobs, symbols};

impl Desk {
    pub(crate) fn close(mut self, txn: &mut Txn) -> Result<()> {
        let rearranged = take(&mut self.pending.rearranged);
        for &id in &rearranged {
            self.recount(txn, id)?;
        }
        for id in rearranged.into_iter().chain(take(&mut self.pending.created)) {
            if self.resolve(txn, id)? == Some(id) {
                self.find_owners(txn, id)?;
            }
        }
        self.write_sightings(txn)?;
        for (id, number, comment) in take(&mut self.pending.comments) {
            txn.put(records::comments(&self.name, id).number(number), &comment);
        }
        for id in self.pending.hit.keys().copied().collect::<Vec<_>>() {
            self.check_spike(txn, id)?;
        }
        self.tidy(txn)?;
        self.publish_advice(txn)?;
        self.publish_news(txn)?;
        self.write_traces_and_shelves(txn);
        self.consider_candidates(txn)?;
        for (old, new) in take(&mut self.pending.renamed) {
            symbols::follow(txn, &self.name, old, new)?;
        }
        take(&mut self.pending.receipts).iter().for_each(|receipt| txn.put(receipt.key(&self.name), receipt));
        sample_blobs::keep(&self.service, txn, &self.name, take(&mut self.pending.blobs))?;
        // A record must not refer to a sample that a power loss could take. A lost profile does no harm.
        self.service.samples.sync()?;

        let Self {
            service, name, program, buckets, variants, labels, aliases, shared_findings, pending, ..
        } = self;
        for (id, count, comments) in pending.removed {
            (0..comments).for_each(|it| txn.delete(records::comments(&name, id).number(it)));
            (count.saturating_sub(MAX_CHANGES)..count)
                .for_each(|it| txn.delete(records::changes(&name, id).number(it)));
        }
        txn.put(Program::key(&name, Program::ID), &program.pack());
        variants.save(txn, |_, _| {});
        labels.save(txn, |_, _| {});
        aliases.save(txn, |_, _| {});
        shared_findings.save(txn, |_, _| {});
        let mut rows = Vec::new();
        buckets.save(txn, |id, bucket| {
            rows.push((id, bucket.and_then(|it| Row::of(it, &service.config.retention))))
        });
        txn.on_apply(move || service.ranking.update(&name, rows));
        Ok(())
    }

    fn write_traces_and_shelves(&mut self, txn: &mut Txn) {
        for (number, trace) in take(&mut self.traces) {
            match trace {
                Some(trace) => txn.put(records::trace(&self.name, number), &trace),
                None => txn.delete(records::trace(&self.name, number)),
            }
        }
        for (key, index_node) in take(&mut self.index_nodes) {
            match index_node.is_empty() {
                true => txn.delete(records::index_node(&self.name, GROUPING_VERSION, key)),
                false => {
                    txn.put(records::index_node(&self.name, GROUPING_VERSION, key), &index_node.to_bytes())
                }
            }
        }
    }

    fn consider_candidates(&mut self, txn: &mut Txn) -> Result<()> {
        for id in take(&mut self.pending.candidates) {
            let bucket = self.buckets.edit(txn, id)?;
            let Some(plan) = policy::plan_for(&self.service, txn, &self.name, bucket)? else { continue };
            let cause = self.pending.hit.get(&id).cloned().unwrap_or_default();
            cause.in_scope(|| policy::open(&self.service, txn, &self.name, bucket, plan))?;
        }
        Ok(())
    }
}
