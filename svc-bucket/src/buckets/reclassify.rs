//! Reclassifies variants after the rules have changed or symbols have improved their traces.
//!
//! A reclassified variant keeps its counts and gets a new id. A pinned variant stays in its bucket. Any other variant
//! goes where a new report with its trace would go, except that it reuses its old bucket if that would be left empty.

use std::cmp::Reverse;

use inquest_bucket_engine::{BucketId, Classification, VariantId, stats::Hit};
use inquest_platform::Result;
use inquest_proto::v1::{Trace, bucket::State, event::Data, investigation::Trigger};

use super::history::Change;
use super::index::{self, Placement};
use super::{Followups, UnitOfWork, alerts, aliases, crash_keys, membership, merge, shared_findings};
use crate::classifier::Classifier;
use crate::present;
use crate::records::{Bucket, Read, Title, Variant};

/// Reclassifies variants within a unit of work.
pub(crate) struct Reclassifier<'a, S> {
    pub(crate) work: &'a mut UnitOfWork,
    pub(crate) store: &'a S,
    pub(crate) followups: &'a mut Followups,
    pub(crate) classifier: &'a Classifier,
    /// Why variants are reclassified. It starts the sentences in the buckets' histories.
    pub(crate) reason: &'a str,
}

/// A variant after it was reclassified.
pub(crate) struct Reclassified {
    variant: VariantId,
    pub(crate) bucket: BucketId,
    pub(crate) old_signature: String,
    pub(crate) signature: String,
    pub(crate) count: u64,
}

impl Reclassified {
    /// Whether someone who looks at the variant's former bucket would see a change.
    pub(crate) fn is_visible_from(&self, bucket: BucketId) -> bool {
        self.bucket != bucket || self.signature != self.old_signature
    }
}

/// A variant whose stored classification is out of date, with its new classification and title.
struct Outdated {
    id: VariantId,
    classification: Classification,
    title: Title,
}

impl<S: Read> Reclassifier<'_, S> {
    /// Classifies a bucket's variants again, and moves the ones whose classification has changed.
    pub(crate) fn reclassify(&mut self, bucket: BucketId) -> Result<Vec<Reclassified>> {
        let outdated = self.outdated_variants(bucket)?;
        self.update_variants(bucket, outdated)
    }

    /// Leaves a bucket's variants as they are, but drops the crash keys of those that would now classify differently.
    /// Clients then send full reports for these keys again.
    pub(crate) fn drop_outdated_crash_keys(&mut self, bucket: BucketId) -> Result<()> {
        for Outdated { id, .. } in self.outdated_variants(bucket)? {
            let keys = &mut self.work.buckets.edit(self.store, bucket)?.record.crash_keys;
            for key in keys.extract_if(.., |key| key.variant() == id).collect::<Vec<_>>() {
                crash_keys::unlink(self.work, self.store, &mut self.followups.advice, key)?;
            }
        }
        Ok(())
    }

    /// Gives a variant a better trace and reclassifies it. Does nothing if the variant no longer exists.
    pub(crate) fn replace_trace(&mut self, id: VariantId, trace: Trace) -> Result<()> {
        let Some(variant) = self.work.variants.find(self.store, id)? else { return Ok(()) };
        let (bucket, old) = (variant.bucket, variant.record.title.clone());
        let classification = self.classifier.classify(&trace);
        let title = Title::new(&classification, &trace, old.trace_id());
        self.work.traces.insert(old.trace_id(), Some(trace.without_data()));
        let Bucket { variants, record, .. } = self.work.buckets.edit(self.store, bucket)?;
        record.samples.iter_mut().filter(|it| it.variant() == id).for_each(|sample| sample.build = None);
        // An investigation of bare addresses could find little, so the symbolicated trace gets a new one.
        if title.signature != old.signature
            && variants.first() == Some(&id)
            && !record.investigation.is_empty()
        {
            (record.investigation, record.investigated_version) = Default::default();
            record.set_trigger(record.trigger().max(Trigger::NewBucket));
            self.followups.candidates.insert(bucket);
        }
        self.update_variants(bucket, vec![Outdated { id, classification, title }]).map(drop)
    }

    fn outdated_variants(&mut self, bucket: BucketId) -> Result<Vec<Outdated>> {
        let (work, store, mut outdated) = (&mut *self.work, self.store, Vec::new());
        for &id in work.buckets.find(store, bucket)?.into_iter().flat_map(|it| &it.variants) {
            let old = &work.variants.get(store, id)?.record.title;
            if old.is_erased {
                continue;
            }
            let trace = old.load_trace(store, &work.name)?;
            let classification = self.classifier.classify(&trace);
            let title = Title::new(&classification, &trace, old.trace_id());
            if classification.variant(work.name.id()) != id || title.signature != old.signature {
                outdated.push(Outdated { id, classification, title });
            }
        }
        Ok(outdated)
    }

    fn update_variants(&mut self, bucket: BucketId, outdated: Vec<Outdated>) -> Result<Vec<Reclassified>> {
        if outdated.is_empty() {
            return Ok(Vec::new());
        }
        let store = self.store;
        membership::ensure_variant_counts(self.work, store, bucket)?;
        self.followups.membership.rearranged.insert(bucket);
        // All variants leave the index first, so that none joins another that is about to move.
        let mut leaving = Vec::new();
        for variant in outdated {
            let stored = self.work.variants.get(store, variant.id)?;
            let (nodes, count) =
                (stored.index_nodes.clone(), stored.counts.as_ref().map_or(0, |it| it.tally.count));
            if variant.classification.variant(self.work.name.id()) != variant.id {
                index::remove(self.work, store, variant.id, &nodes)?;
            }
            leaving.push((count, variant));
        }
        leaving.sort_by_key(|(count, _)| Reverse(*count));
        let mut is_vacant = self.work.buckets.get(store, bucket)?.variants.len() == leaving.len();
        let mut results = Vec::new();
        for (count, outdated) in leaving {
            let old_signature = self.work.variants.get(store, outdated.id)?.record.title.signature.clone();
            let signature = outdated.title.signature.clone();
            let variant = self.update_variant(outdated, is_vacant.then_some(bucket))?;
            let new_bucket = self.work.variants.get(store, variant)?.bucket;
            is_vacant &= new_bucket != bucket;
            results.push(Reclassified { variant, bucket: new_bucket, old_signature, signature, count });
        }
        self.announce_results(bucket, &results)?;
        for moved in results.iter().filter(|it| it.bucket != bucket) {
            self.check_regression(moved.variant)?;
        }
        Ok(results)
    }

    /// Gives a variant its new id and its new bucket, and returns the id. `vacant` is the variant's old bucket, if that
    /// is free to be reused.
    fn update_variant(&mut self, outdated: Outdated, vacant: Option<BucketId>) -> Result<VariantId> {
        let (Outdated { id: old, classification, title }, store) = (outdated, self.store);
        let new = classification.variant(self.work.name.id());
        let variant = self.work.variants.edit(store, old)?;
        variant.record.title = title;
        let (home, is_pinned) = (variant.bucket, variant.record.is_pinned);
        if new == old {
            return Ok(new);
        }
        if self.work.variants.find(store, new)?.is_some() {
            return self.combine(old, new).map(|()| new);
        }
        let mut variant = self.rename(old, new)?;
        let Placement { variant: placed, neighbour } =
            index::insert(self.work, store, self.classifier.rules(), &classification)?;
        variant.index_nodes = placed.index_nodes;
        if !is_pinned {
            (variant.record.reason, variant.record.likeness) = (placed.record.reason, placed.record.likeness);
        }
        self.work.variants.insert(new, variant);
        let joined = neighbour.map(|it| it.bucket).filter(|_| !is_pinned);
        let bucket = match joined.or(vacant).or(is_pinned.then_some(home)) {
            Some(bucket) => bucket,
            None => {
                let created = merge::create_bucket_for(self.work, store, self.followups, new)?;
                merge::inherit_state(self.work, store, created, home)?;
                created
            }
        };
        self.followups.membership.move_variant(self.work, store, new, bucket)?;
        Ok(new)
    }

    /// Folds a variant into the existing variant that it now classifies as. A pin on either holds for both.
    fn combine(&mut self, old: VariantId, existing: VariantId) -> Result<()> {
        let store = self.store;
        let mut bucket_and_pin =
            |id| self.work.variants.get(store, id).map(|it| (it.bucket, it.record.is_pinned));
        let ((home, is_pinned), (other, is_other_pinned)) = (bucket_and_pin(old)?, bucket_and_pin(existing)?);
        membership::ensure_variant_counts(self.work, store, other)?;
        if is_pinned && !is_other_pinned && other != home {
            self.followups.membership.move_variant(self.work, store, existing, home)?;
            self.announce_moves(other, &[home])?;
        } else {
            self.followups.membership.move_variant(self.work, store, old, other)?;
        }
        let removed = self.rename(old, existing)?;
        self.work.traces.insert(removed.record.title.trace_id(), None);
        let combined = self.work.variants.edit(store, existing)?;
        combined.record.is_pinned |= is_pinned;
        combined.record.finding = combined.record.finding.take().or(removed.record.finding);
        combined.remember_ids(&removed.former_ids);
        combined.counts.get_or_insert_default().merge(&removed.counts.unwrap_or_default());
        Ok(())
    }

    /// Removes and returns a variant's row, and points all references to it at `new`, which is or will be in the same
    /// bucket.
    fn rename(&mut self, old: VariantId, new: VariantId) -> Result<Variant> {
        let (work, store) = (&mut *self.work, self.store);
        let mut variant = work.variants.remove(store, old)?;
        variant.remember_ids(&[old]);
        aliases::remove(work, store, &std::mem::take(&mut variant.aliases))?;
        shared_findings::remove(work, store, old, variant.record.finding.as_ref())?;
        let has_other_finding = work.variants.find(store, new)?.is_some_and(|it| it.record.finding.is_some());
        if let Some(finding) = variant.record.finding.as_ref().filter(|_| !has_other_finding) {
            shared_findings::add(work, store, new, finding)?;
        }
        self.followups.membership.renamed.push((old, new));
        self.followups.membership.rearranged.insert(variant.bucket);
        let Bucket { variants, record, .. } = work.buckets.edit(store, variant.bucket)?;
        replace(variants, old, new);
        record.samples.iter_mut().filter(|it| it.variant() == old).for_each(|it| it.set_variant(new));
        record.inputs.iter_mut().filter(|it| it.variant() == old).for_each(|it| it.set_variant(new));
        for mut reference in record.crash_keys.extract_if(.., |it| it.variant() == old).collect::<Vec<_>>() {
            replace(&mut work.crash_keys.edit(store, reference.key())?.variants, old, new);
            reference.set_variant(new);
            match record.crash_keys.iter_mut().find(|it| it.links(reference.key(), new)) {
                Some(existing) => existing.counted += reference.counted,
                None => record.crash_keys.push(reference),
            }
        }
        Ok(variant)
    }

    /// Marks a resolved bucket as regressed if a variant that moved into it has hits from a version with the fix.
    fn check_regression(&mut self, variant: VariantId) -> Result<()> {
        let (work, store, Followups { history, candidates, .. }) =
            (&mut *self.work, self.store, &mut *self.followups);
        let &Variant { bucket, ref counts, .. } = work.variants.get(store, variant)?;
        let builds = counts.as_ref().map(|it| it.tally.builds.clone()).unwrap_or_default();
        for build in builds.iter().filter(|build| build.count > 0) {
            if work.buckets.get(store, bucket)?.record.state() == State::Resolved {
                let hit = Hit {
                    time: build.last_seen,
                    version: &build.version,
                    build_id: &build.build_id,
                    ..Hit::default()
                };
                alerts::reopen_if_due(work, store, history, candidates, bucket, &hit)?;
            }
        }
        Ok(())
    }

    fn announce_results(&mut self, bucket: BucketId, results: &[Reclassified]) -> Result<()> {
        let (moved, mut targets) = (|| results.iter().filter(|it| it.bucket != bucket), Vec::new());
        for result in moved() {
            if !targets.contains(&result.bucket) {
                targets.push(result.bucket);
            }
        }
        let is_emptied = self.work.buckets.get(self.store, bucket)?.variants.is_empty();
        for result in moved() {
            // Undoing the merge restores only the variants that went to the bucket that the old id now leads to. A
            // variant that was combined with another cannot be separated again.
            let follows_id = is_emptied && result.bucket == targets[0];
            let variant = self.work.variants.edit(self.store, result.variant)?;
            if follows_id && variant.record.likeness.is_some() && !variant.former_buckets.contains(&bucket) {
                variant.former_buckets.push(bucket);
            }
        }
        if let Some(stayed) =
            results.iter().find(|it| it.bucket == bucket && it.signature != it.old_signature)
        {
            // An erasure finds the quoted titles by the words between them.
            let summary =
                format!("{}, so \"{}\" is now \"{}\".", self.reason, stayed.old_signature, stayed.signature);
            self.followups.history.announce(bucket, Change::new(Data::BucketUpdated, summary));
        }
        self.announce_moves(bucket, &targets)
    }

    /// Announces that variants have moved to `targets`. A bucket that has lost all its variants is merged into the
    /// first target.
    fn announce_moves(&mut self, bucket: BucketId, mut targets: &[BucketId]) -> Result<()> {
        let (work, store, history, reason) =
            (&mut *self.work, self.store, &mut self.followups.history, self.reason);
        if let [survivor, rest @ ..] = targets
            && work.buckets.get(store, bucket)?.variants.is_empty()
        {
            merge::absorb(work, store, *survivor, bucket)?;
            merge::inherit_state(work, store, *survivor, bucket)?;
            let change =
                Change::new(Data::BucketMerged, format!("{reason}, so {bucket} was merged into it."));
            history.announce(*survivor, change.involving(&work.name, &[bucket]));
            targets = rest;
        }
        if !targets.is_empty() {
            let count = present::counted(targets.len() as u64, "other bucket");
            let change =
                Change::new(Data::BucketSplit, format!("{reason}, so some of its reports went to {count}."));
            history.announce(bucket, change.involving(&work.name, targets));
        }
        Ok(())
    }
}

/// Replaces `old` with `new`, or only removes `old` if `new` is already in the list.
fn replace(ids: &mut Vec<VariantId>, old: VariantId, new: VariantId) {
    if ids.contains(&new) {
        ids.retain(|id| *id != old);
    }
    ids.iter_mut().filter(|id| **id == old).for_each(|id| *id = new);
}
