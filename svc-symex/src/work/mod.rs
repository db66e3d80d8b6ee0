//! The work that a job does with its build. Every function here blocks.

mod check;
mod concolic;
mod findings;
mod generate;
mod output;
mod regression;
mod run;
mod script_spectra;
mod scripts;
mod spectra;

use std::time::Duration;

use inquest_proto::v1::JobProgress;

pub use check::check;
pub(crate) use generate::{Generated, Generation, InitialState};
pub(crate) use regression::native_regression_test;
pub(crate) use run::run;
pub use scripts::ScriptTests;

/// The timeout for given tests. It is generous, since a false timeout would mislead a bisection.
const RUN_TIMEOUT: Duration = Duration::from_secs(5);

type ProgressCallback<'a> = &'a (dyn Fn(JobProgress) + Sync);
