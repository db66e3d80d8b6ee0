//! Computes when a bucket is next due for maintenance.

use inquest_bucket_engine::stats::{DAY_SECONDS, MIN_ALERT_MACHINES};

use crate::config::{Retention, days};
use crate::records::{Bucket, BucketRecord};

/// A triaged bucket is stored this many times as long, so that it still exists if the bug regresses.
const TRIAGED_LIFETIMES: u32 = 4;
/// How many correlations one bucket may announce in its life.
pub(crate) const MAX_CORRELATIONS: usize = 8;

/// Whether a bucket should be checked for correlations: its machines have doubled since the last check, or it was hit
/// at least a day after that check.
pub(crate) fn next_comparison_is_due(Bucket { record, counts, .. }: &Bucket) -> bool {
    let machines = counts.panel.positions().len();
    let is_stale = record.active_time >= record.compare_time + DAY_SECONDS;
    record.is_open()
        && record.correlations.len() < MAX_CORRELATIONS
        && machines >= MIN_ALERT_MACHINES
        && (machines >= 2 * record.compared_machines as usize || is_stale)
}

/// The next time at which the bucket, its data request or one of its crash keys expires.
pub(crate) fn next_expiry(record: &BucketRecord, retention: &Retention) -> u64 {
    let request = record.data_request.as_ref().and_then(|it| it.expire_time).map(|it| it.seconds as u64);
    let crash_keys = record.crash_keys.iter().map(|it| days(it.last_day + retention.crash_key_days + 1));
    crash_keys.chain(request).fold(end_of_life(record, retention), u64::min)
}

/// The time at which an idle bucket is deleted.
pub(crate) fn end_of_life(record: &BucketRecord, retention: &Retention) -> u64 {
    record.active_time
        + days(retention.bucket_days) * u64::from(if record.is_triaged() { TRIAGED_LIFETIMES } else { 1 })
}
