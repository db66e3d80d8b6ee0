//! Limits on how much of a repository is read.

/// The most commits in a range.
pub const MAX_RANGE_COMMITS: usize = 5_000;
/// The most files in one commit.
pub(crate) const MAX_FILES: usize = 1_000_000;
/// The deepest nesting of directories that is read.
pub(crate) const MAX_DIRECTORY_DEPTH: usize = 128;
/// A larger file is treated as binary, so only its path is searched.
pub(crate) const MAX_TEXT_FILE_BYTES: u64 = 4 << 20;
