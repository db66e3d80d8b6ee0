//! Erases reports from a program's buckets: their samples, inputs, blobs and profiles, and the traces and titles that
//! came from them. Their hits stay counted, unless a whole bucket is erased.

use std::collections::{BTreeSet, HashSet};

use inquest_bucket_engine::{BucketId, VariantId};
use inquest_platform::{ErasureTxn, Key, Result, Txn};
use inquest_proto::v1::{BucketChange, Sample, Trace, attachment::Data};
use prost::Message;

use super::{Followups, UnitOfWork, assign, expiry, index, profiles, terms};
use crate::classifier::Classifier;
use crate::records::{
    self, BUCKETS, Bucket, REPORT_BLOBS, ReportBlobs, ReportIdentity, Stored, TraceId, Variant, blobs_of,
};
use crate::{Service, sample_blobs, symbols};

/// Selects what to erase.
pub(crate) struct Selector<'a> {
    pub(crate) reports: &'a dyn Fn(&ReportIdentity) -> bool,
    /// A user whose profiles are all erased, because a crash key leaves a profile without any report.
    pub(crate) user: Option<u64>,
    /// A bucket that is erased entirely.
    pub(crate) bucket: Option<BucketId>,
}

/// What was erased. The caller uses it to find the investigations that hold copies.
#[derive(Default)]
pub(crate) struct Erased {
    /// The buckets that were deleted or have lost a trace, and the buckets that had been merged into them.
    pub(crate) buckets: BTreeSet<BucketId>,
    pub(crate) traces: HashSet<TraceId>,
    pub(crate) samples: Vec<Sample>,
    /// The names of the blobs.
    pub(crate) blobs: HashSet<String>,
    /// The current and former ids of a deleted bucket's variants.
    variants: HashSet<VariantId>,
}

/// The state of one erasure in one program.
struct Erasure<'a> {
    service: &'a Service,
    work: &'a mut UnitOfWork,
    followups: &'a mut Followups,
    classifier: Classifier,
    selector: &'a Selector<'a>,
    erased: Erased,
}

/// Erases what `selector` selects. This scans the store, so the transaction must have no unflushed changes to the
/// program.
pub(crate) fn erase(
    service: &Service,
    work: &mut UnitOfWork,
    erasing: &mut ErasureTxn<'_>,
    followups: &mut Followups,
    selector: &Selector<'_>,
) -> Result<Erased> {
    let (store, program) = (&service.store, work.name.clone());
    let whole = selector.bucket.map(|id| work.resolve(erasing.txn, id)).transpose()?.flatten();
    let classifier = Classifier::load(&service.rules, erasing.txn, &program)?;
    let mut erasure = Erasure { service, work, followups, classifier, selector, erased: Erased::default() };
    if let Some(id) = whole {
        erasure.erase_bucket(erasing, id)?;
    }
    let blobs_of_others = erasure.erase_report_blobs(erasing)?;
    let mut others = Vec::new();
    for entry in store.scan(&Key::new(&program, BUCKETS)) {
        let bucket = Bucket::unpack(entry?.1)?;
        if bucket.merged_into.is_none() && Some(bucket.id) != whole {
            erasure.erase_reports(erasing, &bucket)?;
            others.push(bucket.id);
        }
    }
    let erased = erasure.erased;
    if selector.user.is_some() || !erased.samples.is_empty() || !erased.variants.is_empty() {
        profiles::erase(work, erasing, &service.profiles, &others, |variant, profile| {
            erased.variants.contains(&variant)
                || (selector.user.is_some() && profile.user == selector.user)
                || erased.samples.iter().any(|sample| profiles::is_from(profile, sample))
        })?;
    }
    terms::erase(work, erasing, store, &others, selector.user, &erased.samples)?;
    for blob in erased.blobs.difference(&blobs_of_others) {
        sample_blobs::forget(erasing.txn, &program, blob);
    }
    for &id in &erased.buckets {
        erasing.add_changed(&records::bucket_name(&program, id));
    }
    Ok(erased)
}

impl Erasure<'_> {
    fn erase_bucket(&mut self, erasing: &mut ErasureTxn<'_>, id: BucketId) -> Result<()> {
        let Self { service, work, followups, erased, .. } = self;
        let bucket = work.buckets.get(erasing.txn, id)?;
        erasing.note_removed(&bucket.record.encode_to_vec())?;
        for reference in &bucket.record.samples {
            if let Some(sample) = reference.read(&service.samples)? {
                erasing.note_removed(&sample.encode_to_vec())?;
            }
        }
        for &variant in &bucket.variants {
            erased.variants.insert(variant);
            erased.variants.extend(&work.variants.get(erasing.txn, variant)?.former_ids);
            if let Some(dump) = symbols::kept_dump(erasing.txn, &work.name, variant)? {
                erasing.note_removed(dump.name.as_bytes())?;
            }
        }
        erased.buckets.extend(bucket.merged_ids.iter().chain([&id]));
        erasing.add_program(&work.name);
        expiry::delete(work, erasing.txn, &mut followups.advice, id)
    }

    /// Erases the blobs of the selected reports. Returns the names of the blobs that other reports have.
    fn erase_report_blobs(&mut self, erasing: &mut ErasureTxn<'_>) -> Result<HashSet<String>> {
        let mut blobs_of_others = HashSet::new();
        for entry in self.service.store.scan::<ReportBlobs>(&Key::new(&self.work.name, REPORT_BLOBS)) {
            let (key, report) = entry?;
            if (self.selector.reports)(&report.source) || self.erased.variants.contains(&report.variant()) {
                self.erased.blobs.extend(report.blobs.iter().map(|blob| blob.name.clone()));
                erasing.remove(key, &report)?;
            } else {
                blobs_of_others.extend(report.blobs.into_iter().map(|blob| blob.name));
            }
        }
        Ok(blobs_of_others)
    }

    /// Erases the selected reports from one bucket. `bucket` comes straight from the store, so that the unit of work
    /// caches only the buckets that change.
    fn erase_reports(&mut self, erasing: &mut ErasureTxn<'_>, bucket: &Bucket) -> Result<()> {
        let (is_selected, erased) = (self.selector.reports, &mut self.erased);
        let (mut gone, mut kept) = (Vec::new(), Vec::new());
        for reference in &bucket.record.samples {
            match reference.read(&self.service.samples)? {
                Some(sample) if is_selected(&ReportIdentity::of(&sample)) => {
                    erased.blobs.extend(blobs_of(&sample).map(|blob| blob.name.clone()));
                    erasing.note_removed(&sample.encode_to_vec())?;
                    erased.samples.push(sample);
                    gone.push(*reference);
                }
                sample => kept.extend(sample.map(|sample| (reference.variant(), sample))),
            }
        }
        let mut inputs = bucket.record.inputs.clone();
        let gone_inputs: Vec<_> = inputs
            .extract_if(.., |input| match (&input.source, &input.attachment.data) {
                (Some(source), _) => is_selected(source),
                (None, data) => matches!(data, Some(Data::Blob(blob)) if erased.blobs.contains(&blob.name)),
            })
            .collect();
        gone_inputs.iter().try_for_each(|input| erasing.note_removed(&input.encode_to_vec()))?;
        if !gone.is_empty() || !gone_inputs.is_empty() {
            let edited = &mut self.work.buckets.edit(erasing.txn, bucket.id)?.record;
            edited.samples.retain(|sample| !gone.contains(sample));
            edited.inputs = inputs;
            erasing.add_program(&self.work.name);
        }

        let mut has_lost_a_trace = false;
        for &id in &bucket.variants {
            let program = &self.work.name;
            let variant = Variant::require(erasing.txn, program, id)?.record;
            let dump = symbols::kept_dump(erasing.txn, program, id)?;
            if dump.is_some_and(|dump| self.erased.blobs.contains(&dump.name)) {
                symbols::forget_dump(erasing.txn, program, id)?;
            }
            symbols::forget_traces(erasing, program, id, is_selected)?;
            let is_from_erased = match &variant.source {
                Some(source) => is_selected(source),
                None => !variant.title.is_erased && gone.iter().any(|sample| sample.variant() == id),
            };
            if is_from_erased {
                let replacement = kept.iter().find(|(variant, _)| *variant == id).map(|(_, sample)| sample);
                if self.replace_erased_trace(erasing, id, replacement)? {
                    self.erased.traces.insert(variant.title.trace_id());
                    has_lost_a_trace = true;
                }
            }
        }
        if has_lost_a_trace {
            erase_copies_of_titles(self.work, erasing.txn, bucket)?;
            self.erased.buckets.extend(bucket.merged_ids.iter().chain([&bucket.id]));
        }
        Ok(())
    }

    /// Replaces a variant's trace with that of another sample, or with an empty one. Returns whether the trace has
    /// changed: an identical trace from another report reveals nothing about the erased report.
    fn replace_erased_trace(
        &mut self,
        erasing: &mut ErasureTxn<'_>,
        id: VariantId,
        replacement: Option<&Sample>,
    ) -> Result<bool> {
        let (work, changes) = (&mut *self.work, &mut self.followups.membership);
        let old = work.variants.get(erasing.txn, id)?;
        let (trace, nodes) = (old.record.title.load_trace(erasing.txn, &work.name)?, old.index_nodes.clone());
        erasing.note_removed(&[])?;
        erasing.add_program(&work.name);
        if let Some((sample, new)) = replacement.and_then(|it| Some((it, it.trace.as_ref()?.without_data())))
        {
            let has_changed = new != trace;
            assign::adopt_trace(
                work,
                erasing.txn,
                changes,
                &self.classifier,
                id,
                new,
                ReportIdentity::of(sample),
            )?;
            return Ok(has_changed);
        }
        index::remove(work, erasing.txn, id, &nodes)?;
        symbols::follow(erasing.txn, &work.name, id, None)?;
        let Variant { bucket, index_nodes, record, .. } = work.variants.edit(erasing.txn, id)?;
        index_nodes.clear();
        (record.title, record.source) = (record.title.erased(), None);
        work.traces.insert(record.title.trace_id(), Some(Trace::default()));
        changes.rearranged.insert(*bucket);
        Ok(true)
    }
}

/// Erases the copies of a bucket's titles: in the buckets that were merged into it, in its history and in its variants'
/// reasons.
fn erase_copies_of_titles(work: &mut UnitOfWork, txn: &mut Txn, bucket: &Bucket) -> Result<()> {
    for &merged in &bucket.merged_ids {
        let title = &mut work.buckets.edit(txn, merged)?.record.title;
        *title = title.erased();
    }
    for &id in &bucket.variants {
        if work.variants.get(txn, id)?.record.likeness.is_some() {
            work.variants.edit(txn, id)?.record.reason = "Joined as a near duplicate.".into();
        }
    }
    for &id in bucket.merged_ids.iter().chain([&bucket.id]) {
        for (key, change) in txn.scan::<BucketChange>(&records::changes(&work.name, id))? {
            if change.summary.contains("\" is now \"") {
                txn.put(key, &BucketChange { summary: "Its title changed.".into(), ..change });
            }
        }
    }
    Ok(())
}
