//! Internal to Inquest: running instrumented programs in the sandbox.

mod affinity;
mod arena;
mod error;
mod evaluate;
mod memory;
mod native;
mod outcome;
mod program;
mod rewinding;
mod runner;
mod server;
mod symbols;
mod trace;
mod workspace;

pub use error::{LoadError, RunError};
pub use inquest_symex_abi::expr::{ExprId, Node, Op, Stream};
pub use inquest_symex_abi::map::{Comparison, Line, Predicate, Site, SiteKind, SourceFile, ValueKind};
pub use inquest_symex_abi::shared::{MAX_ARGS, MAX_INPUT_BYTES};
pub use outcome::{Crash, CrashKind, Frame, Input, Outcome, Replay};
pub use program::{Block, Callee, Function, Program, behind_libtool_script};
pub use runner::{Runner, RunnerConfig};
pub use trace::{BoxArgument, BoxCall, Event, Probe, Record, Returned, Trace, Value};

pub type BlockId = u32;
pub type FunctionId = u32;
pub type SiteId = u32;
