//! Reads the headers and notes of 64-bit ELF, both in core files and in a process's memory.

use std::iter;

use crate::bytes::Fields;

pub(crate) const MAGIC: &[u8] = b"\x7fELF";
/// The magic number, followed by the bytes for "64-bit" and "little-endian".
pub(crate) const MAGIC_64: &[u8] = b"\x7fELF\x02\x01";
pub(crate) const SEGMENT_BYTES: u64 = 56;
pub(crate) const PT_LOAD: u32 = 1;
pub(crate) const PT_NOTE: u32 = 4;

/// A program header.
#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub(crate) kind: u32,
    pub(crate) flags: u32,
    pub(crate) offset: u64,
    pub(crate) address: u64,
    pub(crate) file_size: u64,
    pub(crate) memory_size: u64,
}

pub(crate) struct Note<'a> {
    pub(crate) owner: &'a [u8],
    pub(crate) kind: u32,
    pub(crate) content: &'a [u8],
}

/// Returns the offset and the number of a file's program headers.
pub(crate) fn segment_table(file: &[u8]) -> Option<(u64, u64)> {
    let count = match file.u16_at(56)? {
        // A larger count is stored in the first section header.
        u16::MAX => file.size_at(file.u64_at(40)?.checked_add(44)?)?,
        count => count.into(),
    };
    Some((file.u64_at(32)?, count))
}

pub(crate) fn segments(table: &[u8]) -> impl Iterator<Item = Segment> {
    table.chunks_exact(SEGMENT_BYTES as usize).filter_map(|entry| {
        Some(Segment {
            kind: entry.u32_at(0)?,
            flags: entry.u32_at(4)?,
            offset: entry.u64_at(8)?,
            address: entry.u64_at(16)?,
            file_size: entry.u64_at(32)?,
            memory_size: entry.u64_at(40)?,
        })
    })
}

/// Returns the notes of a segment, stopping at the first truncated note.
pub(crate) fn notes(segment: &[u8]) -> impl Iterator<Item = Note<'_>> {
    let mut next = 0;
    iter::from_fn(move || {
        let (owner_size, size) = (segment.size_at(next)?, segment.size_at(next + 4)?);
        let start = next + 12 + owner_size.next_multiple_of(4);
        let note = Note {
            owner: segment.part(next + 12, owner_size)?,
            kind: segment.u32_at(next + 8)?,
            content: segment.part(start, size)?,
        };
        next = start + size.next_multiple_of(4);
        Some(note)
    })
}
