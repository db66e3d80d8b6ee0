//! `inquest spectra collect`: runs a test command, and records each test's coverage.

use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use inquest_client::UsageError;
use inquest_localize_collect::{Collection, collect};
use inquest_localize_engine::Spectra;

use crate::{commands::localize::Inputs, output::note};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The directory to write the coverage and the results to
    #[arg(long, value_name = "DIR", default_value = "inquest-spectra")]
    pub(super) out: PathBuf,
    /// For C and C++, run the command once for each of these tests, with `{}` replaced by the test's name. The
    /// command's exit status decides whether the test passed
    #[arg(long, value_name = "TEST", num_args = 1..)]
    each: Vec<String>,
    /// The command that runs the tests, such as `pytest`, `mvn test`, `cargo test`, `ctest` or `make check`. It does
    /// not run in a sandbox
    #[arg(required = true, last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// Runs the tests, and writes their spectra to the directory that `args` names.
pub(super) fn run(args: &Args) -> Result<Spectra> {
    let collection = Collection { command: &args.command, each: &args.each, out: &args.out };
    collect(&collection, |message| note(message)).map_err(|error| match error
        .downcast::<inquest_localize_collect::UsageError>(
    ) {
        Ok(usage) => UsageError(usage.to_string()).into(),
        Err(error) => error,
    })?;
    // The files are read back, so that lines have the same names here as in a later `inquest localize`.
    Inputs::of_directory(&args.out).read()
}
