//! The input and the result of opening an engine's files, which may be damaged.

use std::path::Path;

use super::{
    commit,
    records::{ALL_KEYS, Records, Writes},
};
use crate::{DamageLog, Result};

/// What an engine has made of its files.
pub(super) enum Opened {
    Usable(Box<dyn Records>),
    /// The files cannot be used any more, and these batches hold what could be saved of them.
    Salvaged(Salvage),
}

pub(super) struct Salvage {
    pub(super) batches: Box<dyn Iterator<Item = Result<Writes>>>,
    /// Whether they are known to hold everything that was acknowledged.
    pub(super) is_complete: bool,
}

/// What an engine needs to tell damage from a torn write, and to report it.
#[derive(Clone, Copy)]
pub(super) struct Recovery<'a> {
    pub(super) directory: &'a Path,
    /// The last commit that is known to have reached the disk. Format 1 does not number its commits.
    pub(super) synced: Option<u64>,
    pub(super) damage: &'a DamageLog,
}

impl Salvage {
    /// All that these records hold.
    pub(super) fn of(records: Box<dyn Records>, is_complete: bool) -> Self {
        let entries = records.view().range(ALL_KEYS).inspect(move |_| {
            // The records stay open for as long as they are read.
            let _ = &records;
        });
        Self { batches: Box::new(commit::copy_of(entries)), is_complete }
    }
}
