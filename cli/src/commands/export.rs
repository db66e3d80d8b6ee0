//! `inquest export`: turns tests into shell scripts that run without Inquest.

use std::path::PathBuf;

use anyhow::Result;
use inquest_local::{
    export::{Exported, export},
    inputs,
};
use inquest_runtimes::quote;
use serde_json::json;

use crate::{
    args::RunArgs,
    interrupt::until_interrupted,
    output::{Output, PROGRESS, note, plain},
};

#[derive(clap::Args)]
#[command(
    after_help = "Run a script as `sh SCRIPT PROGRAM`. It exits with status 0 if the test passes, 1 if it fails, and \
2 if it cannot run.

Examples:
  inquest export inquest-out/crashes/4f1c09a2e7b3d580 --out tests/empty-list.sh
  inquest export inquest-out --binary ./ledger --out tests/generated"
)]
pub(crate) struct Args {
    /// A file ending in `.sh` for a single test. Any other path is a directory, which gets a script for each test and
    /// `run.sh` to run them all
    #[arg(long, value_name = "PATH")]
    out: PathBuf,
    #[command(flatten)]
    tests: RunArgs,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let (paths, settings) = args.tests.into_parts();
    let (tests, destination) = (inputs::read(&paths, PROGRESS)?, args.out.clone());
    let Exported { script, tests, crashes, needing_sanitizer, partly_checked } =
        until_interrupted(move |cancel| export(&tests, &settings, &destination, cancel, PROGRESS)).await??;
    if needing_sanitizer > 0 {
        note(format!(
            "In {needing_sanitizer} of the tests, only a build with -fsanitize=address is sure to show the error. On another they may pass."
        ));
    }
    if partly_checked > 0 {
        note(format!(
            "In {partly_checked} of the tests, a result changes from run to run or is too long, and is not checked."
        ));
    }
    let value = json!({
        "out": args.out.to_string_lossy(),
        "script": script.to_string_lossy(),
        "tests": tests,
        "crashes": crashes,
        "partlyChecked": partly_checked,
    });
    out.show(&value, || {
        format!(
            "Tests    {}, of which {crashes} are for crashes\nRun      sh {} PROGRAM",
            tests,
            plain(&quote(&script))
        )
    })
}
