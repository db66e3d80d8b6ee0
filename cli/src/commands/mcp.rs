//! `inquest mcp`: serves the Model Context Protocol on standard input and output.

use anyhow::Result;

use crate::args::ServerArgs;

#[derive(clap::Args)]
#[command(
    after_help = "Configure your coding agent to start this command. It speaks the Model Context Protocol (MCP) on \
                        standard input and output."
)]
pub(crate) struct Args {
    #[command(flatten)]
    server: ServerArgs,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    inquest_mcp::serve_stdio(args.server.connect()?).await
}
