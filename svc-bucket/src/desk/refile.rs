//! Files variants again, when rules or symbols have changed what their traces say.
//!
//! A variant keeps its counts and gets a new id. A pinned one stays in its bucket. Any other goes where a
//! new report of its kind would go; but instead of starting a bucket, it keeps its own if nothing else does.

use std::cmp::Reverse;

use inquest_bucket_engine::{Classification, VariantId, stats::Hit};
use inquest_platform::Result;
use inquest_proto::v1::{Trace, bucket::State, event::Data, investigation::Trigger};

use super::{Change, Desk};
use crate::present;
use crate::records::{Read, Title, Variant, hex};

/// What became of a variant that was filed again.
pub(crate) struct Outcome {
    pub(crate) variant: u64,
    pub(crate) bucket: u64,
    pub(crate) old_signature: String,
    pub(crate) signature: String,
    pub(crate) count: u64,
}

impl Outcome {
    /// Whether a person who looks at the bucket that it was in would see a change.
    pub(crate) fn is_visible_from(&self, bucket: u64) -> bool {
        self.bucket != bucket || self.signature != self.old_signature
    }
}

/// A variant whose classification has changed.
struct Case {
    id: u64,
    classification: Classification,
    title: Title,
}

impl Desk {
    /// Classifies a bucket's variants by the desk's rules, and files those again that have changed.
    pub(crate) fn reclassify(&mut self, store: &impl Read, bucket: u64) -> Result<Vec<Outcome>> {
        let cases = self.changed_variants(store, bucket)?;
        self.refile(store, bucket, cases, "The rules have changed")
    }

    /// Leaves a bucket as it is, but has the labels of the variants that the rules would change learnt anew.
    pub(crate) fn forget_outdated_labels(&mut self, store: &impl Read, bucket: u64) -> Result<()> {
        for Case { id, .. } in self.changed_variants(store, bucket)? {
            let labels = &mut self.buckets.edit(store, bucket)?.record.labels;
            for label in labels.extract_if(.., |label| label.variant == id).collect::<Vec<_>>() {
                self.unlink_label(store, label)?;
            }
        }
        Ok(())
    }

    fn changed_variants(&mut self, store: &impl Read, bucket: u64) -> Result<Vec<Case>> {
        let mut cases = Vec::new();
        let variants = self.buckets.find(store, bucket)?.map(|it| it.record.variants.clone());
        for id in variants.unwrap_or_default() {
            let old = self.variants.get(store, id)?.record.title.clone();
            if old.is_erased {
                continue;
            }
            let trace = old.load_trace(store, &self.name)?;
            let classification = self.classify(&trace);
            let title = Title::new(&classification, &trace, old.trace);
            if classification.variant(self.name.id()).0 != id || title.signature != old.signature {
                cases.push(Case { id, classification, title });
            }
        }
        Ok(cases)
    }

    /// Gives a variant a better trace, and files it again. `reason` starts a sentence. The answer is the
    /// variant's new id, or `None` if there is no such variant.
    pub(crate) fn replace_trace(
        &mut self,
        store: &impl Read,
        VariantId(id): VariantId,
        trace: Trace,
        reason: &str,
    ) -> Result<Option<VariantId>> {
        let Some(Variant { record, .. }) = self.variants.find(store, id)? else { return Ok(None) };
        let (bucket, number, old_signature) =
            (record.bucket, record.title.trace, record.title.signature.clone());
        let classification = self.classify(&trace);
        let title = Title::new(&classification, &trace, number);
        self.traces.insert(number, Some(trace.without_data()));
        let record = &mut self.buckets.edit(store, bucket)?.record;
        record.samples.iter_mut().filter(|it| it.variant == id).for_each(|sample| sample.build = None);
        // An investigation of bare addresses could find little, so the names get another.
        if title.signature != old_signature
            && record.variants.first() == Some(&id)
            && !record.investigation.is_empty()
        {
            (record.investigation, record.investigated_version) = Default::default();
            record.set_trigger(record.trigger().max(Trigger::NewBucket));
            self.nominate(bucket);
        }
        let outcomes = self.refile(store, bucket, vec![Case { id, classification, title }], reason)?;
        Ok(outcomes.first().map(|outcome| VariantId(outcome.variant)))
    }

    fn refile(
        &mut self,
        store: &impl Read,
        bucket: u64,
        cases: Vec<Case>,
        reason: &str,
    ) -> Result<Vec<Outcome>> {
        if cases.is_empty() {
            return Ok(Vec::new());
        }
        self.share_out(store, bucket)?;
        self.pending.rearranged.insert(bucket);
        // All leave the index first, lest one join another that is about to go.
        let mut leaving = Vec::new();
        for case in cases {
            let index_nodes = self.variants.get(store, case.id)?.record.index_nodes.clone();
            if case.classification.variant(self.name.id()).0 != case.id {
                self.withdraw(store, case.id, &index_nodes)?;
            }
            let count = self.variants.get(store, case.id)?.counts.as_ref().map_or(0, |it| it.tally.count);
            leaving.push((count, case));
        }
        leaving.sort_by_key(|(count, _)| Reverse(*count));
        let mut is_vacant = self.buckets.get(store, bucket)?.record.variants.len() == leaving.len();
        let mut outcomes = Vec::new();
        for (count, case) in leaving {
            let old_signature = self.variants.get(store, case.id)?.record.title.signature.clone();
            let signature = case.title.signature.clone();
            let variant = self.place(store, case, is_vacant.then_some(bucket), reason)?;
            let now_in = self.variants.get(store, variant)?.record.bucket;
            is_vacant &= now_in != bucket;
            outcomes.push(Outcome { variant, bucket: now_in, old_signature, signature, count });
        }
        self.tell_of_refiling(store, bucket, &outcomes, reason)?;
        for outcome in outcomes.iter().filter(|outcome| outcome.bucket != bucket) {
            self.look_for_regression(store, outcome)?;
        }
        Ok(outcomes)
    }

    /// A variant may bring a resolved bucket hits of a version that has its fix.
    fn look_for_regression(&mut self, store: &impl Read, outcome: &Outcome) -> Result<()> {
        let Variant { record, counts } = self.variants.get(store, outcome.variant)?;
        let (bucket, builds) =
            (record.bucket, counts.as_ref().map(|it| it.tally.builds.clone()).unwrap_or_default());
        for build in builds.iter().filter(|build| build.count > 0) {
            if self.buckets.get(store, bucket)?.record.state() == State::Resolved {
                let hit = Hit {
                    time: build.last_seen,
                    version: &build.version,
                    build_id: &build.build_id,
                    ..Hit::default()
                };
                self.reconsider_state(store, bucket, &hit)?;
            }
        }
        Ok(())
    }

    /// Gives a variant its new id and bucket, and returns the id.
    fn place(&mut self, store: &impl Read, case: Case, vacant: Option<u64>, reason: &str) -> Result<u64> {
        let Case { id: old, classification, title } = case;
        let VariantId(new) = classification.variant(self.name.id());
        let record = &mut self.variants.edit(store, old)?.record;
        record.title = title;
        let (home, is_pinned) = (record.bucket, record.is_pinned);
        if new == old {
            return Ok(new);
        }
        if let Some(Variant { record: twin, .. }) = self.variants.find(store, new)? {
            // The two are one from now on, so a person's word on either holds for both.
            let (there, twin_is_pinned) = (twin.bucket, twin.is_pinned);
            self.share_out(store, there)?;
            if is_pinned && !twin_is_pinned && there != home {
                self.move_variant(store, new, home)?;
                self.tell_of_departure(store, there, &[home], reason)?;
            } else {
                self.move_variant(store, old, there)?;
            }
            let gone = self.rename(store, old, new)?;
            self.traces.insert(gone.record.title.trace, None);
            let twin = self.variants.edit(store, new)?;
            twin.record.is_pinned |= is_pinned;
            twin.record.finding = twin.record.finding.take().or(gone.record.finding);
            twin.record.remember_ids(&gone.record.former_ids);
            twin.counts.get_or_insert_default().merge(&gone.counts.unwrap_or_default());
            return Ok(new);
        }
        let mut variant = self.rename(store, old, new)?;
        let entered = self.enter(store, &classification)?;
        variant.record.index_nodes = entered.variant.index_nodes;
        let joins = entered.near.map(|(_, bucket)| bucket).filter(|_| !is_pinned);
        if !is_pinned {
            (variant.record.reason, variant.record.likeness) =
                (entered.variant.reason, entered.variant.likeness);
        }
        self.variants.insert(new, variant);
        let bucket = match joins.or(vacant).or(is_pinned.then_some(home)) {
            Some(bucket) => bucket,
            None => {
                let parted = self.create_bucket_for(store, new)?;
                self.pass_on_state(store, parted, home)?;
                parted
            }
        };
        self.move_variant(store, new, bucket)?;
        Ok(new)
    }

    /// Removes a variant's record, and points all that referred to it to `new`, which is or will be in the
    /// same bucket.
    fn rename(&mut self, store: &impl Read, old: u64, new: u64) -> Result<Variant> {
        let mut variant = self.variants.remove(store, old)?;
        variant.record.remember_ids(&[old]);
        self.remove_aliases(store, &std::mem::take(&mut variant.record.aliases))?;
        self.unshare_finding(store, old, variant.record.finding.as_ref())?;
        let has_other_finding = self.variants.find(store, new)?.is_some_and(|it| it.record.finding.is_some());
        if let Some(finding) = variant.record.finding.as_ref().filter(|_| !has_other_finding) {
            self.share_finding(store, new, finding)?;
        }
        self.pending.renamed.push((old, Some(new)));
        self.pending.rearranged.insert(variant.record.bucket);
        let record = &mut self.buckets.edit(store, variant.record.bucket)?.record;
        replace(&mut record.variants, old, new);
        let samples = record.samples.iter_mut().map(|it| &mut it.variant);
        let inputs = record.inputs.iter_mut().map(|it| &mut it.variant);
        samples.chain(inputs).filter(|it| **it == old).for_each(|it| *it = new);
        for mut reference in record.labels.extract_if(.., |it| it.variant == old).collect::<Vec<_>>() {
            replace(&mut self.labels.edit(store, reference.label)?.variants, old, new);
            reference.variant = new;
            match record.labels.iter_mut().find(|it| it.label == reference.label && it.variant == new) {
                Some(twin) => twin.counted += reference.counted,
                None => record.labels.push(reference),
            }
        }
        Ok(variant)
    }

    fn tell_of_refiling(
        &mut self,
        store: &impl Read,
        bucket: u64,
        outcomes: &[Outcome],
        reason: &str,
    ) -> Result<()> {
        let mut others = Vec::new();
        for outcome in outcomes.iter().filter(|outcome| outcome.bucket != bucket) {
            if !others.contains(&outcome.bucket) {
                others.push(outcome.bucket);
            }
        }
        let is_emptied = self.buckets.get(store, bucket)?.record.variants.is_empty();
        for outcome in outcomes.iter().filter(|outcome| outcome.bucket != bucket) {
            // Only the variants that follow the id can bring it back, and a twin cannot be parted again.
            let follows = is_emptied && outcome.bucket == others[0];
            let record = &mut self.variants.edit(store, outcome.variant)?.record;
            if follows && record.likeness.is_some() && !record.former_buckets.contains(&bucket) {
                record.former_buckets.push(bucket);
            }
        }
        if let Some(stayed) =
            outcomes.iter().find(|it| it.bucket == bucket && it.signature != it.old_signature)
        {
            let summary =
                format!("{reason}, so \"{}\" is now \"{}\".", stayed.old_signature, stayed.signature);
            self.announce(bucket, Change::new(Data::BucketUpdated, summary));
        }
        self.tell_of_departure(store, bucket, &others, reason)
    }

    /// A bucket that has lost all its variants is merged into the first of the `others` that got them.
    fn tell_of_departure(
        &mut self,
        store: &impl Read,
        bucket: u64,
        others: &[u64],
        reason: &str,
    ) -> Result<()> {
        let mut others = others;
        if let [survivor, rest @ ..] = others
            && self.buckets.get(store, bucket)?.record.variants.is_empty()
        {
            self.absorb(store, *survivor, bucket)?;
            self.pass_on_state(store, *survivor, bucket)?;
            let change =
                Change::new(Data::BucketMerged, format!("{reason}, so {} was merged into it.", hex(bucket)));
            self.announce(*survivor, self.naming(&[bucket], change));
            others = rest;
        }
        if !others.is_empty() {
            let count = present::counted(others.len() as u64, "other bucket");
            let change =
                Change::new(Data::BucketSplit, format!("{reason}, so some of its reports went to {count}."));
            self.announce(bucket, self.naming(others, change));
        }
        Ok(())
    }
}

/// Puts `new` in the place of `old`, unless it is there already.
fn replace(ids: &mut Vec<u64>, old: u64, new: u64) {
    if ids.contains(&new) {
        ids.retain(|id| *id != old);
    }
    ids.iter_mut().filter(|id| **id == old).for_each(|id| *id = new);
}
