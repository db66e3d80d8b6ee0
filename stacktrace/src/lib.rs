//! Parses stack traces out of text, and defines the [`Trace`] type that the rest of Inquest uses. This crate is
//! internal to Inquest.
//!
//! [`parse_all`] works in three steps:
//!
//! 1. `preprocess` removes terminal codes, JSON wrapping and log prefixes.
//! 2. Each line is offered to every reader in `formats`. There is one reader for each trace format.
//! 3. `scan` chooses among the readers' results.
//!
//! Every lookahead is bounded, so the time is linear in the size of the text.
//!
//! To support a new trace format, follow the steps at the top of `formats/mod.rs`. Buckets are identified by hashes of
//! parsed traces, so a change to what an existing reader returns can move reports to other buckets.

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
