//! Hours and days since 1970.

pub const HOUR_SECONDS: u64 = 3600;
pub const DAY_SECONDS: u64 = 24 * HOUR_SECONDS;

/// The hour since 1970 of a time in seconds.
pub fn hour_of(time: u64) -> u32 {
    (time / HOUR_SECONDS) as u32
}

/// The day since 1970, in UTC, of a time in seconds.
pub fn day_of(time: u64) -> u32 {
    (time / DAY_SECONDS) as u32
}
