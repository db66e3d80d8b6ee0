//! Decides which reports have the same cause. This crate is internal to Inquest.
//!
//! [`Rules::classify`] works from where a program stopped towards the cause. Reports with equal classifications form
//! one variant, and an [`Index`] finds the earlier variant that a new one is a near duplicate of.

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

/// Part of every variant id and node id. It never changes, so a variant keeps its id for as long as its classification
/// stays the same.
const SIGNATURE_VERSION: u32 = 1;
/// Raise this when reports may be parsed or classified differently, or when the layout of an [`IndexNode`] changes. A
/// server then rebuilds its index, and works out which new variants belong to which existing buckets.
pub const GROUPING_VERSION: u32 = 1;
