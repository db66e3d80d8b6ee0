//! Reads a minidump's directory and lists directly, so that they can be checked before rust-minidump parses them.

use crate::{
    DumpError, MAX_MAPPINGS, MAX_MODULES, MAX_NAME_BYTES, MAX_THREADS,
    bytes::{Fields, available},
    error::check_limit,
};

pub(crate) const MAGIC: &[u8] = b"MDMP";
pub(crate) const HEADER_BYTES: usize = 32;
pub(crate) const ENTRY_BYTES: usize = 12;
const MAX_STREAMS: usize = 1024;

pub(crate) const THREADS: u32 = 3;
pub(crate) const MODULES: u32 = 4;
pub(crate) const MEMORY: u32 = 5;
pub(crate) const EXCEPTION: u32 = 6;
pub(crate) const SYSTEM_INFO: u32 = 7;
pub(crate) const MEMORY_64: u32 = 9;
pub(crate) const COMMENT: u32 = 10;
pub(crate) const WIDE_COMMENT: u32 = 11;
pub(crate) const UNLOADED_MODULES: u32 = 14;
pub(crate) const MEMORY_INFO: u32 = 16;
pub(crate) const THREAD_NAMES: u32 = 24;
pub(crate) const LINUX_CPU_INFO: u32 = 0x4767_0003;
pub(crate) const LINUX_RELEASE: u32 = 0x4767_0005;
pub(crate) const LINUX_COMMAND_LINE: u32 = 0x4767_0006;
pub(crate) const LINUX_ENVIRONMENT: u32 = 0x4767_0007;
pub(crate) const LINUX_MAPS: u32 = 0x4767_0009;
/// Inquest's own stream: concatenated Breakpad symbol files that cover the frames on the stacks.
pub(crate) const EMBEDDED_SYMBOLS: u32 = 0x4951_0001;

pub(crate) const THREAD_BYTES: usize = 48;
pub(crate) const MODULE_BYTES: usize = 108;

pub(crate) fn directory(dump: &[u8]) -> Option<&[u8]> {
    dump.part(dump.size_at(12)?, dump.size_at(8)? * ENTRY_BYTES as u64)
}

/// Returns each stream's kind and content. The content is shorter than declared if the file is truncated.
pub(crate) fn all(dump: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    let entries = directory(dump).unwrap_or_default().chunks_exact(ENTRY_BYTES).take(MAX_STREAMS);
    entries.filter_map(|entry| Some((entry.u32_at(0)?, located(dump, entry, 4))))
}

/// Returns the last stream of a kind, as rust-minidump does. A missing stream is empty.
pub(crate) fn find(dump: &[u8], kind: u32) -> &[u8] {
    all(dump).filter(|stream| stream.0 == kind).last().map_or(&[], |stream| stream.1)
}

/// Returns the entries of a list stream. They follow its count, which some writers pad to eight bytes.
pub(crate) fn entries(dump: &[u8], kind: u32, size: usize) -> impl ExactSizeIterator<Item = &[u8]> {
    let list = find(dump, kind);
    list[list.len() % size..].chunks_exact(size)
}

/// Follows the location descriptor (a size and a file offset) at `offset` in a record.
pub(crate) fn located<'a>(dump: &'a [u8], record: &[u8], offset: u64) -> &'a [u8] {
    available(dump, record.size_at(offset + 4).unwrap_or(0), record.size_at(offset).unwrap_or(0))
}

/// Returns the bytes of the length-prefixed UTF-16 string at an offset.
pub(crate) fn string(dump: &[u8], start: Option<u64>) -> &[u8] {
    start.and_then(|start| dump.part(start.checked_add(4)?, dump.size_at(start)?)).unwrap_or_default()
}

/// Returns the address and content of each block of captured memory.
pub(crate) fn memory(dump: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    let described = |entry: &[u8], offset| Some((entry.u64_at(offset)?, located(dump, entry, offset + 8)));
    let stacks = entries(dump, THREADS, THREAD_BYTES).filter_map(move |entry| described(entry, 24));
    let listed = entries(dump, MEMORY, 16).filter_map(move |entry| described(entry, 0));
    let whole = find(dump, MEMORY_64);
    let consecutive = whole.chunks_exact(16).skip(1).scan(whole.u64_at(8).unwrap_or(0), |start, entry| {
        let bytes = available(dump, *start, entry.u64_at(8)?);
        *start = start.saturating_add(entry.u64_at(8)?);
        Some((entry.u64_at(0)?, bytes))
    });
    stacks.chain(listed).chain(consecutive)
}

/// Whether the file ends before one of its streams does.
pub(crate) fn is_truncated(dump: &[u8]) -> bool {
    let mut entries = directory(dump).unwrap_or_default().chunks_exact(ENTRY_BYTES);
    entries.any(|entry| Some(located(dump, entry, 4).len() as u64) != entry.size_at(4))
}

/// Rejects a minidump that exceeds a limit or lacks a stream that every trace needs.
pub(crate) fn check(dump: &[u8]) -> Result<(), DumpError> {
    let directory = directory(dump).ok_or(DumpError::Damaged("its directory of streams is missing"))?;
    check_limit((directory.len() / ENTRY_BYTES) as u64, MAX_STREAMS, "streams")?;
    let count = |kind, size| entries(dump, kind, size).len() as u64;
    check_limit(count(THREADS, THREAD_BYTES).max(count(THREAD_NAMES, 12)), MAX_THREADS, "threads")?;
    check_limit(count(MODULES, MODULE_BYTES), MAX_MODULES, "modules")?;
    let blocks = count(MEMORY, 16).max(count(MEMORY_64, 16)).max(count(MEMORY_INFO, 48));
    check_limit(blocks, MAX_MAPPINGS, "memory regions")?;
    check_limit(find(dump, LINUX_MAPS).len() as u64, 256 * MAX_MAPPINGS, "bytes of memory map")?;

    // Many entries may point to the same long name, and the parser would copy it for each of them.
    let of_module = |entry: &[u8]| string(dump, entry.size_at(20)).len().max(located(dump, entry, 76).len());
    let of_thread = |entry: &[u8]| string(dump, entry.u64_at(4)).len();
    let lengths = entries(dump, MODULES, MODULE_BYTES).map(of_module);
    let longest = lengths.chain(entries(dump, THREAD_NAMES, 12).map(of_thread)).max();
    check_limit(longest.unwrap_or(0) as u64, MAX_NAME_BYTES, "bytes in a name")?;

    if find(dump, SYSTEM_INFO).is_empty() {
        return Err(DumpError::Damaged("it does not identify the processor"));
    }
    if count(THREADS, THREAD_BYTES) == 0 && find(dump, EXCEPTION).is_empty() {
        return Err(DumpError::Damaged("it contains no thread's registers"));
    }
    Ok(())
}

/// Returns a copy with no threads, and with only the streams that explain an exception. rust-minidump's processor has
/// no limits of its own, and this leaves it no stacks to walk.
pub(crate) fn exception_only(dump: &[u8]) -> Option<Vec<u8>> {
    let mut copy = dump.to_vec();
    copy.extend_from_slice(&[0; 4]);
    let empty_list = [4, u32::try_from(dump.len()).ok()?].map(u32::to_le_bytes).concat();
    let start = dump.size_at(12)? as usize;
    for entry in copy[start..][..directory(dump)?.len()].chunks_exact_mut(ENTRY_BYTES) {
        match entry.u32_at(0)? {
            THREADS => entry[4..].copy_from_slice(&empty_list),
            EXCEPTION | SYSTEM_INFO | MEMORY | MEMORY_64 | MEMORY_INFO => {}
            // The processor would print a warning if the dump had both kinds of memory map.
            LINUX_MAPS if find(dump, MEMORY_INFO).is_empty() => {}
            _ => entry.fill(0),
        }
    }
    Some(copy)
}
