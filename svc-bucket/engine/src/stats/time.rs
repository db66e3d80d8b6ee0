//! Hours and days since 1970.

pub const HOUR_SECONDS: u64 = 3600;
pub const DAY_SECONDS: u64 = 24 * HOUR_SECONDS;

/// Converts seconds since 1970 to hours since 1970.
pub fn hour_of(time: u64) -> u32 {
    (time / HOUR_SECONDS) as u32
}

/// Converts seconds since 1970 to days since 1970, in UTC.
pub fn day_of(time: u64) -> u32 {
    (time / DAY_SECONDS) as u32
}
