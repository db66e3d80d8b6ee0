//! Internal to Inquest: running instrumented programs in the sandbox.

mod affinity;
mod arena;
mod config;
mod error;
mod evaluate;
mod external_accesses;
mod layout;
mod memory;
mod names;
mod native;
mod process_reuse;
mod program;
mod runner;
mod server;
mod symbols;
mod trace;
mod workspace;

pub use config::RunnerConfig;
pub use error::{LoadError, RunError};
pub use external_accesses::ExternalAccesses;
pub use inquest_symex_abi::expr::{ExprId, Node, Op};
pub use inquest_symex_abi::map::{Comparison, Line, Predicate, Site, SiteKind, SourceFile, ValueKind};
pub use inquest_symex_search::{Input, MAX_ARGS, MAX_INPUT_BYTES, Outcome, Stream};
pub use program::{Block, Callee, Function, Program, behind_libtool_script};
pub use runner::{Runner, crash_kind};
pub use symbols::frames_at;
pub use trace::{BoxArgument, BoxCall, Event, ExecutionTrace, Probe, Record, Returned, Value, stream_of};
pub use workspace::write_input_file;

pub type BlockId = u32;
pub type FunctionId = u32;
pub type SiteId = u32;

// The shared memory must be sized for exactly the largest input.
const _: () = assert!(
    MAX_ARGS == inquest_symex_abi::shared::MAX_ARGS
        && MAX_INPUT_BYTES == inquest_symex_abi::shared::MAX_INPUT_BYTES
        && inquest_symex_search::MAX_FILES == inquest_symex_abi::shared::MAX_FILES
        && inquest_symex_search::MAX_VARIABLES == inquest_symex_abi::shared::MAX_VARIABLES
);
