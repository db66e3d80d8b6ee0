//! Recognizes Apple's executables, libraries and dSYM files. A universal ("fat") file contains one slice for each
//! processor.

use symbolic_debuginfo::macho::MachArchive;

use crate::{
    SymbolError,
    error::{catch_panic, damaged},
};

const THIN_MAGICS: [[u8; 4]; 2] = [[0xcf, 0xfa, 0xed, 0xfe], [0xce, 0xfa, 0xed, 0xfe]];
const UNIVERSAL_MAGIC: [u8; 4] = [0xca, 0xfe, 0xba, 0xbe];
/// The maximum number of slices. A Java class file has the same magic number, but has its version, 45 or more, instead
/// of the count.
const MAX_SLICES: u32 = 32;

pub(super) fn is_macho(bytes: &[u8]) -> bool {
    THIN_MAGICS.iter().any(|magic| bytes.starts_with(magic)) || is_universal(bytes)
}

pub(super) fn is_universal(bytes: &[u8]) -> bool {
    let count = bytes.strip_prefix(&UNIVERSAL_MAGIC).and_then(|rest| rest.first_chunk());
    count.is_some_and(|count| (1..=MAX_SLICES).contains(&u32::from_be_bytes(*count)))
}

/// Returns the slices of a universal file. Any other file is returned as a single slice.
pub fn slices(bytes: &[u8]) -> Result<Vec<&[u8]>, SymbolError> {
    if !is_universal(bytes) {
        return Ok(vec![bytes]);
    }
    let read = || {
        let archive = MachArchive::parse(bytes).map_err(damaged)?;
        archive.objects().map(|object| object.map(|object| object.data()).map_err(damaged)).collect()
    };
    catch_panic(read).unwrap_or_else(|| Err(SymbolError::Damaged("its slices extend past its end".into())))
}
