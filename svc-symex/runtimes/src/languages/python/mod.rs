//! Python: builds commits and generates tests for pytest.
//!
//! Python has no `Toolchain`. Its agent instruments modules as they are imported and collects the seeds itself,
//! so `agent` implements the runner directly.

mod agent;
mod dialect;
mod distribution;
mod download;
mod environment;
mod installed;
mod package;
mod test_language;

pub(crate) use dialect::Python;
pub(crate) use environment::{build, set_up};
