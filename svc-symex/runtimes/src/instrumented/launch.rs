//! Describes how to start an agent and what to send to it for one test.

use std::time::Duration;

use inquest_symex_calls::Wants;

/// How one test is run.
pub(crate) struct Launch {
    /// The agent's command line, and the directory of the repository in which it runs.
    pub command: Vec<String>,
    pub directory: String,
    pub request: String,
    /// What the test loads. An agent gets more time when it first sees this.
    pub loads: String,
}

/// How long an agent waits for the work that a test leaves behind. A run that may decide a verdict waits longer.
pub(crate) fn background_wait(wants: Wants) -> Duration {
    Duration::from_millis(if wants.is_exact && !wants.lines { 1500 } else { 10 })
}
