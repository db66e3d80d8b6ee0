//! Tells minidumps and core files apart by their first bytes.

use std::path::Path;

use super::streams;
use crate::{bytes::Fields, elf, files};

const ET_CORE: u16 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DumpFormat {
    Minidump,
    Core,
}

impl DumpFormat {
    /// The format that the first 18 bytes announce.
    pub fn of(start: &[u8]) -> Option<Self> {
        let is_core = start.u16_at(16).is_some_and(|kind| kind == ET_CORE || kind.swap_bytes() == ET_CORE);
        if start.starts_with(streams::MAGIC) {
            Some(Self::Minidump)
        } else {
            (start.starts_with(elf::MAGIC) && is_core).then_some(Self::Core)
        }
    }

    /// The format of a regular file, which may be gzip.
    pub fn of_file(path: &Path) -> Option<Self> {
        Self::of(&files::start_of(path, files::START_BYTES).ok()?)
    }
}
