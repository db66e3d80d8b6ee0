//! Checks that an uploaded file is a minidump or a core file.

use inquest_native::DumpFormat;

use crate::{Content, ReadError, encoding, limits};

/// This many bytes are enough to recognise a dump's format.
const DUMP_START_BYTES: usize = 4096;

/// Reads a dump from a form's field or an envelope's item. The dump may be compressed independently of the request.
pub(crate) fn read(bytes: &[u8]) -> Result<Content, ReadError> {
    limits::check_size("the dump", bytes.len(), limits::DUMP_BYTES)?;
    match is_dump(bytes) {
        true => Ok(Content::Dump(bytes.into())),
        false => Err(ReadError::malformed("the dump", "it is neither a minidump nor a core file")),
    }
}

/// Whether the bytes start like a minidump or a core file, compressed or not.
pub(crate) fn is_dump(bytes: &[u8]) -> bool {
    DumpFormat::of(&encoding::decode_start(encoding::of_dump(bytes), bytes, DUMP_START_BYTES)).is_some()
}
