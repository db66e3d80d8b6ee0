//! Internal to Inquest: the search for calls that raise a reported exception. It knows no language and does no I/O.
//!
//! A candidate is a [`Script`]: the statements of a test. A runtime's [`Runner`] makes a [`Survey`] of the project,
//! which has scripts to start from, and runs tests. Its [`Dialect`] spells the little that the search has to write.
//! An [`Aim`] says how close a run came to the report. [`reproduce`] mutates the closest scripts, solves the
//! comparisons that they meet, and shrinks the one that raises the exception.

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

pub use analysis::{Hint, NamedValue, Parameter, Signature, Survey, Template};
pub use runtime::{Compared, Dialect, Error, Observation, Operand, RanLines, Replacements, Runner, Wants};
pub use script::Script;
pub use search::{Control, Found, Options, Progress, Reproduction, Standing, Techniques, TestRun, reproduce};
pub use target_failure::{Aim, Place, is_scrubbed};
