//! Finds a process's executable and libraries. Their build ids are read from the process's memory, because the files on
//! disk may have been replaced since it started.

use std::ops::Range;

use object::elf::{ELF_NOTE_GNU, NT_GNU_BUILD_ID, PT_LOAD, PT_NOTE};

use super::process::{Mapping, PAGE_BYTES, Process};
use crate::{
    MAX_MODULES,
    elf::{self, Segment},
};

const AT_PHDR: u64 = 3;
const AT_SYSINFO_EHDR: u64 = 33;
const MAX_SEGMENTS: u64 = 64;
const MAX_BUILD_ID_BYTES: usize = 64;

pub(super) struct LoadedModule {
    pub(super) path: String,
    pub(super) range: Range<u64>,
    pub(super) build_id: Vec<u8>,
}

impl Process<'_> {
    /// Returns the loaded modules, with the executable first.
    pub(super) fn modules(&self) -> Vec<LoadedModule> {
        let mut modules: Vec<LoadedModule> = Vec::new();
        for (position, first) in self.mappings.iter().enumerate() {
            let is_inside = modules.last().is_some_and(|last| last.range.contains(&first.range.start));
            if first.file_offset == 0 && !is_inside && modules.len() < MAX_MODULES {
                modules.extend(self.module(&self.mappings[position..]));
            }
        }
        let headers = self.auxiliary(AT_PHDR).unwrap_or(0);
        modules.sort_by_key(|module| !module.range.contains(&headers));
        for module in modules.iter_mut().filter(|module| module.path.is_empty()) {
            module.path = match module.range.start {
                _ if module.range.contains(&headers) => self.name.clone(),
                start if Some(start) == self.auxiliary(AT_SYSINFO_EHDR) => "linux-vdso.so.1".into(),
                _ => format!("module-{}", hex::encode(&module.build_id)),
            };
        }
        modules
    }

    /// Returns the module that starts at the first of these mappings, if there is one.
    fn module(&self, mappings: &[Mapping]) -> Option<LoadedModule> {
        let first =
            mappings.first().filter(|it| it.allows(Mapping::READ) && !it.path.starts_with("/dev/"))?;
        let base = first.range.start;
        let header = self.memory.read(base, elf::HEADER_BYTES as u64);
        let (size, build_id) = match self.image(base, &header) {
            Some(image) => image,
            // A core file may omit the header. The module is then listed without a build id.
            None if header.is_empty() && !first.path.is_empty() => (u32::MAX.into(), Vec::new()),
            None => return None,
        };
        let end = base.saturating_add(size.min(u32::MAX.into()));
        let own = mappings
            .iter()
            .take(MAX_SEGMENTS as usize)
            .take_while(|it| it.range.start < end && (it.path == first.path || it.path.is_empty()))
            .filter(|it| it.path == first.path);
        // A file without executable pages is mapped only as data, for example by a program that prints its own stack.
        own.clone().find(|it| it.allows(Mapping::EXECUTE))?;
        let path = first.path.strip_suffix(" (deleted)").unwrap_or(&first.path).to_owned();
        Some(LoadedModule { path, range: base..own.last()?.range.end.min(end), build_id })
    }

    /// Returns the size and the build id of the ELF image that has this header.
    fn image(&self, base: u64, header: &[u8]) -> Option<(u64, Vec<u8>)> {
        let (start, count) = elf::segment_table(header)?;
        let table = self.memory.read(base.checked_add(start)?, count.min(MAX_SEGMENTS) * elf::SEGMENT_BYTES);
        let of_kind = |kind| elf::segments(&table).filter(move |segment| segment.kind == kind);
        let lowest = of_kind(PT_LOAD).map(|it| it.address & !(PAGE_BYTES - 1)).min()?;
        let highest = of_kind(PT_LOAD).map(|it| it.address.saturating_add(it.memory_size)).max()?;
        let build_id = |segment: Segment| {
            let address = base.wrapping_add(segment.address.wrapping_sub(lowest));
            let notes = self.memory.read(address, segment.file_size.min(PAGE_BYTES));
            let note =
                elf::notes(&notes).find(|note| note.owner == ELF_NOTE_GNU && note.kind == NT_GNU_BUILD_ID)?;
            (note.content.len() <= MAX_BUILD_ID_BYTES).then(|| note.content.to_vec())
        };
        (highest > lowest)
            .then(|| (highest - lowest, of_kind(PT_NOTE).find_map(build_id).unwrap_or_default()))
    }
}
