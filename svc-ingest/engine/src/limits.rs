//! The limits on what a client may send. The limits on a trace's text and frames are in `inquest_stacktrace`.

use std::io::{self, Read};

use crate::ReadError;

/// The size of a report's text.
pub const TEXT_BYTES: usize = inquest_stacktrace::MAX_TEXT_BYTES;
/// The number of failures in a report's text.
pub const TEXT_FAILURES: usize = 1000;
/// The decompressed size of a minidump or a core file.
pub const DUMP_BYTES: usize = 256 << 20;
/// The total size of a report's attachments, not counting a full dump.
pub const ATTACHMENT_BYTES: usize = 8 << 20;
/// The size of a gzipped attachment once it is decompressed for scrubbing.
pub const DECOMPRESSED_ATTACHMENT_BYTES: usize = 64 << 20;
/// The number of attachments in one report.
pub const ATTACHMENTS: usize = 16;
/// The size of a Sentry event, or of a report without its text, dump and attachments.
pub const EVENT_BYTES: usize = 1 << 20;
/// The size of a request that may contain a dump, both before and after decompression.
pub const UPLOAD_BYTES: usize = DUMP_BYTES + TEXT_BYTES + ATTACHMENT_BYTES + EVENT_BYTES;
/// The size of an envelope that has its key only inside, and so must be read before it is authenticated.
pub const TUNNELLED_BYTES: usize = 16 << 20;
/// The size of a batch of crash keys, both before and after decompression.
pub const BATCH_BYTES: usize = 8 << 20;
/// The number of hits in a batch of crash keys.
pub const BATCH_ITEMS: usize = 10_000;
/// The size of an OpenTelemetry export, both before and after decompression. The OTLP specification recommends it.
pub const EXPORT_BYTES: usize = 64 << 20;
/// The memory that the parsed JSON and MessagePack of one envelope or form may take.
pub const TREE_BYTES: usize = 24 << 20;
/// The number of items in an envelope, or of parts in a form.
pub const PARTS: usize = 1000;
/// The size of the header of an envelope or of one of its items.
pub const HEADER_BYTES: usize = 16 << 10;
/// How deeply JSON or MessagePack may nest.
pub const NESTING: usize = 128;
/// The number of attributes in one report.
pub const ATTRIBUTES: usize = 64;
pub const ATTRIBUTE_KEY_BYTES: usize = 128;
pub const ATTRIBUTE_VALUE_BYTES: usize = 1024;
/// The number of parts in a fingerprint.
pub const FINGERPRINT_PARTS: usize = 16;
pub const FINGERPRINT_PART_BYTES: usize = 1024;
/// The number of breadcrumbs that are stored. The newest are kept.
pub const BREADCRUMBS: usize = 100;
pub const BREADCRUMB_BYTES: usize = 256;
/// The size of one local variable or one entry of an event's `extra`, including nested values.
pub const VARIABLE_BYTES: usize = 8 << 10;
/// The size of the body of the request that the failing program was serving.
pub const BODY_BYTES: usize = 32 << 10;
/// The number of source lines on each side of a frame's line.
pub const SOURCE_LINES: usize = 10;
pub const SOURCE_LINE_BYTES: usize = 512;
/// The size of the stack digest in a crash key.
pub const STACK_DIGEST_BYTES: usize = 64;

/// Fails if there are more than `limit` of `what`.
pub fn check_count(what: &'static str, count: usize, limit: usize) -> Result<(), ReadError> {
    if count > limit { Err(ReadError::TooMany { what, limit }) } else { Ok(()) }
}

/// Fails if `what` has more than `limit` bytes.
pub fn check_size(what: &'static str, bytes: usize, limit: usize) -> Result<(), ReadError> {
    if bytes > limit { Err(ReadError::TooLarge { what, limit }) } else { Ok(()) }
}

/// Reads a source to its end, and fails as soon as it has more than `max_bytes`.
pub fn read_at_most(source: impl Read, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > max_bytes {
        let message = format!("it is larger than the limit of {} MiB", max_bytes >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}
