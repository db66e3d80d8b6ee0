//! Learns which bucket each crash key stands for, and advises ingest how to answer clients that send it.
//!
//! A crash key is counted without its report only while all of its reports have gone to one bucket and it names the
//! location that is to blame. For any other key the client is asked for the report, so that counts stay exact.

use std::collections::BTreeSet;

use inquest_bucket_engine::{BucketId, VariantId, stats::day_of};
use inquest_platform::{ArchivePosition, Result, Txn};
use inquest_proto::internal::v1::{AdviceBatch, LabelAdvice};
use inquest_proto::v1::{Label, answer::Action, event::Data};

use super::history::{Change, History};
use super::sample_limits::wants_sample;
use super::{UnitOfWork, tallies};
use crate::records::{CrashKey, CrashKeyId, CrashKeyRef, Read, digest};

const MAX_KEYS_PER_BUCKET: usize = 256;
const MAX_VARIANTS_PER_KEY: usize = 32;
/// A report that was not asked for may mean that ingest has lost its advice. The advice is repeated this often.
const REPEAT_SECONDS: u64 = 600;
/// Keeps a message within the bus's size limit, even with the longest solutions and data requests.
const ADVICE_PER_MESSAGE: usize = 64;

/// The crash keys whose advice may have changed in a unit of work.
#[derive(Default)]
pub(crate) struct Advice {
    stale: BTreeSet<CrashKeyId>,
}

impl Advice {
    /// Marks all keys of a bucket as stale, after its data request, its solution or its variants have changed.
    pub(crate) fn refresh_bucket(
        &mut self,
        work: &mut UnitOfWork,
        store: &impl Read,
        bucket: BucketId,
    ) -> Result<()> {
        self.stale.extend(work.buckets.get(store, bucket)?.record.crash_keys.iter().map(CrashKeyRef::key));
        Ok(())
    }

    /// Sends ingest new advice on the stale keys. Samples before `first_sample` have expired.
    pub(super) fn publish(
        mut self,
        work: &mut UnitOfWork,
        txn: &mut Txn,
        history: &mut History,
        first_sample: ArchivePosition,
    ) -> Result<()> {
        for id in work.buckets.edited() {
            let record = &work.buckets.get(txn, id)?.record;
            let has_changed = |it: &&CrashKeyRef| {
                it.wanted_report != wants_sample(record, it.build, first_sample, work.now)
            };
            self.stale.extend(record.crash_keys.iter().filter(has_changed).map(CrashKeyRef::key));
        }
        let mut changed = Vec::new();
        for id in self.stale {
            let advice = advise(work, txn, history, id, first_sample)?;
            // Ingest gives this answer for a key that it does not know, so it need not store the advice.
            let is_default = advice.action() == Action::SendReport && advice.solution.is_none();
            let key = work.crash_keys.get(txn, id)?;
            let (was_advised, is_unused) = (key.is_advised, key.variants.is_empty());
            if is_unused {
                work.crash_keys.remove(txn, id)?;
            } else if was_advised == is_default {
                work.crash_keys.edit(txn, id)?.is_advised = !is_default;
            }
            if !is_default {
                changed.push(advice);
            } else if was_advised {
                changed.push(LabelAdvice { label: advice.label, ..LabelAdvice::default() });
            }
        }
        changed.chunks(ADVICE_PER_MESSAGE).try_for_each(|chunk| {
            txn.advise(
                &work.name,
                &AdviceBatch { project: work.name.project().id().into(), labels: chunk.into() },
            )
        })
    }
}

/// Records that a report with this crash key belonged to this variant.
pub(super) fn link(
    work: &mut UnitOfWork,
    txn: &Txn,
    advice: &mut Advice,
    key: &Label,
    variant: VariantId,
    build: u32,
    is_vague: bool,
) -> Result<()> {
    let (id, today) = (id_of(key), day_of(work.now));
    let bucket = work.variants.get(txn, variant)?.bucket;
    let known = &mut work.buckets.edit(txn, bucket)?.record.crash_keys;
    if let Some(known) = known.iter_mut().find(|it| it.links(id, variant)) {
        known.last_day = today;
        if !known.wanted_report && known.advice_time + REPEAT_SECONDS <= work.now {
            advice.stale.insert(id);
        }
        return Ok(());
    }
    let oldest =
        (0..known.len()).filter(|at| known[*at].last_day < today).min_by_key(|at| known[*at].last_day);
    let evicted = oldest.filter(|_| known.len() >= MAX_KEYS_PER_BUCKET).map(|at| known.swap_remove(at));
    let has_room = evicted.is_some() || known.len() < MAX_KEYS_PER_BUCKET;
    let is_in_bucket = known.iter().any(|it| it.key() == id);
    if let Some(evicted) = evicted {
        unlink(work, txn, advice, evicted)?;
    }
    let variant_count = work.crash_keys.find(txn, id)?.map(|stored| stored.variants.len());
    if has_room && variant_count.unwrap_or(0) < MAX_VARIANTS_PER_KEY {
        if variant_count.is_none() {
            work.crash_keys.insert(id, CrashKey { key: key.clone(), ..CrashKey::default() });
        }
        let stored = work.crash_keys.edit(txn, id)?;
        stored.variants.push(variant);
        stored.is_vague |= is_vague;
        work.buckets.edit(txn, bucket)?.record.crash_keys.push(CrashKeyRef::new(id, variant, build, today));
    } else if is_in_bucket || work.crash_keys.find(txn, id)?.is_none_or(|stored| stored.is_crowded) {
        return Ok(());
    } else {
        work.crash_keys.edit(txn, id)?.is_crowded = true;
    }
    advice.stale.insert(id);
    Ok(())
}

/// Updates a crash key after a bucket has dropped its reference to it.
pub(super) fn unlink(
    work: &mut UnitOfWork,
    store: &impl Read,
    advice: &mut Advice,
    reference: CrashKeyRef,
) -> Result<()> {
    work.crash_keys.edit(store, reference.key())?.variants.retain(|variant| *variant != reference.variant());
    advice.stale.insert(reference.key());
    Ok(())
}

/// Returns the variant that a crash key's hits count for, and records that this many hits came without a report.
pub(super) fn attribute(
    work: &mut UnitOfWork,
    txn: &Txn,
    advice: &mut Advice,
    key: &Label,
    hits: u64,
) -> Result<Option<VariantId>> {
    let id = id_of(key);
    let Some(variant) = work.crash_keys.find(txn, id)?.and_then(|stored| stored.variants.first().copied())
    else {
        // Ingest has missed the advice to forget this key, or has not received it yet.
        work.crash_keys.insert(id, CrashKey { key: key.clone(), is_advised: true, ..CrashKey::default() });
        advice.stale.insert(id);
        return Ok(None);
    };
    let uncertain = if is_shared(work, txn, id)? { hits } else { 0 };
    if uncertain > 0 {
        advice.stale.insert(id);
    }
    let (bucket, ()) = tallies::update(work, txn, variant, |tally| {
        tally.by_crash_key += hits;
        tally.uncertain += uncertain;
    })?;
    let known = &mut work.buckets.edit(txn, bucket)?.record.crash_keys;
    if let Some(known) = known.iter_mut().find(|it| it.links(id, variant)) {
        known.last_day = day_of(work.now);
        known.counted += hits - uncertain;
    }
    Ok(Some(variant))
}

/// Decides how ingest should answer a crash key.
fn advise(
    work: &mut UnitOfWork,
    txn: &Txn,
    history: &mut History,
    id: CrashKeyId,
    first_sample: ArchivePosition,
) -> Result<LabelAdvice> {
    let is_shared = is_shared(work, txn, id)?;
    let CrashKey { key, variants, is_vague, .. } = work.crash_keys.get(txn, id)?.clone();
    let mut advice = LabelAdvice { label: Some(key), ..LabelAdvice::default() };
    let mut wants_report = is_shared || is_vague || variants.is_empty();
    for variant in variants {
        let bucket = work.variants.get(txn, variant)?.bucket;
        let record = &mut work.buckets.edit(txn, bucket)?.record;
        advice.solution = record.solution.clone().filter(|_| !is_shared);
        advice.wanted_data = advice.wanted_data.or_else(|| record.data_request.clone()?.wanted_data);
        let Some(at) = record.crash_keys.iter().position(|it| it.links(id, variant)) else { continue };
        let wanted = wants_sample(record, record.crash_keys[at].build, first_sample, work.now);
        wants_report |= wanted;
        let reference = &mut record.crash_keys[at];
        (reference.wanted_report, reference.advice_time) = (wanted, work.now);
        if is_shared && reference.counted > 0 {
            let counted = std::mem::take(&mut reference.counted);
            tallies::update(work, txn, variant, |tally| tally.uncertain += counted)?;
            let summary = format!(
                "One of its crash keys also matches another bucket, so some of the {counted} hits that were counted \
                 by that key may belong there. From now on, clients are asked for the full report."
            );
            history.announce(bucket, Change::new(Data::BucketUpdated, summary));
        }
    }
    advice.set_action(match (&advice.wanted_data, wants_report) {
        (Some(_), _) => Action::SendMore,
        (None, true) => Action::SendReport,
        (None, false) => Action::Counted,
    });
    Ok(advice)
}

/// Whether a crash key's reports are in more than one bucket.
fn is_shared(work: &mut UnitOfWork, txn: &Txn, id: CrashKeyId) -> Result<bool> {
    let key = work.crash_keys.get(txn, id)?;
    let [first, others @ ..] = &key.variants[..] else { return Ok(key.is_crowded) };
    let bucket = work.variants.get(txn, *first)?.bucket;
    let in_bucket = &work.buckets.get(txn, bucket)?.variants;
    Ok(key.is_crowded || others.iter().any(|variant| !in_bucket.contains(variant)))
}

fn id_of(key: &Label) -> CrashKeyId {
    let Label { program: _, version, module, offset, build_id, kind, stack_digest } = key;
    CrashKeyId(digest(&[version, module, &offset.to_string(), build_id, &kind.to_string(), stack_digest]))
}
