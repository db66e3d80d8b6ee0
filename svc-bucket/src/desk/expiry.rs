//! Drops what has grown too old.

use inquest_bucket_engine::stats::day_of;
use inquest_platform::{Result, Txn};
use inquest_proto::v1::{BucketChange, BucketChanged, event::Data};

use super::{Change, Desk};
use crate::config::days;
use crate::records::{Bucket, BucketRecord, Counts};
use crate::{Retention, present};

/// A bucket that a person has decided on lasts this many times as long, to be there for its regression.
const DECIDED_LIFETIMES: u32 = 4;

/// When something of an untouched bucket, or the bucket itself, is next due to go.
pub(crate) fn next_expiry(record: &BucketRecord, retention: &Retention) -> u64 {
    let request = record.data_request.as_ref().and_then(|it| it.expire_time).map(|it| it.seconds as u64);
    let labels = record.labels.iter().map(|it| days(it.last_day + retention.label_days + 1));
    labels.chain(request).fold(end_of_life(record, retention), u64::min)
}

fn end_of_life(record: &BucketRecord, retention: &Retention) -> u64 {
    record.active_time
        + days(retention.bucket_days) * u64::from(if record.is_triaged() { DECIDED_LIFETIMES } else { 1 })
}

impl Desk {
    /// Removes a bucket that has been idle for too long. Any other is tidied when the desk is closed.
    pub(crate) fn age(&mut self, txn: &mut Txn, id: u64) -> Result<()> {
        let record = &self.buckets.edit(txn, id)?.record;
        if end_of_life(record, &self.service.config.retention) <= self.now {
            let summary = format!(
                "It was removed after {} days without a hit.",
                (self.now - record.active_time) / days(1)
            );
            self.remove_bucket(txn, id, summary)?;
        }
        Ok(())
    }

    pub(crate) fn remove_bucket(&mut self, txn: &mut Txn, id: u64, summary: String) -> Result<()> {
        let bucket = self.buckets.get(txn, id)?;
        let change = BucketChange {
            event: "bucket.expired".into(),
            time: present::time(self.now),
            summary,
            ..Default::default()
        };
        let described = present::bucket(txn, &self.name, bucket, &self.service.config)?;
        txn.emit(Data::BucketExpired(BucketChanged { bucket: Some(described), change: Some(change) }))?;

        self.drop_bucket(txn, id)
    }

    /// Removes a bucket with its variants and its history, and tells nobody.
    pub(super) fn drop_bucket(&mut self, txn: &Txn, id: u64) -> Result<()> {
        let record = self.buckets.remove(txn, id)?.record;
        self.pending.removed.push((id, record.change_count, record.comment_count));
        for merged in record.merged_ids {
            let gone = self.buckets.remove(txn, merged)?.record;
            self.pending.removed.push((merged, gone.change_count, gone.comment_count));
        }
        for variant in record.variants {
            let gone = self.variants.remove(txn, variant)?.record;
            self.withdraw(txn, variant, &gone.index_nodes)?;
            self.remove_aliases(txn, &gone.aliases)?;
            self.unshare_finding(txn, variant, gone.finding.as_ref())?;
            self.pending.renamed.push((variant, None));
            self.traces.insert(gone.title.trace, None);
        }
        record.labels.into_iter().try_for_each(|label| self.unlink_label(txn, label))
    }

    /// Brings every record that is about to be written within its bounds.
    pub(super) fn tidy(&mut self, txn: &Txn) -> Result<()> {
        let (retention, now) = (self.service.config.retention, self.now);
        let (samples, profiles) = (self.service.samples.start(), self.service.profiles.start());
        let trim = |counts: &mut Counts| {
            counts.tally.trim(retention.series_days, now);
            counts.panel.drop_before(profiles);
        };
        self.program.tally.trim(retention.series_days, now);
        self.program.baseline.drop_before(profiles);
        for id in self.variants.edited() {
            self.variants.edit(txn, id)?.counts.iter_mut().for_each(trim);
        }
        for id in self.buckets.edited() {
            let Bucket { record, counts, .. } = self.buckets.edit(txn, id)?;
            trim(counts);
            record.trim_samples(samples);
            record.inputs.retain(|input| input.time + days(retention.sample_days) > now);
            let is_old = |last_day: u32| last_day + retention.label_days < day_of(now);
            let old_labels: Vec<_> = record.labels.extract_if(.., |label| is_old(label.last_day)).collect();
            let is_live = record.merged_into.is_none();
            let expired =
                record.data_request.take_if(|it| it.expire_time.is_some_and(|end| end.seconds as u64 <= now));
            old_labels.into_iter().try_for_each(|label| self.unlink_label(txn, label))?;
            if expired.is_some() && is_live {
                self.advise_again(txn, id)?;
                self.announce(id, Change::new(Data::BucketUpdated, "The request for data has expired."));
            }
        }
        Ok(())
    }
}
