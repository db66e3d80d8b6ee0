//! Limits on source maps and zip files.

/// The maximum size of a source map or a script.
pub const MAX_SOURCE_MAP_BYTES: usize = 128 << 20;
/// The maximum number of segments (mapped positions) in a source map.
pub const MAX_SEGMENTS: usize = 16 << 20;
/// The maximum number of files in a zip file.
pub const MAX_ZIP_FILES: usize = 50_000;
/// The maximum total unpacked size of a zip file.
pub const MAX_UNZIPPED_BYTES: u64 = 4 << 30;
