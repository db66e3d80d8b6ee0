//! Concolic test generation beside coverage-guided mutation. This crate is internal to Inquest.
//!
//! [`explore`] looks for coverage and crashes, [`reproduce`] for the crash of one report, and a
//! [`Replayer`] runs given inputs. All of them block, and run programs only in the sandbox.

mod coverage;
mod direction;
mod error;
mod explore;
pub mod folder;
mod lcov;
mod lottery;
mod mutate;
mod neighbours;
mod options;
mod progress;
mod replay;
mod report;
mod reproduce;
mod search;
mod seeds;
mod shrink;
mod solve;
mod streams;
#[cfg(test)]
mod tests;

pub use error::Error;
pub use explore::{Crash, Exploration, explore};
pub use inquest_symex_runner::Input;
pub use options::{Limits, Options, Techniques};
pub use progress::{Control, Finding, Phase, Progress, Summary};
pub use replay::{Line, Outcome, Replayer, TestRun, trace_of_hang};
pub use report::{Build, HANG, Likeness, is_hang, needs_sanitizer, report_text};
pub use reproduce::{Miss, Reproducer, Reproduction, reproduce};

/// Loads the system's Z3, or says why it cannot.
pub fn find_solver() -> Result<(), &'static str> {
    solve::z3::library().map(drop)
}
