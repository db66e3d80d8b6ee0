//! `inquest apply`: creates or updates the projects and programs that a file lists.

use std::path::PathBuf;

use anyhow::{Context, Result};
use inquest_client::setup::Setup;
use inquest_local::files;
use serde_json::json;

use crate::{
    args::ServerArgs,
    output::{Output, plain_lines},
};

const MAX_BYTES: usize = 1 << 20;
const FILE_FORMAT: &str = "\
This needs the administrator's token. It never deletes anything. A file looks like this:

  [projects.shop]
  quota.reports_per_minute = 6000
  privacy.drop_variables = true
  programs.ledger.repository = \"https://ci:${GIT_TOKEN}@git.example.com/shop/ledger\"

The keys of `quota` and `privacy` are the options of `inquest projects create`, with underscores. A program has \
`repository`, and optionally `webhook` and `build_image`. `${NAME}` in a repository or a webhook is replaced by that \
environment variable.";

#[derive(clap::Args)]
#[command(after_help = FILE_FORMAT)]
pub(crate) struct Args {
    /// A TOML or JSON file, or `-` for standard input
    file: PathBuf,
    #[command(flatten)]
    server: ServerArgs,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let setup = Setup::parse(&files::read_text(&args.file, MAX_BYTES)?)
        .with_context(|| files::describe(&args.file))?;
    let names = setup.apply(&args.server.connect()?).await?;
    out.show(&json!({ "names": names }), || format!("Set up:\n{}", plain_lines(&names.join("\n"), "  ")))
}
