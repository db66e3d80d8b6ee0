//! Decides which reports have one cause. This crate is internal to Inquest.
//!
//! A [`Label`] says where a program stopped. [`Rules::classify`] moves from there toward the cause, and an
//! [`Index`] puts the [`Classification`] into a bucket with its near duplicates.

mod classify;
mod index;
mod label;
mod pattern;
mod rules;

pub use classify::Classification;
pub use index::{Assignment, Index, Shelf, ShelfKey};
pub use label::Label;
pub use rules::{Rules, RulesError};

/// Part of every bucket's id and of every key of the index. Raise it when the rules or the code would
/// classify a report otherwise: new reports then start new buckets, and the old ones keep their counts.
pub const SIGNATURE_VERSION: u32 = 1;
