//! The option that names inputs which the user already has.

use std::path::PathBuf;

use anyhow::Result;
use inquest_local::inputs;
use inquest_proto::v1::Attachment;
use inquest_symex_engine::directory::Stored;

use crate::output::PROGRESS;

#[derive(clap::Args)]
pub(crate) struct InputArgs {
    /// An input to try first, and to shrink if it crashes: a file, a generated test, or a directory of either. May be
    /// repeated
    #[arg(long = "input", value_name = "PATH")]
    inputs: Vec<PathBuf>,
}

impl InputArgs {
    pub(crate) fn read(&self) -> Result<Vec<Stored>> {
        inputs::read(&self.inputs, PROGRESS)
    }

    pub(crate) fn attachment(&self) -> Result<Option<Attachment>> {
        inputs::attachment(&self.inputs, PROGRESS)
    }
}
