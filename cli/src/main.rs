//! The `inquest` command.

mod allocator;
mod bad_revision;
mod cache;
mod chain;
mod client;
mod commands;
mod config_file;
mod credentials;
mod demo;
mod dumps;
mod examples;
mod failures;
mod fix_check;
mod given;
mod input;
mod kubernetes;
mod outbound;
mod output;
mod own_test;
mod private_server;
mod process;
mod progress;
mod read_only;
mod report_files;
mod reporting;
mod retention;
mod services;
mod subject;
mod tls;
mod verdict;

use std::process::ExitCode;

use clap::Parser;

use crate::output::Output;

/// From a crash report to the bug, an input that triggers it, the faulty line and the commit that
/// brought it in.
#[derive(Parser)]
#[command(name = "inquest", version, max_term_width = 100, mut_subcommands = examples::add)]
struct Cli {
    /// Print only JSON on standard output, one value a line
    #[arg(long, global = true, display_order = 900)]
    json: bool,
    #[command(subcommand)]
    command: commands::Command,
}

/// A call that is wrong whatever the state of the world. It exits with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct WrongCall(String);

fn main() -> ExitCode {
    allocator::tune();
    let result = config_file::parse::<Cli>().and_then(|cli| {
        let runtime = tokio::runtime::Runtime::new()?;
        let result = runtime.block_on(cli.command.run(Output::new(cli.json)));
        // Work that was abandoned on a blocking thread must not hold up the exit.
        runtime.shutdown_background();
        result
    });
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<output::ReaderGone>() => ExitCode::SUCCESS,
        Err(error) => {
            output::print_error(&error);
            ExitCode::from(if error.is::<WrongCall>() { 2 } else { 1 })
        }
    }
}
