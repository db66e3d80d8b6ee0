//! Deletes idle buckets, and trims what has expired within the others.

use inquest_bucket_engine::{BucketId, stats::day_of};
use inquest_platform::{Result, Txn};
use inquest_proto::v1::{BucketChange, BucketChanged, event::Data};

use super::crash_keys::{self, Advice};
use super::history::{self, Change, History};
use super::{UnitOfWork, aliases, index, sample_limits, shared_findings};
use crate::config::days;
use crate::records::{Bucket, Counts};
use crate::schedule::end_of_life;
use crate::{Config, Service, present, symbols};

/// Deletes a bucket that has been idle for too long. Any other bucket is marked as edited, so that the commit trims it.
pub(crate) fn expire_if_idle(
    work: &mut UnitOfWork,
    txn: &mut Txn,
    advice: &mut Advice,
    config: &Config,
    id: BucketId,
) -> Result<()> {
    let record = &work.buckets.edit(txn, id)?.record;
    if end_of_life(record, &config.retention) <= work.now {
        let summary =
            format!("It was removed after {} days without a hit.", (work.now - record.active_time) / days(1));
        expire(work, txn, advice, config, id, summary)?;
    }
    Ok(())
}

/// Deletes a bucket, and publishes `bucket.expired`.
pub(crate) fn expire(
    work: &mut UnitOfWork,
    txn: &mut Txn,
    advice: &mut Advice,
    config: &Config,
    id: BucketId,
    summary: String,
) -> Result<()> {
    let bucket = present::bucket(txn, &work.name, work.buckets.get(txn, id)?, config)?;
    let change = BucketChange {
        event: "bucket.expired".into(),
        time: present::time(work.now),
        summary,
        ..Default::default()
    };
    txn.emit(Data::BucketExpired(BucketChanged { bucket: Some(bucket), change: Some(change) }))?;
    delete(work, txn, advice, id)
}

/// Deletes a bucket with its variants and its history, without publishing an event.
pub(super) fn delete(work: &mut UnitOfWork, txn: &mut Txn, advice: &mut Advice, id: BucketId) -> Result<()> {
    let bucket = work.buckets.remove(txn, id)?;
    history::delete(txn, &work.name, &bucket);
    for merged in bucket.merged_ids {
        let merged = work.buckets.remove(txn, merged)?;
        history::delete(txn, &work.name, &merged);
    }
    for id in bucket.variants {
        let variant = work.variants.remove(txn, id)?;
        index::remove(work, txn, id, &variant.index_nodes)?;
        aliases::remove(work, txn, &variant.aliases)?;
        shared_findings::remove(work, txn, id, variant.record.finding.as_ref())?;
        symbols::follow(txn, &work.name, id, None)?;
        work.traces.insert(variant.record.title.trace_id(), None);
    }
    bucket.record.crash_keys.into_iter().try_for_each(|key| crash_keys::unlink(work, txn, advice, key))
}

/// Applies the retention limits to every row that is about to be written.
pub(super) fn trim_edited(
    service: &Service,
    work: &mut UnitOfWork,
    txn: &Txn,
    history: &mut History,
    advice: &mut Advice,
) -> Result<()> {
    let (retention, now) = (service.config.retention, work.now);
    let (first_sample, first_profile) = (service.samples.start(), service.profiles.start());
    let trim = |counts: &mut Counts| {
        counts.tally.trim(retention.series_days, now);
        counts.panel.drop_before(first_profile);
    };
    work.program.tally.trim(retention.series_days, now);
    work.program.baseline.drop_before(first_profile);
    for id in work.variants.edited() {
        work.variants.edit(txn, id)?.counts.iter_mut().for_each(trim);
    }
    for id in work.buckets.edited() {
        let Bucket { record, counts, merged_into, .. } = work.buckets.edit(txn, id)?;
        trim(counts);
        sample_limits::trim(record, first_sample);
        record.inputs.retain(|input| input.time + days(retention.sample_days) > now);
        let is_old = |last_day: u32| last_day + retention.crash_key_days < day_of(now);
        let old_keys: Vec<_> = record.crash_keys.extract_if(.., |key| is_old(key.last_day)).collect();
        let is_live = merged_into.is_none();
        let expired =
            record.data_request.take_if(|it| it.expire_time.is_some_and(|end| end.seconds as u64 <= now));
        old_keys.into_iter().try_for_each(|key| crash_keys::unlink(work, txn, advice, key))?;
        if expired.is_some() && is_live {
            advice.refresh_bucket(work, txn, id)?;
            history.announce(id, Change::new(Data::BucketUpdated, "The request for data has expired."));
        }
    }
    Ok(())
}
