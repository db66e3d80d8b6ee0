//! The limits on what a client sends. Those of a trace's text and frames are in `inquest_stacktrace`.

use std::io::{self, Read};

use crate::ReadError;

/// A report's text.
pub const TEXT_BYTES: usize = inquest_stacktrace::MAX_TEXT_BYTES;
/// The failures in a report's text.
pub const TEXT_FAILURES: usize = 1000;
/// A minidump or a core file, unpacked.
pub const DUMP_BYTES: usize = 256 << 20;
/// The attachments of one report together, but for a full dump.
pub const ATTACHMENT_BYTES: usize = 8 << 20;
/// An attachment in gzip, once it is unpacked to be scrubbed.
pub const DECOMPRESSED_ATTACHMENT_BYTES: usize = 64 << 20;
/// The attachments of one report.
pub const ATTACHMENTS: usize = 16;
/// A Sentry event, or all of a report beside its text, its dump and its attachments.
pub const EVENT_BYTES: usize = 1 << 20;
/// A request that may hold a dump, before and after it is unpacked.
pub const UPLOAD_BYTES: usize = DUMP_BYTES + TEXT_BYTES + ATTACHMENT_BYTES + EVENT_BYTES;
/// An envelope whose key is only inside it, and which must therefore be read before it is trusted.
pub const TUNNELLED_BYTES: usize = 16 << 20;
/// A batch of labels, before and after it is unpacked.
pub const BATCH_BYTES: usize = 8 << 20;
/// The hits in a batch of labels.
pub const BATCH_ITEMS: usize = 10_000;
/// An export of OpenTelemetry, before and after it is unpacked. OTLP's specification recommends this size.
pub const EXPORT_BYTES: usize = 64 << 20;
/// The memory that the parsed JSON and MessagePack of one envelope or form may take.
pub const TREE_BYTES: usize = 24 << 20;
/// The items of an envelope, or the parts of a form.
pub const PARTS: usize = 1000;
/// The header of an envelope, an item or a part.
pub const HEADER_BYTES: usize = 16 << 10;
/// How deeply JSON or MessagePack may nest.
pub const NESTING: usize = 128;
/// A report's attributes.
pub const ATTRIBUTES: usize = 64;
pub const ATTRIBUTE_KEY_BYTES: usize = 128;
pub const ATTRIBUTE_VALUE_BYTES: usize = 1024;
/// The parts of a fingerprint.
pub const FINGERPRINT_PARTS: usize = 16;
pub const FINGERPRINT_PART_BYTES: usize = 1024;
/// The last breadcrumbs that are kept.
pub const BREADCRUMBS: usize = 100;
pub const BREADCRUMB_BYTES: usize = 256;
/// One local variable, or one entry of an event's `extra`, with all that is inside it.
pub const VARIABLE_BYTES: usize = 8 << 10;
/// The body of the request that a program was serving.
pub const BODY_BYTES: usize = 32 << 10;
/// The lines of source on each side of a frame's line.
pub const SOURCE_LINES: usize = 10;
pub const SOURCE_LINE_BYTES: usize = 512;
/// A label's digest of its stack.
pub const STACK_DIGEST_BYTES: usize = 64;

/// Refuses more than `limit` of `what`.
pub fn check_count(what: &'static str, count: usize, limit: usize) -> Result<(), ReadError> {
    if count > limit { Err(ReadError::TooMany { what, limit }) } else { Ok(()) }
}

/// Refuses `what` if it has more than `limit` bytes.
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
