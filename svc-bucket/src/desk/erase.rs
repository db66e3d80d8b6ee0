//! Takes reports out of a program's buckets: their samples, inputs, blobs and profiles, and the traces and titles
//! that came from them. Their hits stay counted, unless a whole bucket goes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, hash_map::Entry};

use inquest_bucket_engine::stats::Profile;
use inquest_platform::{Erasing, Key, Place, Result, Txn};
use inquest_proto::v1::{BucketChange, Sample, Trace, attachment::Data};
use prost::Message;

use super::{Desk, count::MAX_FEATURE_BYTES};
use crate::receipts::{REPORT_BLOBS, ReportBlobs};
use crate::records::{self, BUCKETS, Bucket, BucketRecord, Read, Source, Stored, Title, Variant, hex};
use crate::{sample_blobs, symbols};

/// Says which reports are to be erased.
pub(crate) struct Selector<'a> {
    pub(crate) reports: &'a dyn Fn(&Source) -> bool,
    /// All profiles of this user go too, since a label leaves one without any report.
    pub(crate) user: Option<u64>,
    /// This bucket goes whole.
    pub(crate) bucket: Option<u64>,
}

/// What a desk has erased, by which the investigations that hold copies are found.
#[derive(Default)]
pub(crate) struct Erased {
    /// The buckets that are gone or have lost a trace, and those that were merged into them.
    pub(crate) buckets: BTreeSet<u64>,
    /// The numbers of the variants' traces that are gone.
    pub(crate) traces: HashSet<u64>,
    pub(crate) samples: Vec<Sample>,
    /// By name.
    pub(crate) blobs: HashSet<String>,
    /// The present and former ids of a removed bucket's variants.
    variants: HashSet<u64>,
}

impl Desk {
    /// It reads the store, so the transaction must have no unflushed changes of this program.
    pub(crate) fn erase(&mut self, erasing: &mut Erasing<'_>, selector: &Selector<'_>) -> Result<Erased> {
        let (mut erased, store) = (Erased::default(), self.service.store.clone());
        let whole = selector.bucket.map(|id| self.resolve(erasing.txn, id)).transpose()?.flatten();
        if let Some(id) = whole {
            self.erase_bucket(erasing, id, &mut erased)?;
        }
        let mut blobs_of_others = HashSet::new();
        for entry in store.scan::<ReportBlobs>(&Key::new(&self.name, REPORT_BLOBS)) {
            let (key, receipt) = entry?;
            if (selector.reports)(&receipt.source) || erased.variants.contains(&receipt.variant) {
                erased.blobs.extend(receipt.blobs.iter().map(|blob| blob.name.clone()));
                erasing.remove(key, &receipt)?;
            } else {
                blobs_of_others.extend(receipt.blobs.into_iter().map(|blob| blob.name));
            }
        }
        let mut others = Vec::new();
        for entry in store.scan::<BucketRecord>(&Key::new(&self.name, BUCKETS)) {
            let (_, record) = entry?;
            if record.merged_into.is_none() && Some(record.id) != whole {
                self.erase_reports(erasing, &record, selector, &mut erased)?;
                others.push(record.id);
            }
        }
        self.erase_profiles(erasing, &others, selector, &erased)?;
        self.erase_terms(erasing, &others, selector.user, &erased.samples)?;
        for blob in erased.blobs.difference(&blobs_of_others) {
            sample_blobs::forget(erasing.txn, &self.name, blob);
        }
        for id in &erased.buckets {
            erasing.add_changed(&self.name.child(BUCKETS, &hex(*id)));
        }
        Ok(erased)
    }

    /// Gives a variant the trace of another of its reports.
    pub(super) fn give_trace(
        &mut self,
        store: &impl Read,
        id: u64,
        trace: Trace,
        source: Source,
    ) -> Result<()> {
        let (classification, old) = (self.classify(&trace), self.variants.get(store, id)?.record.clone());
        self.withdraw(store, id, &old.index_nodes)?;
        // A sample that is older than the rules or the symbols may be classified as another variant.
        let index_nodes = match classification.variant(self.name.id()).0 == id {
            true => self.enter(store, &classification)?.variant.index_nodes,
            false => Vec::new(),
        };
        let record = &mut self.variants.edit(store, id)?.record;
        record.title = Title::new(&classification, &trace, old.title.trace);
        (record.index_nodes, record.source) = (index_nodes, Some(source));
        self.traces.insert(old.title.trace, Some(trace));
        self.pending.rearranged.insert(old.bucket);
        Ok(())
    }

    fn erase_bucket(&mut self, erasing: &mut Erasing<'_>, id: u64, erased: &mut Erased) -> Result<()> {
        let record = self.buckets.get(erasing.txn, id)?.record.clone();
        erasing.note_removed(&record.encode_to_vec())?;
        for reference in &record.samples {
            if let Some(sample) = reference.read(&self.service.samples)? {
                erasing.note_removed(&sample.encode_to_vec())?;
            }
        }
        for &variant in &record.variants {
            erased.variants.insert(variant);
            erased.variants.extend(&self.variants.get(erasing.txn, variant)?.record.former_ids);
            if let Some(dump) = symbols::kept_dump(erasing.txn, &self.name, variant)? {
                erasing.note_removed(dump.name.as_bytes())?;
            }
        }
        erased.buckets.extend(record.merged_ids.iter().chain([&id]));
        erasing.add_program(&self.name);
        self.drop_bucket(erasing.txn, id)
    }

    /// `record` is the bucket as the store has it. The desk loads only those that change.
    fn erase_reports(
        &mut self,
        erasing: &mut Erasing<'_>,
        record: &BucketRecord,
        selector: &Selector<'_>,
        erased: &mut Erased,
    ) -> Result<()> {
        let (mut gone, mut kept) = (Vec::new(), Vec::new());
        for reference in &record.samples {
            match reference.read(&self.service.samples)? {
                Some(sample) if (selector.reports)(&Source::of(&sample)) => {
                    let blobs =
                        ReportBlobs::of(&sample, reference.variant, 0).into_iter().flat_map(|it| it.blobs);
                    erased.blobs.extend(blobs.map(|blob| blob.name));
                    erasing.note_removed(&sample.encode_to_vec())?;
                    erased.samples.push(sample);
                    gone.push(*reference);
                }
                sample => kept.extend(sample.map(|sample| (reference.variant, sample))),
            }
        }
        let mut inputs = record.inputs.clone();
        let gone_inputs: Vec<_> = inputs
            .extract_if(.., |input| match (&input.source, &input.attachment.data) {
                (Some(source), _) => (selector.reports)(source),
                (None, data) => matches!(data, Some(Data::Blob(blob)) if erased.blobs.contains(&blob.name)),
            })
            .collect();
        gone_inputs.iter().try_for_each(|input| erasing.note_removed(&input.encode_to_vec()))?;
        if !gone.is_empty() || !gone_inputs.is_empty() {
            let edited = &mut self.buckets.edit(erasing.txn, record.id)?.record;
            edited.samples.retain(|sample| !gone.contains(sample));
            edited.inputs = inputs;
            erasing.add_program(&self.name);
        }

        let mut has_lost_a_trace = false;
        for &id in &record.variants {
            let variant = Variant::require(erasing.txn, &self.name, id)?.record;
            let dump = symbols::kept_dump(erasing.txn, &self.name, id)?;
            if dump.is_some_and(|dump| erased.blobs.contains(&dump.name)) {
                symbols::forget_dump(erasing.txn, &self.name, id)?;
            }
            symbols::forget_traces(erasing, &self.name, id, selector.reports)?;
            let is_from_erased = match &variant.source {
                Some(source) => (selector.reports)(source),
                None => !variant.title.is_erased && gone.iter().any(|sample| sample.variant == id),
            };
            if is_from_erased {
                let survivor = kept.iter().find(|(variant, _)| *variant == id).map(|(_, sample)| sample);
                if self.replace_erased_trace(erasing, id, survivor)? {
                    erased.traces.insert(variant.title.trace);
                    has_lost_a_trace = true;
                }
            }
        }
        if has_lost_a_trace {
            self.erase_copies_of_titles(erasing.txn, record)?;
            erased.buckets.extend(record.merged_ids.iter().chain([&record.id]));
        }
        Ok(())
    }

    /// Says whether the trace has changed. Another user's equal trace tells nothing of the erased report.
    fn replace_erased_trace(
        &mut self,
        erasing: &mut Erasing<'_>,
        id: u64,
        survivor: Option<&Sample>,
    ) -> Result<bool> {
        let old = self.variants.get(erasing.txn, id)?.record.clone();
        let trace = old.title.load_trace(erasing.txn, &self.name)?;
        erasing.note_removed(&[])?;
        erasing.add_program(&self.name);
        if let Some((survivor, new)) =
            survivor.and_then(|survivor| Some((survivor, survivor.trace.as_ref()?.without_data())))
        {
            let has_changed = new != trace;
            return self.give_trace(erasing.txn, id, new, Source::of(survivor)).map(|()| has_changed);
        }
        self.withdraw(erasing.txn, id, &old.index_nodes)?;
        symbols::follow(erasing.txn, &self.name, id, None)?;
        let record = &mut self.variants.edit(erasing.txn, id)?.record;
        (record.title, record.index_nodes, record.source) = (old.title.erased(), Vec::new(), None);
        self.traces.insert(old.title.trace, Some(Trace::default()));
        self.pending.rearranged.insert(old.bucket);
        Ok(true)
    }

    /// Titles are copied into the buckets that were merged away, and quoted in histories and in variants' reasons.
    fn erase_copies_of_titles(&mut self, txn: &mut Txn, record: &BucketRecord) -> Result<()> {
        for &merged in &record.merged_ids {
            let title = &mut self.buckets.edit(txn, merged)?.record.title;
            *title = title.erased();
        }
        for &id in &record.variants {
            if self.variants.get(txn, id)?.record.likeness.is_some() {
                self.variants.edit(txn, id)?.record.reason = "Joined as a near duplicate.".into();
            }
        }
        for &id in record.merged_ids.iter().chain([&record.id]) {
            for (key, change) in txn.scan::<BucketChange>(&records::changes(&self.name, id))? {
                if change.summary.contains("\" is now \"") {
                    txn.put(key, &BucketChange { summary: "Its title changed.".into(), ..change });
                }
            }
        }
        Ok(())
    }

    fn erase_profiles(
        &mut self,
        erasing: &mut Erasing<'_>,
        buckets: &[u64],
        selector: &Selector<'_>,
        erased: &Erased,
    ) -> Result<()> {
        if selector.user.is_none() && erased.samples.is_empty() && erased.variants.is_empty() {
            return Ok(());
        }
        let (archive, mut verdicts) = (self.service.profiles.clone(), HashMap::<Place, bool>::new());
        let mut find = |places: &mut dyn Iterator<Item = Place>| -> Result<Vec<Place>> {
            let mut found = Vec::new();
            for place in places {
                let is_erased = match verdicts.entry(place) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(slot) => {
                        let packed = archive.read_unsynced(place)?;
                        *slot.insert(packed.is_some_and(|it| is_erased_profile(&it, selector, erased)))
                    }
                };
                found.extend(is_erased.then_some(place));
            }
            Ok(found)
        };
        let gone = find(&mut self.program.baseline.places())?;
        self.program.baseline.retain(|place| !gone.contains(&place));
        for &id in buckets {
            let bucket = Bucket::require(erasing.txn, &self.name, id)?;
            let gone = find(&mut bucket.counts.panel.places())?;
            if !gone.is_empty() {
                self.buckets.edit(erasing.txn, id)?.counts.panel.retain(|place| !gone.contains(&place));
            }
            for id in bucket.record.variants {
                let Some(counts) = Variant::require(erasing.txn, &self.name, id)?.counts else { continue };
                let gone = find(&mut counts.panel.places())?;
                if !gone.is_empty() {
                    let counts = self.variants.edit(erasing.txn, id)?.counts.get_or_insert_default();
                    counts.panel.retain(|place| !gone.contains(&place));
                }
            }
        }
        for _ in verdicts.into_values().filter(|is_erased| *is_erased) {
            erasing.note_removed(&[])?;
            erasing.add_program(&self.name);
        }
        Ok(())
    }
}

fn is_erased_profile(packed: &[u8], selector: &Selector<'_>, erased: &Erased) -> bool {
    let Ok((variant, profile)) = postcard::from_bytes::<(u64, Profile<'_>)>(packed) else { return false };
    // A profile does not name its report, so it is known by its user and its attributes.
    let is_of = |sample: &Sample| {
        let attributes = sample.report.iter().flat_map(|report| &report.attributes);
        let attributes = attributes.filter(|(_, value)| (1..=MAX_FEATURE_BYTES).contains(&value.len()));
        profile.user.unwrap_or(0) == Source::of(sample).user
            && own_features(attributes.map(|(key, value)| (key.as_str(), value.as_str())))
                == own_features(profile.features.iter().copied())
    };
    erased.variants.contains(&variant)
        || (selector.user.is_some() && profile.user == selector.user)
        || erased.samples.iter().any(is_of)
}

/// Without the version and the modules, which Inquest adds.
fn own_features<'a>(features: impl Iterator<Item = (&'a str, &'a str)>) -> BTreeMap<&'a str, &'a str> {
    features.filter(|(key, _)| ![Profile::VERSION, Profile::MODULE].contains(key)).collect()
}
