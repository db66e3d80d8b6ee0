//! Limits on the size of a text and of a trace.

/// The maximum size of a text to parse.
pub const MAX_TEXT_BYTES: usize = 16 << 20;
/// The maximum number of traces in one text.
pub const MAX_TRACES: usize = 10_000;
/// The maximum number of frames in a stack. A deeper stack keeps its innermost frames instead of being rejected,
/// because a stack overflow is a valid report.
pub const MAX_FRAMES: usize = 1024;
/// The maximum number of related stacks in a trace.
pub const MAX_RELATED: usize = 32;
/// The maximum number of threads in a trace, not counting the thread that failed.
pub const MAX_THREADS: usize = 4096;
/// The maximum number of modules in a trace.
pub const MAX_MODULES: usize = 1024;
/// The maximum number of values in a trace.
pub const MAX_VALUES: usize = 32;
/// The maximum length of a line. A longer line loses its middle, because the function and the file are at its ends.
pub const MAX_LINE_BYTES: usize = 16 << 10;
/// The maximum length of a name, a path or a message. A longer one is truncated.
pub const MAX_FIELD_BYTES: usize = 1024;
