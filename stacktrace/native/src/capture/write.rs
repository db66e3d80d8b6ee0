//! Writes minidumps in the dialect that Breakpad uses on Linux.

use std::fmt::Write;

use super::process::{Mapping, MemoryBlock, Process, Reason};
use crate::{
    bytes::Fields,
    dump::streams::{self, ENTRY_BYTES, HEADER_BYTES},
};

/// Breakpad's exception code for a dump that was requested without a crash.
pub(crate) const HANG_CODE: u32 = u32::MAX;
const VERSION: u32 = 0xa793;
const PLATFORM_LINUX: u32 = 0x8201;

/// The size and offset of some data in the file, as in `MINIDUMP_LOCATION_DESCRIPTOR`.
#[derive(Clone, Copy, Default)]
struct Location {
    size: u32,
    start: u32,
}

/// A builder for a little-endian record.
#[derive(Default)]
struct Record(Vec<u8>);

impl Record {
    fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn u32(self, value: u32) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    fn u64(self, value: u64) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    fn zeros(self, count: usize) -> Self {
        self.bytes(&vec![0; count])
    }

    fn location(self, location: Location) -> Self {
        self.u32(location.size).u32(location.start)
    }
}

struct Writer {
    file: Vec<u8>,
    directory: Vec<u8>,
}

pub(super) fn minidump(process: &Process, blocks: &[MemoryBlock]) -> Vec<u8> {
    let header =
        Record::default().bytes(streams::MAGIC).u32(VERSION).zeros(12).u32(process.machine.time).zeros(8);
    let mut writer = Writer { file: header.0, directory: Vec::new() };
    writer.system(process);
    writer.modules(process);
    let descriptors = writer.memory(blocks);
    writer.threads(process, &descriptors);
    writer.finish()
}

/// Adds a stream to a minidump, replacing any existing stream of the same kind.
pub(crate) fn append_stream(minidump: Vec<u8>, kind: u32, content: &[u8]) -> Vec<u8> {
    let directory = streams::directory(&minidump).unwrap_or_default().chunks_exact(ENTRY_BYTES);
    let directory = directory.filter(|entry| entry.u32_at(0) != Some(kind)).flatten().copied().collect();
    let mut writer = Writer { file: minidump, directory };
    writer.file.resize(writer.file.len().max(HEADER_BYTES), 0);
    writer.stream(kind, content);
    writer.finish()
}

impl Writer {
    fn put(&mut self, bytes: &[u8]) -> Location {
        self.file.resize(self.file.len().next_multiple_of(8), 0);
        let location = Location { size: bytes.len() as u32, start: self.file.len() as u32 };
        self.file.extend_from_slice(bytes);
        location
    }

    fn string(&mut self, text: &str) -> u32 {
        let units: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        self.put(&Record::default().u32(units.len() as u32).bytes(&units).zeros(2).0).start
    }

    fn stream(&mut self, kind: u32, content: &[u8]) {
        if !content.is_empty() {
            let entry = Record::default().u32(kind).location(self.put(content));
            self.directory.extend(entry.0);
        }
    }

    fn list(&mut self, kind: u32, entries: Vec<Record>) {
        let count = Record::default().u32(entries.len() as u32);
        self.stream(kind, &entries.iter().fold(count, |list, entry| list.bytes(&entry.0)).0);
    }

    fn finish(mut self) -> Vec<u8> {
        let directory = std::mem::take(&mut self.directory);
        let start = self.put(&directory).start;
        let fields = Record::default().u32((directory.len() / ENTRY_BYTES) as u32).u32(start);
        self.file[8..16].copy_from_slice(&fields.0);
        self.file
    }

    fn system(&mut self, process: &Process) {
        let machine = &process.machine;
        // Minidump readers take the kernel's version from the second word, and drop the last word.
        let uname =
            if machine.kernel.is_empty() { String::new() } else { format!("Linux {} -", machine.kernel) };
        let info = Record::default()
            .bytes(&process.cpu.architecture().to_le_bytes())
            .zeros(4)
            .bytes(&[machine.cpu_count])
            .zeros(13)
            .u32(PLATFORM_LINUX)
            .u32(self.string(&uname))
            .zeros(28);
        self.stream(streams::SYSTEM_INFO, &info.0);
        self.stream(streams::LINUX_CPU_INFO, machine.cpu_info.as_bytes());
        self.stream(streams::LINUX_RELEASE, machine.os_release.as_bytes());

        // The names of mapped files are omitted. Modules are named in their own list, and other names are the user's
        // private data.
        let mut maps = String::new();
        for mapping in &process.mappings {
            let [r, w, x] = [(Mapping::READ, 'r'), (Mapping::WRITE, 'w'), (Mapping::EXECUTE, 'x')]
                .map(|(flag, letter)| if mapping.allows(flag) { letter } else { '-' });
            let (start, end, offset) = (mapping.range.start, mapping.range.end, mapping.file_offset);
            let _ = writeln!(maps, "{start:x}-{end:x} {r}{w}{x}p {offset:08x} 00:00 0 ");
        }
        self.stream(streams::LINUX_MAPS, maps.as_bytes());
    }

    fn modules(&mut self, process: &Process) {
        let mut entries = Vec::new();
        for module in process.modules() {
            let size = (module.range.end - module.range.start) as u32;
            let name = self.string(&module.path);
            let id = self.put(&Record::default().bytes(b"LEpB").bytes(&module.build_id).0);
            let entry = Record::default().u64(module.range.start).u32(size).zeros(8).u32(name);
            entries.push(entry.zeros(52).location(id).zeros(24));
        }
        self.list(streams::MODULES, entries);
    }

    /// Writes the memory list. Returns each block's address and its location in the file.
    fn memory(&mut self, blocks: &[MemoryBlock]) -> Vec<(u64, Location)> {
        let locations: Vec<(u64, Location)> =
            blocks.iter().map(|it| (it.address, self.put(&it.bytes))).collect();
        let entries =
            locations.iter().map(|(address, location)| Record::default().u64(*address).location(*location));
        self.list(streams::MEMORY, entries.collect());
        locations
    }

    fn threads(&mut self, process: &Process, memory: &[(u64, Location)]) {
        let (mut entries, mut names) = (Vec::new(), Vec::new());
        for thread in &process.threads {
            let pointer = process.cpu.stack_pointer(thread);
            // After an overflow the stack pointer is below the stack, so use the first block that ends above the
            // pointer.
            let position =
                memory.partition_point(|(start, it)| start.saturating_add(it.size.into()) <= pointer);
            let (start, stack) = memory.get(position).copied().unwrap_or_default();
            let context = self.put(&process.cpu.context(thread));
            entries.push(
                Record::default().u32(thread.id).zeros(20).u64(start).location(stack).location(context),
            );
            if !thread.name.is_empty() {
                names.push(Record::default().u32(thread.id).u64(self.string(&thread.name).into()));
            }
            if thread.id == process.reason.thread() {
                let (code, flags, address) = match process.reason {
                    Reason::Signal { number, code, address, .. } => (number as u32, code as u32, address),
                    Reason::Hang { .. } => (HANG_CODE, 0, 0),
                };
                let exception = Record::default().u32(thread.id).zeros(4).u32(code).u32(flags).zeros(8);
                self.stream(streams::EXCEPTION, &exception.u64(address).zeros(128).location(context).0);
            }
        }
        self.list(streams::THREADS, entries);
        self.list(streams::THREAD_NAMES, names);
    }
}
