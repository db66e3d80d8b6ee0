//! Reads the headers and notes of 64-bit little-endian ELF, both in core files and in a process's memory.
//!
//! The data is often truncated, so this uses `object` on one header or note at a time instead of on a whole file.

use object::{
    LittleEndian,
    elf::{ELFMAG, FileHeader64, NoteType, ProgramHeader64, ProgramType},
    pod,
    read::elf::{FileHeader, NoteIterator, ProgramHeader},
};

pub(crate) type Header = FileHeader64<LittleEndian>;

pub(crate) const MAGIC: &[u8] = &ELFMAG;
pub(crate) const HEADER_BYTES: usize = size_of::<Header>();
pub(crate) const SEGMENT_BYTES: u64 = size_of::<ProgramHeader64<LittleEndian>>() as u64;
const NOTE_ALIGNMENT: u64 = 4;

/// A program header.
#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub(crate) kind: ProgramType,
    pub(crate) flags: u32,
    pub(crate) offset: u64,
    pub(crate) address: u64,
    pub(crate) file_size: u64,
    pub(crate) memory_size: u64,
}

pub(crate) struct Note<'a> {
    /// The note's name, without the trailing NUL.
    pub(crate) owner: &'a [u8],
    pub(crate) kind: NoteType,
    pub(crate) content: &'a [u8],
}

/// Returns the file header, if the file is 64-bit little-endian ELF.
pub(crate) fn header(file: &[u8]) -> Option<&Header> {
    Header::parse(file).ok().filter(|header| header.is_little_endian())
}

/// Returns the offset and the number of a file's program headers. The headers themselves need not be in `file`.
pub(crate) fn segment_table(file: &[u8]) -> Option<(u64, u64)> {
    let header = header(file)?;
    Some((header.e_phoff(LittleEndian), u64::from(header.phnum(LittleEndian, file).ok()?)))
}

/// Returns the complete program headers in a table that may be truncated.
pub(crate) fn segments(table: &[u8]) -> impl Iterator<Item = Segment> {
    table.chunks_exact(SEGMENT_BYTES as usize).filter_map(|bytes| {
        let (entry, _) = pod::from_bytes::<ProgramHeader64<LittleEndian>>(bytes).ok()?;
        Some(Segment {
            kind: entry.p_type(LittleEndian),
            flags: entry.p_flags(LittleEndian).0,
            offset: entry.p_offset(LittleEndian),
            address: entry.p_vaddr(LittleEndian),
            file_size: entry.p_filesz(LittleEndian),
            memory_size: entry.p_memsz(LittleEndian),
        })
    })
}

/// Returns the notes of a segment, stopping at the first truncated note.
pub(crate) fn notes(segment: &[u8]) -> impl Iterator<Item = Note<'_>> {
    let notes = NoteIterator::<Header>::new(LittleEndian, NOTE_ALIGNMENT, segment).into_iter().flatten();
    notes.map_while(Result::ok).map(|note| Note {
        owner: note.name(),
        kind: note.n_type(LittleEndian),
        content: note.desc(),
    })
}
