//! An investigation as the user sees it: its stages as they end, and then its verdict.

mod follow;
mod json;
mod record;
mod saved;
mod steps;
mod text;

use anyhow::Result;
pub(crate) use follow::{follow, stage_line};
use inquest_proto::v1::Investigation;
pub(crate) use record::Record;
pub(crate) use saved::{Saved, reproducer, shell_word};
pub(crate) use steps::{StepPrinter, match_json, steps_json};
pub(crate) use text::{section, test_rows};

use crate::output::Output;

/// Prints an investigation of a server as it stands.
pub(crate) fn show(investigation: &Investigation, out: Output) -> Result<()> {
    out.show(investigation, || text::render(investigation, None))
}

/// Prints the result of `investigate`.
pub(crate) fn show_saved(investigation: &Investigation, saved: Option<&Saved>, out: Output) -> Result<()> {
    out.show(&json::summary(investigation, saved), || text::render(investigation, saved))
}

/// The same keys for an investigation of a server, with nothing saved.
pub(crate) fn summary(investigation: &Investigation) -> serde_json::Value {
    json::summary(investigation, None)
}
