//! Reads ELF core files written by the kernel, gdb or QEMU.

use std::{borrow::Cow, collections::BTreeMap};

use object::{
    LittleEndian,
    elf::{
        ELF_NOTE_CORE, EM_AARCH64, EM_X86_64, NT_AUXV, NT_FILE, NT_PRPSINFO, NT_PRSTATUS, NT_SIGINFO,
        NoteType, PT_LOAD, PT_NOTE,
    },
    read::elf::FileHeader,
};

use super::{
    Cpu,
    process::{Machine, Mapping, Memory, Process, Reason},
    thread::Thread,
};
use crate::{
    DumpError, MAX_MAPPINGS, MAX_NAME_BYTES, MAX_THREADS,
    bytes::{self, Fields, available},
    elf::{self, Note, Segment},
    error::check_limit,
};

/// The signal with which a debugger stops a process to write its core file.
const SIGSTOP: i32 = 19;
/// The `si_code` of a signal that a process sent.
const SI_USER: i32 = 0;
const MAX_NOTES: usize = 16 * MAX_THREADS;

pub(crate) struct Core<'a> {
    file: &'a [u8],
    cpu: Cpu,
    /// The loadable segments, sorted by address.
    pub(crate) loads: Vec<Segment>,
    pub(crate) notes: Vec<Note<'a>>,
}

impl<'a> Core<'a> {
    pub(crate) fn read(file: &'a [u8]) -> Result<Self, DumpError> {
        let truncated = || DumpError::Damaged("its program headers are missing");
        let cpu = match elf::header(file).map(|header| header.e_machine(LittleEndian)) {
            Some(EM_X86_64) => Cpu::X86_64,
            Some(EM_AARCH64) => Cpu::Aarch64,
            None if file.len() < elf::HEADER_BYTES => return Err(truncated()),
            _ => return Err(DumpError::Unsupported("only core files of x86-64 and aarch64 are read")),
        };
        let (start, count) = elf::segment_table(file).ok_or_else(truncated)?;
        check_limit(count, MAX_MAPPINGS, "memory mappings")?;
        let table = file.part(start, count * elf::SEGMENT_BYTES).ok_or_else(truncated)?;
        let of_kind = |kind| elf::segments(table).filter(move |segment| segment.kind == kind);
        let mut loads: Vec<Segment> = of_kind(PT_LOAD).collect();
        loads.sort_by_key(|segment| segment.address);
        let notes = of_kind(PT_NOTE).flat_map(|it| elf::notes(available(file, it.offset, it.file_size)));
        let notes = notes.take(MAX_NOTES).filter(|note| note.owner == ELF_NOTE_CORE).collect();
        Ok(Self { file, cpu, loads, notes })
    }

    /// Whether the file ends before its segments do, as when it hit the `ulimit -c` limit.
    pub(crate) fn is_truncated(&self) -> bool {
        self.loads.iter().any(|it| it.file_size > 0 && self.file.part(it.offset, it.file_size).is_none())
    }

    pub(crate) fn into_process(self) -> Result<Process<'a>, DumpError> {
        let statuses = self.notes.iter().filter(|note| note.kind == NT_PRSTATUS);
        check_limit(statuses.clone().count() as u64, MAX_THREADS, "threads")?;
        let thread = |note: &Note| {
            let registers = bytes::words(note.content.part(112, 8 * self.cpu.register_count() as u64)?);
            Some(Thread { id: note.content.u32_at(32)?, name: String::new(), registers: registers.collect() })
        };
        let threads: Vec<Thread> = statuses.filter_map(thread).collect();
        let first = threads.first().ok_or(DumpError::Damaged("it contains no thread's registers"))?;
        Ok(Process {
            cpu: self.cpu,
            name: bytes::c_string(available(self.note(NT_PRPSINFO), 40, 16)),
            reason: self.reason(first.id),
            threads,
            mappings: self.mappings()?,
            auxiliary_vector: self.note(NT_AUXV).to_vec(),
            machine: Machine::default(),
            memory: Box::new(self),
        })
    }

    pub(crate) fn command_line(&self) -> &'a [u8] {
        available(self.note(NT_PRPSINFO), 56, 80)
    }

    fn note(&self, kind: NoteType) -> &'a [u8] {
        self.notes.iter().find(|note| note.kind == kind).map_or(&[], |note| note.content)
    }

    /// Returns why the core was written. The first thread in the file is the one that received the signal.
    fn reason(&self, thread: u32) -> Reason {
        let number = i32::from(self.note(NT_PRSTATUS).u16_at(12).unwrap_or(0));
        if number == 0 || number == SIGSTOP {
            return Reason::Hang { thread };
        }
        let info = Some(self.note(NT_SIGINFO)).filter(|info| info.u32_at(0) == Some(number as u32));
        let code = info.and_then(|info| info.u32_at(8)).map_or(SI_USER, |code| code as i32);
        let address = info.filter(|_| code > SI_USER).and_then(|info| info.u64_at(16)).unwrap_or(0);
        Reason::Signal { thread, number, code, address }
    }

    /// Merges the segments with the list of mapped files. Each may have mappings that the other lacks.
    fn mappings(&self) -> Result<Vec<Mapping>, DumpError> {
        let mut mappings = BTreeMap::new();
        for Segment { address, memory_size, flags, .. } in self.loads.iter().copied() {
            let range = address..address.saturating_add(memory_size);
            mappings.insert(address, Mapping { range, flags, file_offset: 0, path: String::new() });
        }
        let files = self.note(NT_FILE);
        let (count, page) = (files.u64_at(0).unwrap_or(0), files.u64_at(8).unwrap_or(0));
        check_limit(count, MAX_MAPPINGS, "mapped files")?;
        let paths = available(files, 16 + 24 * count, u64::MAX).split(|byte| *byte == 0);
        for (entry, path) in available(files, 16, 24 * count).chunks_exact(24).zip(paths) {
            let [start, end, pages] = [0, 8, 16].map(|offset| entry.u64_at(offset).unwrap_or(0));
            // gdb omits the segments that it could reload from the file, which include code.
            let flags = mappings.get(&start).map_or(Mapping::READ | Mapping::EXECUTE, |known| known.flags);
            let path = bytes::c_string(available(path, 0, MAX_NAME_BYTES as u64 / 2));
            mappings.insert(
                start,
                Mapping { range: start..end, flags, file_offset: pages.wrapping_mul(page), path },
            );
        }
        let mut mappings: Vec<Mapping> = mappings.into_values().filter(|it| !it.range.is_empty()).collect();
        mappings.dedup_by(|next, kept| next.range.start < kept.range.end);
        Ok(mappings)
    }
}

impl Memory for Core<'_> {
    fn read(&self, address: u64, length: u64) -> Cow<'_, [u8]> {
        let below = &self.loads[..self.loads.partition_point(|segment| segment.address <= address)];
        let bytes = |it: &Segment| {
            available(available(self.file, it.offset, it.file_size), address - it.address, length)
        };
        Cow::Borrowed(below.last().map_or(&[], bytes))
    }
}
