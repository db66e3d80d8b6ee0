//! Counts of hits in bounded space, and what can be concluded from them.
//!
//! A [`Tally`] holds all that is counted for a variant, a bucket or a program, and two tallies add up
//! to that of their union. Conclusions rest on machines and not on hits, since one machine in a crash
//! loop can send any number of those.

mod breakdown;
mod correlation;
mod curve;
mod panel;
mod recent_users;
mod releases;
mod series;
mod spike;
mod tally;
mod timeline;
mod users;
mod values;
mod version;

pub use breakdown::{Breakdown, Scope};
pub use correlation::{Comparison, Finding, MIN_ALERT_MACHINES, Profile};
pub use curve::Curve;
pub use panel::{BASELINE_SIZE, PANEL_SIZE, Panel};
pub use releases::{Fix, Releases};
pub use series::KEPT_HOURS;
use series::{Hits, Series};
pub use spike::{Pulse, Spike};
pub use tally::{Build, Details, Hit, Tally};
use timeline::Timeline;
pub use users::Users;
pub use values::{Occasion, Term, Values};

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

/// Spreads ids evenly over 32 bits. It is part of the stored format.
fn scatter(id: u64) -> u32 {
    let id = (id ^ id >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let id = (id ^ id >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((id ^ id >> 31) >> 32) as u32
}
