//! Limits on the size of a text and of a trace.

/// The longest text that is read.
pub const MAX_TEXT_BYTES: usize = 16 << 20;
/// The most traces that one text may hold.
pub const MAX_TRACES: usize = 10_000;
/// A deeper stack keeps this many of its innermost frames, since an overflowed stack is a valid report.
pub const MAX_FRAMES: usize = 1024;
/// The most related stacks that a trace keeps.
pub const MAX_RELATED: usize = 32;
/// The most other threads that a trace keeps.
pub const MAX_THREADS: usize = 4096;
/// The most modules that a trace keeps.
pub const MAX_MODULES: usize = 1024;
/// The most values that a trace keeps.
pub const MAX_VALUES: usize = 32;
/// A longer line keeps its two ends, where the function and the file are.
pub const MAX_LINE_BYTES: usize = 16 << 10;
/// A longer name, path or message is cut.
pub const MAX_FIELD_BYTES: usize = 1024;
