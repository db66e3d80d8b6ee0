//! A Linux process, from a core file or stopped under a tracer, written as a minidump. So one unwinder
//! serves them all, and a core of gigabytes travels as kilobytes.

pub(crate) mod core;
mod cpu;
mod live;
mod modules;
mod write;

use std::{borrow::Cow, ops::Range};

pub use cpu::Cpu;
pub use live::Stopped;
pub(crate) use write::{HANG_CODE, append_stream};

use crate::{bytes, signal_frame::SignalFrame};

/// How much of the stack of the thread that failed is kept, and how much of any other.
const FAILED_STACK_BYTES: u64 = 2 << 20;
const OTHER_STACK_BYTES: u64 = 128 << 10;
/// All stacks together. Past it, each further thread keeps one page.
const ALL_STACKS_BYTES: u64 = 12 << 20;
/// How far below its stack a thread's stack pointer may be after an overflow.
const OVERFLOW_REACH: u64 = 8 << 20;
/// Kept on each side of the failing instruction and of a lock.
const CONTEXT_BYTES: u64 = 64;
const PAGE_BYTES: u64 = 4096;
/// The kernel's key for the address of random bytes, above which lie only arguments and the environment.
const AT_RANDOM: u64 = 25;

/// A thread that is not running.
#[derive(Clone, Debug)]
pub struct Thread {
    pub id: u32,
    pub name: String,
    /// In the kernel's order, as `NT_PRSTATUS` has them.
    pub registers: Vec<u64>,
}

/// Why a process was captured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Signal {
        thread: u32,
        number: i32,
        code: i32,
        address: u64,
    },
    /// It made no progress, or somebody asked.
    Hang {
        thread: u32,
    },
}

impl Reason {
    pub fn thread(self) -> u32 {
        let (Self::Signal { thread, .. } | Self::Hang { thread }) = self;
        thread
    }
}

#[derive(Clone, Debug)]
struct Mapping {
    range: Range<u64>,
    /// As ELF has them: 4 to read, 2 to write, 1 to execute.
    flags: u32,
    file_offset: u64,
    /// Empty unless a file is mapped.
    path: String,
}

impl Mapping {
    const READ: u32 = 4;
    const WRITE: u32 = 2;
    const EXECUTE: u32 = 1;

    fn allows(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }
}

trait Memory {
    /// The bytes from `address` on, which are fewer than `length` where the rest cannot be read.
    fn read(&self, address: u64, length: u64) -> Cow<'_, [u8]>;
}

/// A part of a process's memory.
struct Piece<'a> {
    address: u64,
    bytes: Cow<'a, [u8]>,
}

pub(crate) struct Process<'a> {
    cpu: Cpu,
    /// The executable's name, for when no mapping gives it.
    name: String,
    threads: Vec<Thread>,
    reason: Reason,
    /// In the order of their addresses.
    mappings: Vec<Mapping>,
    auxiliary_vector: Vec<u8>,
    memory: Box<dyn Memory + 'a>,
    machine: Machine,
}

/// What is known of the machine. A core file says nothing of it.
#[derive(Default)]
struct Machine {
    /// Seconds since 1970.
    time: u32,
    kernel: String,
    cpu_count: u8,
    /// The first processor's part of `/proc/cpuinfo`.
    cpu_info: String,
    os_release: String,
}

impl Process<'_> {
    /// A minidump with what unwinding needs: stacks, locks and the failing instruction.
    pub(crate) fn minidump(&self) -> Vec<u8> {
        write::minidump(self, &self.pieces(self.needed_ranges()))
    }

    /// A minidump that also has writable memory, as much as fits into about `max_bytes`.
    fn full_minidump(&self, max_bytes: u64) -> Vec<u8> {
        let mut ranges = self.needed_ranges();
        let mut room = max_bytes.saturating_sub(ranges.iter().map(|it| it.end - it.start).sum());
        let writable = self.mappings.iter().filter(|it| it.allows(Mapping::WRITE));
        let mut writable: Vec<Range<u64>> =
            writable.map(|it| self.below_environment(it.range.clone())).collect();
        writable.sort_by_key(|range| range.end - range.start);
        for range in writable {
            let length = room.min(range.end - range.start);
            room -= length;
            ranges.push(range.start..range.start + length);
        }
        write::minidump(self, &self.pieces(ranges))
    }

    fn needed_ranges(&self) -> Vec<Range<u64>> {
        let mut ranges = Vec::new();
        let mut room = ALL_STACKS_BYTES;
        for thread in &self.threads {
            let has_failed = thread.id == self.reason.thread();
            let limit =
                if has_failed { FAILED_STACK_BYTES } else { room.clamp(PAGE_BYTES, OTHER_STACK_BYTES) };
            let stack = self.stack(self.cpu.stack_pointer(thread), limit);
            let interrupted = stack.as_ref().and_then(|stack| self.interrupted_stack(stack, limit));
            for range in stack.into_iter().chain(interrupted) {
                room = room.saturating_sub(range.end - range.start);
                ranges.push(range);
            }
            ranges.extend(self.cpu.futex(thread).and_then(|lock| self.around(lock)));
            ranges.extend(has_failed.then(|| self.around(self.cpu.program_counter(thread))).flatten());
        }
        ranges
    }

    fn stack(&self, pointer: u64, limit: u64) -> Option<Range<u64>> {
        let mapping = self
            .mappings_from(pointer)
            .take_while(|it| it.range.start <= pointer.saturating_add(OVERFLOW_REACH))
            .take(4)
            .find(|it| it.allows(Mapping::WRITE))?;
        // A function that calls no other may keep saved registers just below the pointer.
        let start = (pointer.saturating_sub(128) & !15).max(mapping.range.start);
        Some(self.below_environment(start..mapping.range.end.min(start.saturating_add(limit))))
    }

    /// The stack that a thread left, if it runs a signal handler on another.
    fn interrupted_stack(&self, stack: &Range<u64>, limit: u64) -> Option<Range<u64>> {
        let bytes = self.memory.read(stack.start, (stack.end - stack.start).min(OTHER_STACK_BYTES));
        let frames = (0..bytes.len()).step_by(16).filter_map(|offset| SignalFrame::at(&bytes[offset..]));
        let pointer = frames.map(|frame| frame.stack_pointer()).find(|pointer| !stack.contains(pointer))?;
        self.stack(pointer, limit)
    }

    /// The environment holds secrets and explains no crash, so it stays out of the dump.
    fn below_environment(&self, range: Range<u64>) -> Range<u64> {
        range.start..self.auxiliary(AT_RANDOM).filter(|top| range.contains(top)).unwrap_or(range.end)
    }

    fn around(&self, address: u64) -> Option<Range<u64>> {
        let within = &self.mappings_from(address).next().filter(|it| it.range.contains(&address))?.range;
        let start = address.saturating_sub(CONTEXT_BYTES).max(within.start);
        Some(start..address.saturating_add(CONTEXT_BYTES).min(within.end))
    }

    /// The mappings that end above an address.
    fn mappings_from(&self, address: u64) -> impl Iterator<Item = &Mapping> {
        self.mappings[self.mappings.partition_point(|it| it.range.end <= address)..].iter()
    }

    /// Reads ranges, joining those that overlap, since a minidump's must not.
    fn pieces(&self, mut ranges: Vec<Range<u64>>) -> Vec<Piece<'_>> {
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        let read = |it: Range<u64>| Piece {
            address: it.start,
            bytes: self.memory.read(it.start, it.end - it.start),
        };
        ranges.into_iter().map(read).filter(|piece| !piece.bytes.is_empty()).collect()
    }

    fn auxiliary(&self, key: u64) -> Option<u64> {
        let mut words = bytes::words(&self.auxiliary_vector).take(256);
        std::iter::from_fn(|| words.next().zip(words.next()))
            .find(|entry| entry.0 == key)
            .map(|entry| entry.1)
    }
}
