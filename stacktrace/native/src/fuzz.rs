//! Entry points for fuzzers and property tests, which exercise all code that reads a dump or a symbol file. Any panic
//! is a bug.

use crate::{Analysis, DumpError, MAX_DUMP_BYTES, SymbolError, Symbols};

/// Finds the private regions of a minidump or a core file, and then inspects, converts and unwinds it.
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

/// Converts a symbol file and looks up addresses in it. Returns how many of them have a name.
pub fn symbols(bytes: &[u8]) -> Result<usize, SymbolError> {
    let symbols = Symbols::convert(crate::slices(bytes)?.first().copied().unwrap_or_default())?;
    let offsets = (0..0x4000).step_by(0x40).chain([u32::MAX.into(), u64::MAX]);
    Ok(offsets.filter(|offset| !symbols.locations(*offset).is_empty()).count())
}
