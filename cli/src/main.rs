//! The `inquest` command. It parses arguments, calls the library crates, and prints their results.
//!
//! - `commands` has one module for each subcommand.
//! - `args` has the groups of options that several subcommands share.
//! - `present` formats the results that several subcommands print, and `output` writes to the terminal.
//! - `help` groups the commands in `--help`, and generates the command reference.

mod allocator;
mod args;
mod cli;
mod commands;
mod config_file;
mod help;
mod interrupt;
mod output;
mod present;

use std::process::ExitCode;

use inquest_client::UsageError;

use crate::{cli::Cli, output::Output};

fn main() -> ExitCode {
    allocator::tune();
    let result = config_file::parse::<Cli>(cli::definition()).and_then(|cli| {
        let runtime = tokio::runtime::Runtime::new()?;
        let result = runtime.block_on(cli.command.run(Output::new(cli.json), cli::definition));
        // Work that was abandoned on a blocking thread must not delay the exit.
        runtime.shutdown_background();
        result
    });
    output::progress::clear();
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<output::StdoutClosed>() => ExitCode::SUCCESS,
        Err(error) => {
            output::print_error(&error);
            ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
        }
    }
}
