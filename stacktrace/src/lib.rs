//! Stack traces as text, turned into frames. This crate is internal to Inquest.
//!
//! A text is first made plain (`text`), then freed of log prefixes (`prefix`). Each line is then offered to
//! the readers in `formats`, and `scan` chooses among their readings. Every look ahead is bounded, so the time
//! is linear in the text's size.

mod compare;
mod context;
mod corruption;
mod error;
mod escapes;
mod exceptions;
mod fault;
mod format;
mod formats;
mod limits;
mod names;
mod packages;
mod parse;
mod path_index;
mod paths;
mod preprocess;
mod print;
mod reader;
mod scan;
mod text;
mod threads;
mod trace;
mod truncate;
mod variables;
mod wrappers;

pub use compare::{Call, Comparison, Failure, Match, compare, message_pattern};
pub use context::{Context, FrameContext, MAX_CONTEXT_BYTES, Request};
pub use corruption::Corruption;
pub use error::ParseError;
pub use escapes::unescape;
pub use fault::{FaultKind, HANG};
pub use format::Format;
pub use limits::{
    MAX_FIELD_BYTES, MAX_FRAMES, MAX_LINE_BYTES, MAX_MODULES, MAX_RELATED, MAX_TEXT_BYTES, MAX_THREADS,
    MAX_TRACES, MAX_VALUES,
};
pub use names::short_name;
pub use packages::{Ecosystem, Package, PackagePath, is_same_package, jvm_project, name_and_version};
pub use parse::{parse, parse_all};
pub use path_index::{PathIndex, Resolution};
pub use paths::{file_name, is_system_header};
pub use print::report_text;
pub use reader::native::function_name;
pub use threads::WaitChain;
pub use trace::{
    Cause, Evidence, Frame, Module, RelatedStack, ReportKind, Role, Thread, ThreadState, Trace, Unwound,
    Value,
};
pub use variables::fill_variables;
