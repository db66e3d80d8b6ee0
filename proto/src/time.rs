//! Conversions between the standard library's times and protobuf's.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::Timestamp;

/// The last second that protobuf's JSON form can show, in the year 9999.
const MAX_SECONDS: i64 = 253_402_300_799;

/// The current time.
pub fn now() -> Timestamp {
    timestamp(SystemTime::now())
}

/// Converts a time to a timestamp, clamped to the years 1970 to 9999.
pub fn timestamp(time: SystemTime) -> Timestamp {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp {
        seconds: since_epoch.as_secs().min(MAX_SECONDS as u64) as i64,
        nanos: since_epoch.subsec_nanos() as i32,
    }
}

/// A timestamp as a time, or `None` when it is malformed or outside the years 1970 to 9999.
pub fn system_time(timestamp: Timestamp) -> Option<SystemTime> {
    let since_epoch = duration(crate::Duration { seconds: timestamp.seconds, nanos: timestamp.nanos })?;
    Some(UNIX_EPOCH + since_epoch)
}

/// A protobuf duration as a standard one, or `None` when it is negative, malformed or absurdly long.
pub fn duration(duration: crate::Duration) -> Option<Duration> {
    let valid = (0..=MAX_SECONDS).contains(&duration.seconds) && (0..1_000_000_000).contains(&duration.nanos);
    valid.then(|| Duration::new(duration.seconds as u64, duration.nanos as u32))
}
