//! An investigation as the user sees it: its stages as they end, and then its verdict.

mod follow;
mod json;
mod replay;
mod steps;
mod text;

use anyhow::Result;
pub(crate) use follow::{follow, stage_line};
use inquest_proto::v1::Investigation;
pub(crate) use replay::{Replay, shell_word};
pub(crate) use steps::{StepPrinter, match_json, steps_json};

use crate::output::Output;

/// Prints an investigation of a server as it stands.
pub(crate) fn show(investigation: &Investigation, out: Output) -> Result<()> {
    out.show(investigation, || text::render(investigation, None))
}

/// Prints the result of `investigate`.
pub(crate) fn show_with_replay(
    investigation: &Investigation,
    replay: Option<&Replay>,
    out: Output,
) -> Result<()> {
    out.show(&json::summary(investigation, replay), || text::render(investigation, replay))
}
