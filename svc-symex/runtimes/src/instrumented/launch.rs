//! Describes how to start an agent and what to send to it for one test.

use std::time::Duration;

use inquest_symex_calls::RunOptions;

/// How one test is run.
pub(crate) struct Launch {
    /// The agent's command line, and its working directory in the repository.
    pub command: Vec<String>,
    pub directory: String,
    pub request: String,
    /// A request that only loads the test's imports. An agent receives it once, with a longer timeout.
    pub loads: String,
}

/// How long an agent waits for a test's background work. Runs that may decide a verdict wait longer.
pub(crate) fn background_wait(run_options: RunOptions) -> Duration {
    Duration::from_millis(if run_options.is_exact && !run_options.lines { 1500 } else { 10 })
}
