//! Limits on source maps and zip files.

/// The largest source map or script.
pub const MAX_SOURCE_MAP_BYTES: usize = 128 << 20;
/// The most positions that one source map may map.
pub const MAX_SEGMENTS: usize = 16 << 20;
/// The most files in one zip file.
pub const MAX_ZIP_FILES: usize = 50_000;
/// What all files of one zip file may unpack to.
pub const MAX_UNZIPPED_BYTES: u64 = 4 << 30;
