//! Limits on dumps and symbol files.

/// The maximum size of a dump or a symbol file that is uploaded or unpacked from gzip. An uncompressed local file may
/// be larger.
pub const MAX_DUMP_BYTES: usize = 512 << 20;
pub const MAX_THREADS: usize = 8192;
pub const MAX_MODULES: usize = 8192;
pub const MAX_MAPPINGS: usize = 1 << 18;
/// The maximum size of a path or a thread name, as stored in a minidump.
pub const MAX_NAME_BYTES: usize = 4096;
