//! Decides which reports have one cause. This crate is internal to Inquest.
//!
//! [`Rules::classify`] moves from the place where a program stopped toward the cause. Reports
//! with equal classifications are one variant, and an [`Index`] finds the earlier variant that a new one is a
//! near duplicate of.

mod calls;
mod category;
mod classify;
mod faults;
mod hash;
mod index;
mod likeness;
mod naming;
mod pattern;
mod rules;
mod stack;
pub mod stats;

pub use category::Category;
pub use classify::Classification;
pub use index::{Assignment, Buckets, DamagedShelf, Index, Near, Shelf, ShelfKey, VariantId};
pub use rules::{MAX_RULES_BYTES, Rules, RulesError};

/// Part of every variant's id and of every key of the index. Raise it when the code would give the same
/// classification another id, or a shelf another layout: new reports then start new buckets.
pub const SIGNATURE_VERSION: u32 = 1;
