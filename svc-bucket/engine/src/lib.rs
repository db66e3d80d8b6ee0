//! Decides which reports have one cause. This crate is internal to Inquest.
//!
//! [`Rules::classify`] moves from the place where a program stopped toward the cause. Reports
//! with equal classifications are one variant, and an [`Index`] finds the earlier variant that a new one is a
//! near duplicate of.

mod alignment;
mod buckets;
mod bundles;
mod call;
mod category;
mod classify;
mod faults;
mod fingerprint;
mod hash;
mod ids;
mod index;
mod libraries;
mod likeness;
mod messages;
mod naming;
mod ownership;
mod packages;
mod pattern;
mod raise_site;
mod reason;
mod roles;
mod rules;
mod stack;
pub mod stats;

pub use buckets::Buckets;
pub use category::Category;
pub use classify::Classification;
pub use ids::{BucketId, NodeId, VariantId};
pub use index::{Assignment, DamagedNode, Index, IndexNode, NearDuplicate};
pub use packages::OwnPackages;
pub use rules::{MAX_RULES_BYTES, Rules, RulesError};

/// Part of every variant's id and of every key of the index. It never changes, so that a variant keeps its id
/// for as long as it is classified alike.
const SIGNATURE_VERSION: u32 = 1;
/// Raise this when a report may be read or classified otherwise than before, or a shelf has another layout. A
/// server then builds its index again, and learns which new variants belong to which of its buckets.
pub const GROUPING_VERSION: u32 = 1;
