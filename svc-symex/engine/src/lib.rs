//! Concolic test generation combined with coverage-guided mutation. This crate is internal to Inquest.
//!
//! [`explore`] looks for coverage and crashes, [`reproduce`] looks for the crash of one report, and a [`Replayer`] runs
//! given inputs. All of them block, and run programs only in the sandbox.

mod constants;
mod coverage;
mod crash;
mod direction;
pub mod directory;
mod error;
mod explore;
mod hints;
mod lcov;
mod neighbours;
mod options;
mod progress;
mod replay;
mod report;
mod reproduce;
mod search;
mod seeds;
mod solve;
#[cfg(test)]
mod tests;

pub use crash::Crash;
pub use error::Error;
pub use explore::{Exploration, explore};
pub use inquest_symex_search::{Examples, Input, Limits, Outcome};
pub use options::{Options, Techniques};
pub use progress::{Control, Finding, Phase, Progress, Summary};
pub use replay::{Line, Replayer, TestRun};
pub use report::Build;
pub use reproduce::{Miss, Reproducer, Reproduction, reproduce};

/// Loads the system's Z3 library, or returns the reason why it cannot be loaded.
pub fn find_solver() -> Result<(), &'static str> {
    solve::z3::library().map(drop)
}
