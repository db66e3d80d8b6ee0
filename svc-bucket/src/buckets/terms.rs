//! Indexes the terms that buckets can be searched by, and removes them when their sender is erased.

use std::collections::{BTreeMap, HashMap, HashSet};

use inquest_bucket_engine::stats::{Occurrence, Term};
use inquest_bucket_engine::{BucketId, VariantId};
use inquest_platform::{ErasureTxn, Key, Result, Store, Txn};
use inquest_proto::v1::{Report, Sample};

use super::UnitOfWork;
use crate::records::{
    Bucket, ReportIdentity, Stored, TERM_ENTRIES, TermEntry, Variant, report_term, user_term,
};

/// Collects the [`TermEntry`]s of one transaction, so that each is written once.
#[derive(Default)]
pub(crate) struct TermWriter {
    /// Keyed by term, variant and the hash of the environment.
    entries: HashMap<(Term, VariantId, u32), Occurrence>,
}

impl TermWriter {
    /// Makes a variant's bucket searchable by a term, through a row of its own.
    pub(super) fn add(&mut self, term: Term, variant: VariantId, occurrence: Occurrence) {
        let known = self.entries.entry((term, variant, occurrence.environment));
        known.and_modify(|known| known.merge(occurrence)).or_insert(occurrence);
    }

    /// Makes a variant's bucket searchable by these attributes. Only the values that do not fit into the tallies get
    /// rows of their own.
    pub(super) fn add_attributes(
        &mut self,
        work: &mut UnitOfWork,
        txn: &Txn,
        id: VariantId,
        attributes: &BTreeMap<String, String>,
        occurrence: Occurrence,
    ) -> Result<()> {
        let variant = work.variants.get(txn, id)?;
        let bucket = &mut work.buckets.edit(txn, variant.bucket)?.counts;
        let mut own = match variant.counts {
            Some(_) => work.variants.edit(txn, id)?.counts.as_mut(),
            None => None,
        };
        for term in attribute_terms(attributes) {
            let fits_variant =
                own.as_mut().is_none_or(|counts| counts.tally.details.values.insert(term, occurrence));
            let fits_bucket = bucket.tally.details.values.insert(term, occurrence);
            if !(fits_variant && fits_bucket) {
                self.add(term, id, occurrence);
            }
        }
        Ok(())
    }

    /// Indexes a sample that was stored in format 1, which has no term index.
    pub(crate) fn add_sample(
        &mut self,
        work: &mut UnitOfWork,
        txn: &Txn,
        variant: VariantId,
        sample: &Sample,
    ) -> Result<()> {
        let (Some(report), source) = (&sample.report, ReportIdentity::of(sample)) else { return Ok(()) };
        let time = report.event_time.or(sample.receive_time).map_or(0, |time| time.seconds.max(0) as u64);
        let occurrence = Occurrence::new(Report::environment_in(&report.attributes), time, source.sender());
        if source.user != 0 {
            self.add(user_term(source.user), variant, occurrence);
        }
        self.add(report_term(&source.report_id), variant, occurrence);
        self.add_attributes(work, txn, variant, &report.attributes, occurrence)
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn save(self, work: &mut UnitOfWork, txn: &mut Txn) -> Result<()> {
        for ((term, variant, _), occurrence) in self.entries {
            let Some(bucket) = work.variants.find(txn, variant)?.map(|it| it.bucket) else { continue };
            let entry = TermEntry::new(term, variant, bucket, occurrence, work.now);
            txn.put(entry.key(&work.name), &entry);
        }
        Ok(())
    }
}

/// Erases the terms that only this user, or only the senders of these samples, have sent.
pub(super) fn erase(
    work: &mut UnitOfWork,
    erasing: &mut ErasureTxn<'_>,
    store: &Store,
    buckets: &[BucketId],
    user: Option<u64>,
    samples: &[Sample],
) -> Result<()> {
    let mut of_samples = HashSet::new();
    for sample in samples {
        let (source, report) = (ReportIdentity::of(sample), sample.report.clone().unwrap_or_default());
        let sent = attribute_terms(&report.attributes).chain([report_term(&source.report_id)]);
        of_samples.extend(sent.map(|term| (term, source.sender())));
    }
    let of_user = user.map(|user| Occurrence::sender(Some(user), ""));
    if of_user.is_none() && of_samples.is_empty() {
        return Ok(());
    }
    let is_erased = |term, sender| Some(sender) == of_user || of_samples.contains(&(term, sender));
    for row in store.scan::<TermEntry>(&Key::new(&work.name, TERM_ENTRIES)) {
        let (key, entry) = row?;
        if is_erased(entry.term(), entry.occurrence().sender) {
            erasing.remove(key, &entry)?;
        }
    }
    for &id in buckets {
        let mut bucket = Bucket::require(erasing.txn, &work.name, id)?;
        if bucket.counts.tally.details.values.remove(is_erased) {
            work.buckets.edit(erasing.txn, id)?.counts.tally.details.values.remove(is_erased);
            erasing.note_removed(&[])?;
        }
        for id in bucket.variants {
            let stored = Variant::require(erasing.txn, &work.name, id)?.counts;
            if stored.is_some_and(|mut counts| counts.tally.details.values.remove(is_erased)) {
                let counts = work.variants.edit(erasing.txn, id)?.counts.get_or_insert_default();
                counts.tally.details.values.remove(is_erased);
            }
        }
    }
    Ok(())
}

fn attribute_terms(attributes: &BTreeMap<String, String>) -> impl Iterator<Item = Term> {
    attributes.iter().map(|(key, value)| Term::of(key, value))
}
