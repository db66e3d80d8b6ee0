//! The top level of the command line.

use clap::{CommandFactory, Parser};

use crate::{commands, help};

/// Go from a crash report to the bug, an input that triggers it, the faulty line and the commit that introduced it.
#[derive(Parser)]
#[command(
    name = "inquest",
    version,
    max_term_width = 100,
    after_help = "Run `inquest help COMMAND` for a command's options and examples.\n\n\
                  Unless a command's help says otherwise, the exit status is 0 on success, 1 on failure, and 2 for \
                  invalid arguments."
)]
pub(crate) struct Cli {
    /// Print only JSON on standard output, one value per line
    #[arg(long, global = true, display_order = 900)]
    pub(crate) json: bool,
    #[command(subcommand)]
    pub(crate) command: commands::Command,
}

/// Returns the definition of the whole command line, with its examples and its groups of commands.
pub(crate) fn definition() -> clap::Command {
    help::with_groups(help::with_examples(Cli::command()))
}
