//! `inquest spectra collect`.

use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use inquest_localize_collect::{Collection, UsageError, collect};
use inquest_localize_engine::Spectra;

use crate::{WrongCall, commands::localize::Inputs, output::note};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The directory to write the coverage and the results to
    #[arg(long, value_name = "DIR", default_value = "inquest-spectra")]
    pub(super) out: PathBuf,
    /// For C and C++: run the command once for each of these tests, with `{}` in it replaced. Its exit status is
    /// the test's outcome
    #[arg(long, value_name = "TEST", num_args = 1..)]
    each: Vec<String>,
    /// What runs the tests, such as `pytest`, `mvn test`, `cargo test`, `ctest` or `make check`
    #[arg(required = true, last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// Runs the tests, and writes their spectra to the directory that `args` names.
pub(super) fn run(args: &Args) -> Result<Spectra> {
    let collection = Collection { command: &args.command, each: &args.each, out: &args.out };
    collect(&collection, |message| note(message)).map_err(|error| match error.downcast::<UsageError>() {
        Ok(usage) => WrongCall(usage.to_string()).into(),
        Err(error) => error,
    })?;
    // Read back, so that lines have the same names here as in a later `inquest localize`.
    Inputs::of_directory(&args.out).read()
}
