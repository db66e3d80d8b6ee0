//! Tells minidumps and core files apart by their first bytes.

use std::path::Path;

use object::elf::ET_CORE;

use super::streams;
use crate::{bytes::Fields, elf, files};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DumpFormat {
    Minidump,
    Core,
}

impl DumpFormat {
    /// Detects the format from the first 18 bytes.
    pub fn of(start: &[u8]) -> Option<Self> {
        let is_core = start.u16_at(16).is_some_and(|kind| [kind, kind.swap_bytes()].contains(&ET_CORE.0));
        if start.starts_with(streams::MAGIC) {
            Some(Self::Minidump)
        } else {
            (start.starts_with(elf::MAGIC) && is_core).then_some(Self::Core)
        }
    }

    /// Detects the format of a regular file, which may be gzipped.
    pub fn of_file(path: &Path) -> Option<Self> {
        Self::of(&files::start_of(path, files::START_BYTES).ok()?)
    }
}
