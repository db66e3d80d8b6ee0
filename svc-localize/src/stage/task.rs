//! What the three tasks share: an investigation's identity, and the rule for retries.

use inquest_platform::Task;
use inquest_proto::names::ProgramName;
use inquest_proto::v1::Investigation;
use tonic::{Code, Status};

/// This allows about two minutes of retries. After that, the investigation continues without the stage's result.
const MAX_ATTEMPTS: u32 = 30;

/// Returns the investigation's program and id. Its spectra set and its session use the same id.
pub(super) fn identify(investigation: &Investigation) -> inquest_platform::Result<(ProgramName, String)> {
    Ok(ProgramName::parse_child(&investigation.name, "investigations")?)
}

/// Whether to run the task again, instead of reporting the error as the stage's outcome.
pub(super) fn should_retry(task: &Task<Investigation>, status: &Status) -> bool {
    // A connection that breaks during a call can appear as any of the last three codes.
    let retryable =
        [Code::Unavailable, Code::ResourceExhausted, Code::Unknown, Code::Cancelled, Code::Internal];
    retryable.contains(&status.code()) && task.attempt <= MAX_ATTEMPTS
}
