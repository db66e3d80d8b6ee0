//! Finds the commit that introduced a bug. This crate is internal to Inquest.
//!
//! [`Repository::range`] finds the candidate commits. [`rank`] orders them by the symptom's words (`text`), the
//! locations that the symptom points to (`votes`) and each commit's `risk`. All three use the commit's `change`, which
//! the `index` caches.
//!
//! A [`Bisection`] chooses the commits to test, [`Repository::snapshot`] archives each of them, and a
//! [`FailureMatcher`] compares the test's failures. [`Repository::lines_changed_by`] maps the culprit to lines, and
//! [`minimize`] narrows down its [`CommitHunks`]. A subset of hunks, a revert or a patch is tested as a
//! [`Repository::draft`].

mod bisect;
mod change;
mod changed_lines;
mod code_owners;
mod commit;
mod definitions;
mod delta;
mod draft;
mod error;
mod failure;
mod filter;
mod flakiness;
mod history;
mod hunks;
mod index;
mod lfs;
mod lfs_object;
mod limits;
mod line_map;
mod lockfile;
mod own_packages;
mod patch;
mod persistence;
mod query;
mod range;
mod rank;
mod remote;
mod report;
mod repository;
mod reviews;
mod risk;
mod snapshot;
mod submodule;
mod text;
mod tree_diff;
mod votes;

pub use bisect::{Bisection, BisectionResult, Observation, Step};
pub use change::Exclusion;
pub use changed_lines::ChangedLine;
pub use commit::{Commit, CommitId};
pub use delta::minimize;
pub use draft::{Edits, TextChange};
pub use error::Error;
pub use failure::FailureMatcher;
pub use filter::PathFilter;
pub use flakiness::FailureRate;
pub use hunks::CommitHunks;
pub use inquest_source::{Action, Construct, SyntaxChange};
pub use lfs_object::LfsObject;
pub use limits::MAX_RANGE_COMMITS;
pub use persistence::{OtherParent, PersistenceSampler};
pub use query::{Knowledge, Label, Query, SuspiciousLine};
pub use range::Range;
pub use rank::{FEATURE_NAMES, Features, Hunk, Ranking, STACK_WEIGHTS, Suspect, WEIGHTS, chances, rank};
pub use remote::Remote;
pub use report::{LineMismatch, Report, ReportedRevision};
pub use repository::{Origin, Repository};
pub use reviews::{Comment, ReviewError, parse_reviews, review_anchors};
pub use risk::{Training, Validation};
pub use snapshot::{MAX_SNAPSHOT_BYTES, Snapshot};
pub use text::PastSymptom;
