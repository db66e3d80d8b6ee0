//! Chooses which parts of a process's memory go into its minidump.

use std::ops::Range;

use super::{
    process::{Mapping, MemoryBlock, PAGE_BYTES, Process},
    write,
};
use crate::signal_frame::SignalFrame;

/// How much of the stack is captured for the failed thread, and for each other thread.
const FAILED_STACK_BYTES: u64 = 2 << 20;
const OTHER_STACK_BYTES: u64 = 128 << 10;
/// The limit for all stacks together. Past it, each further thread gets one page.
const ALL_STACKS_BYTES: u64 = 12 << 20;
/// How far below its stack a thread's stack pointer may be after an overflow.
const MAX_OVERFLOW_BYTES: u64 = 8 << 20;
/// How much memory is captured on each side of the failing instruction and of a lock.
const CONTEXT_BYTES: u64 = 64;
/// The auxiliary vector's key for the address of the kernel's random bytes. Only the arguments and the environment are
/// above that address.
const AT_RANDOM: u64 = 25;

impl Process<'_> {
    /// Writes a minidump with the memory that unwinding needs: the stacks, the locks and the failing instruction.
    pub(crate) fn minidump(&self) -> Vec<u8> {
        write::minidump(self, &self.blocks(self.needed_ranges()))
    }

    /// Writes a minidump that also has as much writable memory as fits in about `max_bytes`.
    pub(super) fn full_minidump(&self, max_bytes: u64) -> Vec<u8> {
        let mut ranges = self.needed_ranges();
        let mut remaining = max_bytes.saturating_sub(ranges.iter().map(|it| it.end - it.start).sum());
        let writable = self.mappings.iter().filter(|it| it.allows(Mapping::WRITE));
        let mut writable: Vec<Range<u64>> =
            writable.map(|it| self.below_environment(it.range.clone())).collect();
        writable.sort_by_key(|range| range.end - range.start);
        for range in writable {
            let length = remaining.min(range.end - range.start);
            remaining -= length;
            ranges.push(range.start..range.start + length);
        }
        write::minidump(self, &self.blocks(ranges))
    }

    fn needed_ranges(&self) -> Vec<Range<u64>> {
        let mut ranges = Vec::new();
        let mut remaining = ALL_STACKS_BYTES;
        for thread in &self.threads {
            let has_failed = thread.id == self.reason.thread();
            let limit =
                if has_failed { FAILED_STACK_BYTES } else { remaining.clamp(PAGE_BYTES, OTHER_STACK_BYTES) };
            let stack = self.stack(self.cpu.stack_pointer(thread), limit);
            let interrupted = stack.as_ref().and_then(|stack| self.interrupted_stack(stack, limit));
            for range in stack.into_iter().chain(interrupted) {
                remaining = remaining.saturating_sub(range.end - range.start);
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
            .take_while(|it| it.range.start <= pointer.saturating_add(MAX_OVERFLOW_BYTES))
            .take(4)
            .find(|it| it.allows(Mapping::WRITE))?;
        // Include the red zone: a leaf function may save registers just below the stack pointer.
        let start = (pointer.saturating_sub(128) & !15).max(mapping.range.start);
        Some(self.below_environment(start..mapping.range.end.min(start.saturating_add(limit))))
    }

    /// If a thread is running a signal handler on an alternate stack, returns the stack that was interrupted.
    fn interrupted_stack(&self, stack: &Range<u64>, limit: u64) -> Option<Range<u64>> {
        let bytes = self.memory.read(stack.start, (stack.end - stack.start).min(OTHER_STACK_BYTES));
        let frames = (0..bytes.len()).step_by(16).filter_map(|offset| SignalFrame::at(&bytes[offset..]));
        let pointer = frames.map(|frame| frame.stack_pointer()).find(|pointer| !stack.contains(pointer))?;
        self.stack(pointer, limit)
    }

    /// Ends a range below the environment, which contains secrets and does not help to explain a crash.
    fn below_environment(&self, range: Range<u64>) -> Range<u64> {
        range.start..self.auxiliary(AT_RANDOM).filter(|top| range.contains(top)).unwrap_or(range.end)
    }

    fn around(&self, address: u64) -> Option<Range<u64>> {
        let within = &self.mappings_from(address).next().filter(|it| it.range.contains(&address))?.range;
        let start = address.saturating_sub(CONTEXT_BYTES).max(within.start);
        Some(start..address.saturating_add(CONTEXT_BYTES).min(within.end))
    }

    /// Returns the mappings that end above an address.
    fn mappings_from(&self, address: u64) -> impl Iterator<Item = &Mapping> {
        self.mappings[self.mappings.partition_point(|it| it.range.end <= address)..].iter()
    }

    /// Reads the ranges. Overlapping ranges are merged, because a minidump must not contain overlaps.
    fn blocks(&self, mut ranges: Vec<Range<u64>>) -> Vec<MemoryBlock<'_>> {
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        let read = |it: Range<u64>| MemoryBlock {
            address: it.start,
            bytes: self.memory.read(it.start, it.end - it.start),
        };
        ranges.into_iter().map(read).filter(|block| !block.bytes.is_empty()).collect()
    }
}
