//! Runs generated tests against instrumented code. Go, the JVM, Node and Rust share this module.
//!
//! A *probe* is a call that is inserted into the project's code, and a *site* is the numbered location of a probe.
//! An *agent* is a long-running process in the sandbox that runs tests and returns what the probes recorded.
//! *Production code* is the project's source without its tests, dependencies and build output.
//!
//! [`InstrumentedRunner`] does the work that is the same for all languages, and a [`Toolchain`] does the rest:
//!
//! - `frames` finds a report's frames in the commit.
//! - `sites` inserts probes and reads what they recorded.
//! - `ranking`, `calls` and `requests` produce the scripts and texts that a search starts from.
//! - `batches` and `shapes` let a compiled language run many tests per compilation.
//! - `agent` manages the agent processes.

mod agent;
pub(crate) mod batches;
pub(crate) mod calls;
mod frames;
mod launch;
pub(crate) mod placement;
pub(crate) mod ranking;
pub(crate) mod requests;
mod runner;
pub(crate) mod shapes;
pub(crate) mod sites;
mod toolchain;

pub(crate) use agent::AgentLimits;
pub(crate) use launch::{Launch, background_wait};
pub(crate) use runner::{InstrumentedRunner, prepare_for_agent};
pub(crate) use toolchain::Toolchain;
