//! Executors for programs that are not instrumented. They detect a failure from the exit status and the printed trace.

mod artifact;
mod native_stacks;
mod plain;
mod tree;

use inquest_sandbox::Exit;
use inquest_stacktrace::Trace;
use inquest_symex_runner::crash_kind;
use inquest_symex_search::{ExecutorError, Outcome};

pub(crate) use artifact::{ArtifactExecutor, Details};
pub use plain::PlainExecutor;
pub(crate) use tree::Listing;

/// Determines a run's outcome from its exit status and the trace that it printed, if any.
fn outcome_of(exit: Exit, printed: Option<Trace>) -> Result<Outcome, ExecutorError> {
    let failed = |trace| Outcome::Failed(Box::new(trace));
    Ok(match (exit, printed) {
        (Exit::Cancelled, _) => return Err("interrupted".into()),
        (Exit::Exceeded(limit), _) => Outcome::of_limit(limit),
        (Exit::Code(code @ 0), _) | (Exit::Code(code), None) => Outcome::Exited(code),
        (_, Some(trace)) => failed(trace),
        (Exit::Signal(signal), None) => crash_kind(signal).map_or(Outcome::Killed(signal), |kind| {
            failed(Trace { kind: kind.to_owned(), ..Trace::default() })
        }),
    })
}
