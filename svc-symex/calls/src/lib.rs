//! Internal to Inquest: searches for a test that raises a reported exception. This crate is independent of the test's
//! language and does no I/O.
//!
//! A candidate is a [`Script`]: the statements of a test. Each language supplies a [`Runner`], which runs tests and
//! creates the [`ProjectAnalysis`] with the initial scripts, and a [`Dialect`], which writes literals and other small
//! pieces of code. A [`TargetFailure`] is the report, matched to the repository's files. [`reproduce`] mutates the
//! scripts that come closest to that failure, solves the comparisons that they execute, and shrinks the script that
//! raises the exception.

mod analysis;
mod corpus;
mod message;
mod mutate;
mod runtime;
mod script;
mod search;
mod shrink;
mod solve;
mod target_failure;

pub use analysis::{Hint, NamedValue, Parameter, ProjectAnalysis, Signature, Template};
pub use runtime::{
    Dialect, Error, ExecutedLines, Observation, ObservedComparison, Operand, Replacements, RunOptions, Runner,
};
pub use script::Script;
pub use search::{
    BaselineOutcome, Control, Found, Options, Progress, Reproduction, Techniques, TestRun, reproduce,
};
pub use target_failure::{ReportFrame, TargetFailure, is_scrubbed};
