//! `inquest init`: writes a manifest for the user to edit.

use std::path::PathBuf;

use anyhow::Result;
use inquest_local::init::{Initialized, init};

use crate::output::{Output, plain};

#[derive(clap::Args)]
#[command(
    after_help = "Inquest needs no manifest for an ordinary project. Write one to change what it discovers."
)]
pub(crate) struct Args {
    /// The repository, or the directory of one program in it. Its files at HEAD are read
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    /// Replace an existing inquest.toml
    #[arg(long)]
    force: bool,
}

pub(crate) fn run(args: Args, out: Output) -> Result<()> {
    let Initialized { path, system, manifest } = init(&args.repo, args.force)?;
    let system = system.to_string();
    let shown =
        serde_json::json!({ "path": path.to_string_lossy(), "buildSystem": system, "manifest": manifest });
    out.show(&shown, || {
        let path = plain(&path.to_string_lossy()).to_string();
        format!("Wrote {path} for a {system} project. Edit it, and commit it or give it with --manifest.\n")
    })
}
