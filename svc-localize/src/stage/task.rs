//! What the three tasks share: an investigation's identity, and the rule for retries.

use inquest_platform::Task;
use inquest_proto::names::ProgramName;
use inquest_proto::v1::Investigation;
use tonic::{Code, Status};

/// About two minutes of retries. After that the chain goes on without what cannot be reached.
const MAX_ATTEMPTS: u32 = 30;

/// The investigation's program and id. Its spectra and its session take the same id.
pub(super) fn identify(investigation: &Investigation) -> inquest_platform::Result<(ProgramName, String)> {
    Ok(ProgramName::parse_child(&investigation.name, "investigations")?)
}

/// Whether to run the task again, rather than to report the error as the stage's outcome.
pub(super) fn should_retry(task: &Task<Investigation>, status: &Status) -> bool {
    // A connection that breaks under a call shows as any of the last three.
    let retryable =
        [Code::Unavailable, Code::ResourceExhausted, Code::Unknown, Code::Cancelled, Code::Internal];
    retryable.contains(&status.code()) && task.attempt <= MAX_ATTEMPTS
}
