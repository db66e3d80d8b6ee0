//! Inspects a dump without unwinding it, to find its program and the regions that may contain private data.

use std::{
    ops::Range,
    time::{Duration, SystemTime},
};

use inquest_stacktrace::file_name;
use minidump::{MinidumpModuleList, Module as _};
use object::elf::{NT_FILE, NT_PRPSINFO};

use super::{OpenDump, format::DumpFormat, parsed, streams};
use crate::{
    DumpError,
    bytes::{Fields, available},
    capture::core::Core,
};

/// What [`inspect`] finds in a dump.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    pub format: DumpFormat,
    /// The executable's file name, or empty if the dump does not have it.
    pub program: String,
    /// The executable's build id in hex, if it has one.
    pub build_id: String,
    /// When the dump was written. `None` for a core file.
    pub time: Option<SystemTime>,
    /// The address ranges of modules and captured memory. A word with a value in one of them may be a pointer.
    pub mapped: Vec<Range<u64>>,
}

/// A range of bytes in a dump file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub range: Range<usize>,
    pub content: Content,
}

/// The kind of data in a [`Region`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// `NAME=value` entries, each terminated by NUL.
    Environment,
    /// Arguments, each terminated by NUL or a space.
    CommandLine,
    /// Stacks and the heap. The main thread's stack may end with the environment.
    Memory,
    Text,
    /// UTF-16, little-endian.
    WideText,
}

/// Checks that a dump can be unwound, and identifies its program.
pub fn inspect(dump: &[u8]) -> Result<Summary, DumpError> {
    let opened = OpenDump::new(dump)?;
    let minidump = opened.parse()?;
    let modules = parsed::stream::<MinidumpModuleList>(&minidump).unwrap_or_default();
    let main = modules.main_module().map(parsed::module).unwrap_or_default();
    let memory = streams::memory(&opened.bytes).map(|(start, bytes)| (start, bytes.len() as u64));
    let extents = modules.iter().map(|module| (module.base_address(), module.size())).chain(memory);
    let seconds = minidump.header.time_date_stamp;
    Ok(Summary {
        format: opened.format,
        program: file_name(&main.path).to_owned(),
        build_id: main.build_id,
        time: (seconds > 0).then(|| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.into())),
        mapped: extents.map(|(start, size)| start..start.saturating_add(size)).collect(),
    })
}

/// Returns the regions of a dump that may contain secrets or personal data, sorted and without overlaps. Text in them
/// can be overwritten in place.
pub fn private_regions(dump: &[u8]) -> Vec<Region> {
    let mut parts = match DumpFormat::of(dump) {
        Some(DumpFormat::Minidump) => of_minidump(dump),
        Some(DumpFormat::Core) => Core::read(dump).map(|core| of_core(dump, &core)).unwrap_or_default(),
        None => Vec::new(),
    };
    parts.retain(|(part, _)| !part.is_empty());
    parts.sort_by_key(|(part, _)| part.as_ptr());
    let mut regions: Vec<Region> = Vec::new();
    for (part, content) in parts {
        let start = part.as_ptr().addr() - dump.as_ptr().addr();
        let range = start.max(regions.last().map_or(0, |last| last.range.end))..start + part.len();
        regions.extend((!range.is_empty()).then_some(Region { range, content }));
    }
    regions
}

fn of_minidump(dump: &[u8]) -> Vec<(&[u8], Content)> {
    let mut parts: Vec<_> = streams::memory(dump).map(|(_, bytes)| (bytes, Content::Memory)).collect();
    for (kind, stream) in streams::all(dump) {
        match kind {
            streams::LINUX_ENVIRONMENT => parts.push((stream, Content::Environment)),
            streams::LINUX_COMMAND_LINE => parts.push((stream, Content::CommandLine)),
            streams::LINUX_MAPS | streams::COMMENT | streams::EMBEDDED_SYMBOLS => {
                parts.push((stream, Content::Text))
            }
            streams::WIDE_COMMENT => parts.push((stream, Content::WideText)),
            _ => {}
        }
    }
    for module in streams::entries(dump, streams::MODULES, streams::MODULE_BYTES) {
        parts.push((streams::string(dump, module.size_at(20)), Content::WideText));
        // The path of a PDB follows its id.
        let record = streams::located(dump, module, 76);
        parts.extend(record.starts_with(b"RSDS").then(|| (available(record, 24, u64::MAX), Content::Text)));
    }
    let unloaded = available(streams::find(dump, streams::UNLOADED_MODULES), 12, u64::MAX).chunks_exact(24);
    parts.extend(unloaded.map(|module| (streams::string(dump, module.size_at(20)), Content::WideText)));
    parts.extend(crashpad_annotations(dump).map(|text| (text, Content::Text)));
    parts
}

/// Returns the values of the process-wide annotations that a program registered with Crashpad.
fn crashpad_annotations(dump: &[u8]) -> impl Iterator<Item = &[u8]> {
    const CRASHPAD_INFO: u32 = 0x4350_0001;
    let dictionary = streams::located(dump, streams::find(dump, CRASHPAD_INFO), 36);
    available(dictionary, 4, u64::MAX).chunks_exact(8).map(|pair| streams::string(dump, pair.size_at(4)))
}

fn of_core<'a>(file: &'a [u8], core: &Core<'a>) -> Vec<(&'a [u8], Content)> {
    let memory = core.loads.iter().map(|it| (available(file, it.offset, it.file_size), Content::Memory));
    let notes = core.notes.iter().filter_map(|note| match note.kind {
        NT_PRPSINFO => Some((available(note.content, 56, 80), Content::CommandLine)),
        NT_FILE => {
            let paths = note.content.u64_at(0)?.checked_mul(24)?.checked_add(16)?;
            Some((available(note.content, paths, u64::MAX), Content::Text))
        }
        _ => None,
    });
    memory.chain(notes).collect()
}
