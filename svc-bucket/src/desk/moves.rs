//! Moves variants between buckets, each with its counts, samples, inputs and labels.

use inquest_platform::Result;
use inquest_proto::v1::{bucket::State, event::Data};

use super::{Author, Change, Desk};
use crate::present;
use crate::records::{BUCKETS, Bucket, Counts, Inherited, Read, hex};

/// They are kept in memory for every bucket.
const MAX_MERGED_SIGNATURES: usize = 32;

impl Desk {
    /// Moves all variants of `others` into a bucket, for good.
    pub(crate) fn merge(
        &mut self,
        store: &impl Read,
        id: u64,
        others: &[u64],
        author: &Author,
    ) -> Result<()> {
        for &other in others {
            for variant in self.buckets.get(store, other)?.record.variants.clone() {
                self.move_variant(store, variant, id)?;
                let record = &mut self.variants.edit(store, variant)?.record;
                record.former_buckets.push(other);
                (record.reason, record.likeness) =
                    (format!("Merged from bucket {} on request.", hex(other)), None);
            }
            self.absorb(store, id, other)?;
            self.keep_regression(store, id, other)?;
        }
        self.pin(store, id)?;
        let ids: Vec<String> = others.iter().map(|other| hex(*other)).collect();
        let change = Change::new(Data::BucketMerged, format!("Merged {} into it.", ids.join(", ")));
        self.announce(id, self.naming(others, change).by(author));
        Ok(())
    }

    /// A bug that has come back must not leave the list because it was merged into one that is ignored or resolved.
    fn keep_regression(&mut self, store: &impl Read, survivor: u64, source: u64) -> Result<()> {
        let Bucket { record, fix, .. } = self.buckets.get(store, source)?;
        let (is_regressed, version, fix) =
            (record.state() == State::Regressed, record.regressed_version.clone(), fix.clone());
        let survivor = self.buckets.edit(store, survivor)?;
        if is_regressed && !survivor.record.is_open() {
            let decision = Some(survivor.decision());
            survivor.record.set_state(State::Regressed);
            (survivor.record.regressed_version, survivor.record.ignore_end_time, survivor.fix) =
                (version, None, fix);
            self.buckets.edit(store, source)?.record.inherited.get_or_insert_default().decision = decision;
        }
        Ok(())
    }

    /// Moves some of a bucket's variants into a new one, or into the merged one that they came with.
    pub(crate) fn split(
        &mut self,
        store: &impl Read,
        id: u64,
        variants: &[u64],
        former: Option<u64>,
        author: &Author,
    ) -> Result<u64> {
        let target = match former {
            Some(former) => former,
            None => self.create_bucket_for(store, variants[0])?,
        };
        let mut returning = Vec::new();
        for &variant in variants {
            self.move_variant(store, variant, target)?;
            let record = &mut self.variants.edit(store, variant)?.record;
            record
                .former_buckets
                .truncate(record.former_buckets.iter().position(|it| *it == target).unwrap_or(0));
            returning.extend(&record.former_buckets);
            (record.reason, record.likeness) = (format!("Split from bucket {} on request.", hex(id)), None);
        }
        // What had been merged into the restored bucket leads there again.
        let merged_ids = &mut self.buckets.edit(store, id)?.record.merged_ids;
        merged_ids.retain(|merged| *merged != target);
        let returning: Vec<u64> = merged_ids.extract_if(.., |merged| returning.contains(merged)).collect();
        self.redirect(store, &returning, target)?;
        let restored = &mut self.buckets.edit(store, target)?.record;
        (restored.merged_into, restored.active_time) = (None, self.now);
        let inherited = restored.inherited.take().unwrap_or_default();
        let rest = self.buckets.edit(store, id)?;
        if let Some(decision) = inherited.decision.filter(|_| rest.record.state() == State::Regressed) {
            rest.restore_decision(decision)?;
        }
        let rest = &mut rest.record;
        rest.tickets.retain(|ticket| !inherited.tickets.contains(ticket));
        rest.solution.take_if(|own| Some(&*own) == inherited.solution.as_ref());
        rest.data_request
            .take_if(|own| inherited.data_request.is_some_and(|it| it.expire_time == own.expire_time));
        self.pin(store, id)?;
        self.pin(store, target)?;

        let summary = format!(
            "Moved {} to bucket {}.",
            present::counted(variants.len() as u64, "variant"),
            hex(target)
        );
        self.announce(id, self.naming(&[target], Change::new(Data::BucketSplit, summary)).by(author));
        let [was_open, is_open] =
            [id, target].map(|it| self.buckets.get(store, it).map(|it| it.record.is_open()));
        let reopened = if !was_open? && is_open? {
            " The decision on that bucket does not hold for it, so it is open."
        } else {
            ""
        };
        let summary = format!("It was split from bucket {}.{reopened}", hex(id));
        self.announce(target, Change::new(Data::BucketUpdated, summary).by(author));
        Ok(target)
    }

    pub(super) fn create_bucket_for(&mut self, store: &impl Read, variant: u64) -> Result<u64> {
        let (id, title) =
            (self.vacant_id(store, variant)?, self.variants.get(store, variant)?.record.title.clone());
        self.create_bucket(id, title);
        self.pending.candidates.insert(id);
        Ok(id)
    }

    pub(super) fn move_variant(&mut self, store: &impl Read, variant: u64, to: u64) -> Result<()> {
        let from = self.variants.get(store, variant)?.record.bucket;
        if from == to {
            return Ok(());
        }
        for id in [from, to] {
            self.share_out(store, id)?;
            self.pending.rearranged.insert(id);
        }
        self.variants.edit(store, variant)?.record.bucket = to;
        let source = &mut self.buckets.edit(store, from)?.record;
        source.variants.retain(|it| *it != variant);
        let samples: Vec<_> = source.samples.extract_if(.., |it| it.variant == variant).collect();
        let inputs: Vec<_> = source.inputs.extract_if(.., |it| it.variant == variant).collect();
        let labels: Vec<_> = source.labels.extract_if(.., |it| it.variant == variant).collect();
        let active_time = source.active_time;
        let target = &mut self.buckets.edit(store, to)?.record;
        target.variants.push(variant);
        target.samples.extend(samples);
        target.inputs.extend(inputs);
        target.labels.extend(labels);
        target.active_time = target.active_time.max(active_time);
        Ok(())
    }

    /// Gives a bucket's only variant counts of its own, before it moves or gets company.
    pub(super) fn share_out(&mut self, store: &impl Read, id: u64) -> Result<()> {
        let bucket = self.buckets.get(store, id)?;
        if let [only] = bucket.record.variants[..]
            && self.variants.get(store, only)?.counts.is_none()
        {
            self.variants.edit(store, only)?.counts = Some(bucket.counts.clone());
        }
        Ok(())
    }

    /// Makes the id of a bucket that has lost all its variants lead to `survivor`, which also gets its tickets,
    /// and whatever else it lacks. The emptied record stays, so that the merge can be undone.
    pub(super) fn absorb(&mut self, store: &impl Read, survivor: u64, emptied: u64) -> Result<()> {
        let source = &mut self.buckets.edit(store, emptied)?.record;
        let mut ids = std::mem::take(&mut source.merged_ids);
        let source = source.clone();
        ids.push(emptied);
        self.redirect(store, &ids, survivor)?;
        let survivor = &mut self.buckets.edit(store, survivor)?.record;
        let inherited = Inherited {
            tickets: source.tickets.into_iter().filter(|it| !survivor.tickets.contains(it)).collect(),
            solution: source.solution.filter(|_| survivor.solution.is_none()),
            data_request: source.data_request.filter(|_| survivor.data_request.is_none()),
            decision: None,
        };
        if survivor.assignee.is_empty() {
            survivor.assignee = source.assignee;
        }
        survivor.tickets.extend_from_slice(&inherited.tickets);
        survivor.solution = survivor.solution.take().or(inherited.solution.clone());
        survivor.data_request = survivor.data_request.take().or(inherited.data_request.clone());
        if survivor.investigation.is_empty() {
            (survivor.investigation, survivor.investigated_version) =
                (source.investigation, source.investigated_version);
        }
        self.buckets.edit(store, emptied)?.record.inherited = Some(inherited);
        Ok(())
    }

    /// Lets a person's decision on a bucket hold for one that got its variants, and on which there is none.
    /// Ignoring a few hits says nothing of many, whichever of the two was ignored.
    pub(super) fn pass_on_state(&mut self, store: &impl Read, survivor: u64, source: u64) -> Result<()> {
        let Bucket { record, fix, counts, .. } = self.buckets.get(store, source)?;
        let decision = (record.state, record.ignore_end_time, fix.clone());
        let (state, hits) = (record.state(), counts.tally.count);
        let survivor = self.buckets.edit(store, survivor)?;
        let is_passed_on = match (survivor.record.state(), state) {
            (State::Open, State::Ignored) => survivor.counts.tally.count <= hits,
            (State::Ignored, State::Open) => survivor.counts.tally.count < hits,
            (own, _) => own == State::Open,
        };
        if is_passed_on {
            (survivor.record.state, survivor.record.ignore_end_time, survivor.fix) = decision;
        }
        Ok(())
    }

    /// Gives a bucket whose variants have changed their sum, and the title of the first whose trace is not erased.
    pub(super) fn recount(&mut self, store: &impl Read, id: u64) -> Result<()> {
        self.share_out(store, id)?;
        let bucket = self.buckets.edit(store, id)?;
        bucket.counts = Counts::default();
        bucket.record.merged_signatures.clear();
        for (position, variant) in bucket.record.variants.iter().enumerate() {
            let variant = self.variants.get(store, *variant)?;
            variant.counts.iter().for_each(|counts| bucket.counts.merge(counts));
            let (signatures, signature) =
                (&mut bucket.record.merged_signatures, &variant.record.title.signature);
            let was_merged = !variant.record.former_buckets.is_empty();
            if was_merged && signatures.len() < MAX_MERGED_SIGNATURES && !signatures.contains(signature) {
                signatures.push(signature.clone());
            }
            if position == 0 || bucket.record.title.is_erased {
                bucket.record.title = variant.record.title.clone();
            }
        }
        self.advise_again(store, id)
    }

    pub(super) fn naming(&self, others: &[u64], mut change: Change) -> Change {
        change.entry.other_buckets = others.iter().map(|id| self.name.child(BUCKETS, &hex(*id))).collect();
        change
    }

    fn redirect(&mut self, store: &impl Read, ids: &[u64], to: u64) -> Result<()> {
        for id in ids {
            self.buckets.edit(store, *id)?.record.merged_into = Some(to);
        }
        self.buckets.edit(store, to)?.record.merged_ids.extend(ids);
        Ok(())
    }

    fn pin(&mut self, store: &impl Read, id: u64) -> Result<()> {
        let record = &mut self.buckets.edit(store, id)?.record;
        record.has_pins = true;
        record
            .variants
            .iter()
            .try_for_each(|it| self.variants.edit(store, *it).map(|it| it.record.is_pinned = true))
    }
}
