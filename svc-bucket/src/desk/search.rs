//! Notes what buckets can be found by, and forgets it when its sender is erased.

use std::collections::{BTreeMap, HashSet};
use std::mem::take;

use inquest_bucket_engine::stats::{Occurrence, Term};
use inquest_platform::{Erasing, Key, Result, Txn};
use inquest_proto::v1::{Report, Sample};

use super::Desk;
use crate::records::{Bucket, Source, Stored, Variant};
use crate::search::{self, TERM_ENTRIES, TermEntry};

impl Desk {
    /// Lets a search for a term find the variant's bucket, by a row of its own.
    pub(super) fn sight(&mut self, term: Term, variant: u64, occurrence: Occurrence) {
        let known = self.pending.search.entry((term, variant, occurrence.environment));
        known.and_modify(|known| known.merge(occurrence)).or_insert(occurrence);
    }

    /// Lets a search for any of these attributes find the variant's bucket.
    pub(super) fn index_attributes(
        &mut self,
        txn: &Txn,
        id: u64,
        attributes: &BTreeMap<String, String>,
        occurrence: Occurrence,
    ) -> Result<()> {
        let variant = self.variants.get(txn, id)?;
        let bucket = &mut self.buckets.edit(txn, variant.record.bucket)?.counts;
        let mut own = match variant.counts {
            Some(_) => self.variants.edit(txn, id)?.counts.as_mut(),
            None => None,
        };
        let is_left_out = |term: &Term| {
            let is_kept =
                own.as_mut().is_none_or(|counts| counts.tally.details.values.insert(*term, occurrence));
            !(bucket.tally.details.values.insert(*term, occurrence) && is_kept)
        };
        let left_out: Vec<Term> = terms(attributes).filter(is_left_out).collect();
        left_out.into_iter().for_each(|term| self.sight(term, id, occurrence));
        Ok(())
    }

    /// For a sample of format 1, which has no index.
    pub(crate) fn index_sample(&mut self, txn: &Txn, variant: u64, sample: &Sample) -> Result<()> {
        let (Some(report), source) = (&sample.report, Source::of(sample)) else { return Ok(()) };
        let time = report.event_time.or(sample.receive_time).map_or(0, |time| time.seconds.max(0) as u64);
        let occurrence = Occurrence::new(Report::environment_in(&report.attributes), time, source.sender());
        own_terms(&source).for_each(|term| self.sight(term, variant, occurrence));
        self.index_attributes(txn, variant, &report.attributes, occurrence)
    }

    pub(super) fn write_sightings(&mut self, txn: &mut Txn) -> Result<()> {
        for ((term, variant, _), occurrence) in take(&mut self.pending.search) {
            let Some(bucket) = self.variants.find(txn, variant)?.map(|it| it.record.bucket) else { continue };
            let sighting = TermEntry::new(term, variant, bucket, occurrence, self.now);
            txn.put(sighting.key(&self.name), &sighting);
        }
        Ok(())
    }

    /// Forgets what only this user, or only these samples' senders, have sent.
    pub(super) fn erase_terms(
        &mut self,
        erasing: &mut Erasing<'_>,
        buckets: &[u64],
        user: Option<u64>,
        samples: &[Sample],
    ) -> Result<()> {
        let mut of_samples = HashSet::new();
        for sample in samples {
            let (source, report) = (Source::of(sample), sample.report.clone().unwrap_or_default());
            let sent = terms(&report.attributes).chain([search::of_report(&source.report_id)]);
            of_samples.extend(sent.map(|term| (term, source.sender())));
        }
        let of_user = user.map(|user| Occurrence::sender(Some(user), ""));
        if of_user.is_none() && of_samples.is_empty() {
            return Ok(());
        }
        let is_erased = |term, sender| Some(sender) == of_user || of_samples.contains(&(term, sender));
        for entry in self.service.store.scan::<TermEntry>(&Key::new(&self.name, TERM_ENTRIES)) {
            let (key, sighting) = entry?;
            if is_erased(Term(sighting.term), sighting.sender) {
                erasing.remove(key, &sighting)?;
            }
        }
        for &id in buckets {
            let mut bucket = Bucket::require(erasing.txn, &self.name, id)?;
            if bucket.counts.tally.details.values.remove(is_erased) {
                self.buckets.edit(erasing.txn, id)?.counts.tally.details.values.remove(is_erased);
                erasing.note_removed(&[])?;
            }
            for id in bucket.record.variants {
                let stored = Variant::require(erasing.txn, &self.name, id)?.counts;
                if stored.is_some_and(|mut counts| counts.tally.details.values.remove(is_erased)) {
                    let counts = self.variants.edit(erasing.txn, id)?.counts.get_or_insert_default();
                    counts.tally.details.values.remove(is_erased);
                }
            }
        }
        Ok(())
    }
}

fn terms(attributes: &BTreeMap<String, String>) -> impl Iterator<Item = Term> {
    attributes.iter().map(|(key, value)| Term::of(key, value))
}

/// The terms of a report's id and of its user.
fn own_terms(source: &Source) -> impl Iterator<Item = Term> {
    let user = (source.user != 0).then(|| search::of_user(source.user));
    user.into_iter().chain([search::of_report(&source.report_id)])
}
