//! Computes when a bucket is next due for maintenance.

use inquest_bucket_engine::stats::{DAY_SECONDS, MIN_ALERT_MACHINES};

use crate::config::{Retention, days};
use crate::records::{Bucket, BucketRecord};

/// A bucket that a person has decided on lasts this many times as long, to be there for its regression.
const TRIAGED_LIFETIMES: u32 = 4;
/// How many correlations one bucket may announce in its life.
pub(crate) const MAX_CORRELATIONS: usize = 8;

/// Whether a bucket's machines have doubled since they were last compared, or it was hit a day after that.
pub(crate) fn next_comparison_is_due(Bucket { record, counts, .. }: &Bucket) -> bool {
    let machines = counts.panel.places().len();
    let is_stale = record.active_time >= record.compare_time + DAY_SECONDS;
    record.is_open()
        && record.correlations.len() < MAX_CORRELATIONS
        && machines >= MIN_ALERT_MACHINES
        && (machines >= 2 * record.compared_machines as usize || is_stale)
}

/// When something of an untouched bucket, or the bucket itself, is next due to go.
pub(crate) fn next_expiry(record: &BucketRecord, retention: &Retention) -> u64 {
    let request = record.data_request.as_ref().and_then(|it| it.expire_time).map(|it| it.seconds as u64);
    let crash_keys = record.crash_keys.iter().map(|it| days(it.last_day + retention.label_days + 1));
    crash_keys.chain(request).fold(end_of_life(record, retention), u64::min)
}

/// The time at which an idle bucket is deleted.
pub(crate) fn end_of_life(record: &BucketRecord, retention: &Retention) -> u64 {
    record.active_time
        + days(retention.bucket_days) * u64::from(if record.is_triaged() { TRIAGED_LIFETIMES } else { 1 })
}
