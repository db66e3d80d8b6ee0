//! Limits on dumps and symbol files.

/// The largest dump or symbol file that is sent, or unpacked from gzip. A file on the disk may be larger.
pub const MAX_DUMP_BYTES: usize = 512 << 20;
pub const MAX_THREADS: usize = 8192;
pub const MAX_MODULES: usize = 8192;
pub const MAX_MAPPINGS: usize = 1 << 18;
/// The longest path or name of a thread, as a minidump stores it.
pub const MAX_NAME_BYTES: usize = 4096;
