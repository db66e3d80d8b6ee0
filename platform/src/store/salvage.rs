//! The input and the result of opening an engine's files, which may be damaged.

use std::path::Path;

use super::{
    commit,
    records::{ALL_KEYS, Records, Writes},
};
use crate::{DamageLog, Result};

/// The result of opening an engine's files.
pub(super) enum Opened {
    Usable(Box<dyn Records>),
    /// The files are no longer usable, and these batches hold the records that could be saved.
    Salvaged(Salvage),
}

pub(super) struct Salvage {
    pub(super) batches: Box<dyn Iterator<Item = Result<Writes>>>,
    /// Whether the batches are known to hold every acknowledged write.
    pub(super) is_complete: bool,
}

/// What an engine needs to distinguish damage from a torn write, and to report the damage.
#[derive(Clone, Copy)]
pub(super) struct Recovery<'a> {
    pub(super) directory: &'a Path,
    /// The last commit that is known to have reached the disk. Format 1 does not number its commits.
    pub(super) synced: Option<u64>,
    pub(super) damage: &'a DamageLog,
}

impl Salvage {
    /// Salvages every entry of `records`.
    pub(super) fn of(records: Box<dyn Records>, is_complete: bool) -> Self {
        let entries = records.view().range(ALL_KEYS).inspect(move |_| {
            // The records stay open for as long as they are read.
            let _ = &records;
        });
        Self { batches: Box::new(commit::copy_of(entries)), is_complete }
    }
}
