//! How many samples and inputs a bucket stores, and which ones it drops first.

use std::cmp::Reverse;

use inquest_platform::ArchivePosition;

use crate::records::BucketRecord;

/// A bucket always stores this many of its first reports.
const FIRST_SAMPLES: usize = 5;
/// After the first samples, a bucket stores the first report of each build, variant, environment and day, up to this
/// many in total. It may store the same number again with requested data.
const MAX_SAMPLES: usize = 20;
/// A full bucket replaces a sample at most this often. Otherwise a bucket that is hit in more builds than it has room
/// for would keep asking for reports.
const REPLACEMENT_SECONDS: u64 = 600;
pub(super) const MAX_INPUTS: usize = 4;

/// Whether a bucket would store a report from this build. Samples before `first_sample` have expired.
pub(super) fn wants_sample(
    record: &BucketRecord,
    build: u32,
    first_sample: ArchivePosition,
    now: u64,
) -> bool {
    let live = || record.samples.iter().filter(|sample| sample.position >= first_sample);
    live().count() < FIRST_SAMPLES || (live().all(|it| it.build != Some(build)) && has_room(record, now))
}

pub(super) fn has_room(record: &BucketRecord, now: u64) -> bool {
    let unrequested = || record.samples.iter().filter(|sample| !sample.is_requested);
    unrequested().count() < MAX_SAMPLES
        || unrequested().all(|sample| sample.time + REPLACEMENT_SECONDS <= now)
}

/// Drops expired and surplus samples and inputs. The first samples and the newest ones stay.
pub(super) fn trim(record: &mut BucketRecord, first_sample: ArchivePosition) {
    record.samples.retain(|sample| sample.position >= first_sample);
    record.samples.sort_by_key(|sample| sample.position);
    for (is_requested, protected) in [(false, FIRST_SAMPLES), (true, 0)] {
        let count = record.samples.iter().filter(|sample| sample.is_requested == is_requested).count();
        let (surplus, mut position) = (protected..protected + count.saturating_sub(MAX_SAMPLES), 0);
        record.samples.retain(|sample| {
            position += usize::from(sample.is_requested == is_requested);
            sample.is_requested != is_requested || !surplus.contains(&(position - 1))
        });
    }
    record.inputs.sort_by_key(|input| Reverse(input.time));
    record.inputs.truncate(MAX_INPUTS);
}
