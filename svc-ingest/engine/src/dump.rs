//! Checks that an uploaded file is a minidump or a core file.

use inquest_native::DumpFormat;

use crate::{Content, ReadError, encoding, limits};

/// Enough of a dump to tell its format.
const DUMP_START_BYTES: usize = 4096;

/// A dump from a field or an item, which may be packed by itself.
pub(crate) fn read(bytes: &[u8]) -> Result<Content, ReadError> {
    limits::check_size("the dump", bytes.len(), limits::DUMP_BYTES)?;
    match DumpFormat::of(&encoding::decode_start("", bytes, DUMP_START_BYTES)) {
        Some(_) => Ok(Content::Dump(bytes.into())),
        None => Err(ReadError::malformed("the dump", "it starts as neither a minidump nor a core file does")),
    }
}
