//! Finds the commit that brought in a bug. This crate is internal to Inquest.
//!
//! [`Repository::range`] finds the candidates and [`Repository::rank`] orders them, from the symptom's
//! words, its frames and the suspicious lines. A [`Bisection`] says which commits to test, each as a
//! [`Repository::snapshot`], and [`Repository::lines_changed_by`] ties the culprit back to lines.

mod bisect;
mod change;
mod definitions;
mod error;
mod filter;
mod footprint;
mod history;
mod line_map;
mod range;
mod rank;
mod repository;
mod snapshot;
mod source;
mod submodule;
mod text;
mod tokens;
mod tree_diff;
mod votes;

pub use bisect::{Bisection, Observation, Step, Verdict};
pub use change::SetAside;
pub use error::Error;
pub use filter::PathFilter;
pub use footprint::ChangedLine;
pub use range::{MAX_RANGE_COMMITS, Range};
pub use rank::{Hunk, Query, Ranking, Suspect, SuspiciousLine};
pub use repository::{Commit, CommitId, Repository};
pub use snapshot::{MAX_SNAPSHOT_BYTES, Snapshot};
