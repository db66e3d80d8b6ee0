//! Everything that reads a dump or a symbol file, behind one call each, for fuzzers and property tests.
//! A panic is a fault.

use crate::{Analysis, DumpError, MAX_DUMP_BYTES, SymbolError, Symbols};

/// Checks, finds the private regions of, and unwinds a minidump or a core file.
pub fn dump(bytes: &[u8]) -> Result<Analysis, DumpError> {
    let mut end = 0;
    for region in crate::private_regions(bytes) {
        assert!(end <= region.range.start && region.range.end <= bytes.len(), "{region:?} is misplaced");
        end = region.range.end;
    }
    crate::inspect(bytes)?;
    let nothing: &[std::sync::Arc<Symbols>] = &[];
    let portable = crate::portable(bytes, &nothing)?;
    assert!(portable.len() <= bytes.len() + MAX_DUMP_BYTES, "the dump grew without bound");
    crate::unwind(bytes, &nothing)
}

/// Converts a symbol file and looks addresses up in it. Gives how many of them have a name.
pub fn symbols(bytes: &[u8]) -> Result<usize, SymbolError> {
    let symbols = Symbols::convert(crate::slices(bytes)?.first().copied().unwrap_or_default())?;
    let offsets = (0..0x4000).step_by(0x40).chain([u32::MAX.into(), u64::MAX]);
    Ok(offsets.filter(|offset| !symbols.locations(*offset).is_empty()).count())
}
