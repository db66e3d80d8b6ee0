//! Learns which bucket each label means, and tells ingest what to answer to it.
//!
//! A label is counted without its report only while all of its reports have gone to one bucket, and it
//! names the place that is to blame. Any other label is asked for its report, so that counts stay exact.

use inquest_bucket_engine::stats::day_of;
use inquest_platform::{Result, Txn};
use inquest_proto::internal::v1::{AdviceBatch, LabelAdvice};
use inquest_proto::v1::{Label, answer::Action, event::Data};

use super::{Change, Desk};
use crate::records::{CrashKey, CrashKeyRef, Read, digest};

const MAX_BUCKET_LABELS: usize = 256;
const MAX_LABEL_VARIANTS: usize = 32;
/// A report that was not asked for may mean that ingest has forgotten its label. It is told again this often.
const REPEAT_SECONDS: u64 = 600;
/// Keeps a message within the bus's limit, even with the longest solutions and requests.
const ADVICE_PER_MESSAGE: usize = 64;

fn id_of(label: &Label) -> u64 {
    let Label { program: _, version, module, offset, build_id, kind, stack_digest } = label;
    digest(&[version, module, &offset.to_string(), build_id, &kind.to_string(), stack_digest])
}

impl Desk {
    /// Notes that a report with this label was of this variant.
    pub(super) fn learn_label(
        &mut self,
        txn: &Txn,
        label: &Label,
        variant: u64,
        build: u32,
        is_vague: bool,
    ) -> Result<()> {
        let (id, today) = (id_of(label), day_of(self.now));
        let bucket = self.variants.get(txn, variant)?.record.bucket;
        let known = &mut self.buckets.edit(txn, bucket)?.record.labels;
        if let Some(known) = known.iter_mut().find(|it| it.label == id && it.variant == variant) {
            known.last_day = today;
            if !known.wanted_report && known.advice_time + REPEAT_SECONDS <= self.now {
                self.pending.labels.insert(id);
            }
            return Ok(());
        }
        let oldest =
            (0..known.len()).filter(|at| known[*at].last_day < today).min_by_key(|at| known[*at].last_day);
        let displaced = oldest.filter(|_| known.len() >= MAX_BUCKET_LABELS).map(|at| known.swap_remove(at));
        let has_room = displaced.is_some() || known.len() < MAX_BUCKET_LABELS;
        let is_kin = known.iter().any(|it| it.label == id);
        if let Some(displaced) = displaced {
            self.unlink_label(txn, displaced)?;
        }
        let variants = self.labels.find(txn, id)?.map(|record| record.variants.len());
        if has_room && variants.unwrap_or(0) < MAX_LABEL_VARIANTS {
            if variants.is_none() {
                self.labels.insert(id, CrashKey { label: label.clone(), ..CrashKey::default() });
            }
            let record = self.labels.edit(txn, id)?;
            record.variants.push(variant);
            record.is_vague |= is_vague;
            let reference =
                CrashKeyRef { label: id, variant, build, last_day: today, ..CrashKeyRef::default() };
            self.buckets.edit(txn, bucket)?.record.labels.push(reference);
        } else if is_kin || self.labels.find(txn, id)?.is_none_or(|record| record.is_crowded) {
            return Ok(());
        } else {
            self.labels.edit(txn, id)?.is_crowded = true;
        }
        self.pending.labels.insert(id);
        Ok(())
    }

    /// The variant that hits of a label count for, with those hits noted as told by a label.
    pub(super) fn attribute(&mut self, txn: &Txn, label: &Label, hits: u64) -> Result<Option<u64>> {
        let id = id_of(label);
        let Some(variant) = self.labels.find(txn, id)?.and_then(|record| record.variants.first().copied())
        else {
            // Ingest has missed that it was forgotten, or will hear of that in a moment.
            self.labels
                .insert(id, CrashKey { label: label.clone(), is_advised: true, ..CrashKey::default() });
            self.pending.labels.insert(id);
            return Ok(None);
        };
        let uncertain = if self.is_shared(txn, id)? { hits } else { 0 };
        if uncertain > 0 {
            self.pending.labels.insert(id);
        }
        let (bucket, ()) = self.tally(txn, variant, |tally| {
            tally.by_crash_key += hits;
            tally.uncertain += uncertain;
        })?;
        let known = &mut self.buckets.edit(txn, bucket)?.record.labels;
        if let Some(known) = known.iter_mut().find(|it| it.label == id && it.variant == variant) {
            known.last_day = day_of(self.now);
            known.counted += hits - uncertain;
        }
        Ok(Some(variant))
    }

    /// For a reference that its bucket has dropped.
    pub(super) fn unlink_label(&mut self, store: &impl Read, reference: CrashKeyRef) -> Result<()> {
        self.labels.edit(store, reference.label)?.variants.retain(|variant| *variant != reference.variant);
        self.pending.labels.insert(reference.label);
        Ok(())
    }

    /// For a bucket whose request, solution or variants have changed.
    pub(crate) fn advise_again(&mut self, store: &impl Read, bucket: u64) -> Result<()> {
        self.pending.labels.extend(self.buckets.get(store, bucket)?.record.labels.iter().map(|it| it.label));
        Ok(())
    }

    pub(super) fn publish_advice(&mut self, txn: &mut Txn) -> Result<()> {
        let start = self.service.samples.start();
        for id in self.buckets.edited() {
            let record = &self.buckets.get(txn, id)?.record;
            let has_turned =
                |it: &&CrashKeyRef| it.wanted_report != record.wants_sample(it.build, start, self.now);
            self.pending.labels.extend(record.labels.iter().filter(has_turned).map(|it| it.label));
        }
        let mut advice = Vec::new();
        for id in std::mem::take(&mut self.pending.labels) {
            let answer = self.decide(txn, id)?;
            // That is what ingest answers to a label that it does not know.
            let is_plain = answer.action() == Action::SendReport && answer.solution.is_none();
            let record = self.labels.get(txn, id)?;
            let (was_advised, is_unused) = (record.is_advised, record.variants.is_empty());
            if is_unused {
                self.labels.remove(txn, id)?;
            } else if was_advised == is_plain {
                self.labels.edit(txn, id)?.is_advised = !is_plain;
            }
            if !is_plain {
                advice.push(answer);
            } else if was_advised {
                advice.push(LabelAdvice { label: answer.label, ..LabelAdvice::default() });
            }
        }
        advice.chunks(ADVICE_PER_MESSAGE).try_for_each(|labels| {
            txn.advise(
                &self.name,
                &AdviceBatch { project: self.name.project().id().into(), labels: labels.into() },
            )
        })
    }

    fn decide(&mut self, txn: &Txn, id: u64) -> Result<LabelAdvice> {
        let is_shared = self.is_shared(txn, id)?;
        let CrashKey { label, variants, is_vague, .. } = self.labels.get(txn, id)?.clone();
        let mut advice = LabelAdvice { label: Some(label), ..LabelAdvice::default() };
        let mut wants_report = is_shared || is_vague || variants.is_empty();
        for variant in variants {
            let bucket = self.variants.get(txn, variant)?.record.bucket;
            let record = &mut self.buckets.edit(txn, bucket)?.record;
            advice.solution = record.solution.clone().filter(|_| !is_shared);
            advice.wanted_data = advice.wanted_data.or_else(|| record.data_request.clone()?.wanted_data);
            let Some(at) = record.labels.iter().position(|it| it.label == id && it.variant == variant) else {
                continue;
            };
            let wanted = record.wants_sample(record.labels[at].build, self.service.samples.start(), self.now);
            wants_report |= wanted;
            let reference = &mut record.labels[at];
            (reference.wanted_report, reference.advice_time) = (wanted, self.now);
            if is_shared && reference.counted > 0 {
                let counted = std::mem::take(&mut reference.counted);
                self.tally(txn, variant, |tally| tally.uncertain += counted)?;
                let summary = format!(
                    "One of its labels covers another bucket too, where some of the {counted} hits that were \
                     counted by that label may belong. Its reports are asked for from now on."
                );
                self.announce(bucket, Change::new(Data::BucketUpdated, summary));
            }
        }
        advice.set_action(match (&advice.wanted_data, wants_report) {
            (Some(_), _) => Action::SendMore,
            (None, true) => Action::SendReport,
            (None, false) => Action::Counted,
        });
        Ok(advice)
    }

    /// Whether a label's reports are in more than one bucket.
    fn is_shared(&mut self, txn: &Txn, id: u64) -> Result<bool> {
        let record = self.labels.get(txn, id)?;
        let [first, others @ ..] = &record.variants[..] else { return Ok(record.is_crowded) };
        let bucket = self.variants.get(txn, *first)?.record.bucket;
        let kin = &self.buckets.get(txn, bucket)?.record.variants;
        Ok(record.is_crowded || others.iter().any(|variant| !kin.contains(variant)))
    }
}
