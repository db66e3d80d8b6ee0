//! Counts hits in bounded space, and detects spikes, regressions and correlations.
//!
//! A [`Tally`] holds everything that is counted for a variant, a bucket or a program. Merging two tallies gives the
//! tally of all their hits. Alerts are based on machines rather than hits, because one machine in a crash loop can send
//! any number of hits.

mod breakdown;
mod correlation;
mod curve;
mod hit;
mod panel;
mod recent_users;
mod releases;
mod scope;
mod series;
mod spike;
mod tally;
mod time;
mod timeline;
mod users;
mod values;
mod version;

pub use breakdown::Breakdown;
pub use correlation::{Comparison, Correlation, MIN_ALERT_MACHINES, Profile};
pub use curve::Curve;
pub use hit::Hit;
pub use panel::{BASELINE_SIZE, PANEL_SIZE, Panel};
pub use releases::{Fix, Releases};
pub use scope::Scope;
pub use series::KEPT_HOURS;
use series::{HitsOfFormat1, Series};
pub use spike::{HourlyMachines, Spike};
pub use tally::{Build, Details, Tally};
pub use time::{DAY_SECONDS, HOUR_SECONDS, day_of, hour_of};
use timeline::Timeline;
pub use users::Users;
pub use values::{Occurrence, Term, Values};
