//! The options that select a program and run stored tests on it.

use std::{ffi::OsString, os::unix::ffi::OsStringExt, path::PathBuf, time::Duration};

use inquest_local::program::{Program, Revision, RunSettings};
use inquest_proto::v1::Sanitizer;

use super::{sandbox::ReadOnlyArgs, values};

// Tests, and the program to run them on.
#[derive(clap::Args)]
pub(crate) struct RunArgs {
    /// A generated test, a directory of tests, or a plain file. A plain file is given to the program both as standard
    /// input and as the file `A`
    #[arg(required = true, value_name = "TEST")]
    tests: Vec<PathBuf>,
    #[command(flatten)]
    program: ProgramArgs,
    #[command(flatten)]
    read_only: ReadOnlyArgs,
    /// An argument for the program when the test is a plain file. May be repeated [default: the manifest's
    /// `fixed_args`]
    #[arg(long = "fixed-arg", value_name = "ARG", allow_hyphen_values = true)]
    fixed_args: Vec<OsString>,
    /// A run that takes longer than this counts as a hang
    #[arg(long, default_value = "10s", value_parser = values::long_duration, value_name = "TIME")]
    timeout: Duration,
}

// An executable, or a revision to build one from.
#[derive(clap::Args)]
pub(crate) struct ProgramArgs {
    /// Use this executable, and build nothing
    #[arg(long, value_name = "FILE", conflicts_with_all = ["repo", "rev", "manifest", "sanitize"])]
    binary: Option<PathBuf>,
    /// The repository to build from. Its work tree is neither read nor changed
    #[arg(long, default_value = ".", value_name = "DIR")]
    repo: PathBuf,
    /// The revision to build
    #[arg(long, default_value = "HEAD")]
    rev: String,
    /// A manifest to use instead of the revision's inquest.toml
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// Build with AddressSanitizer
    #[arg(long, value_parser = ["address"], value_name = "SANITIZER")]
    sanitize: Option<String>,
}

impl RunArgs {
    /// Returns the paths of the tests, and how to run them.
    pub(crate) fn into_parts(self) -> (Vec<PathBuf>, RunSettings) {
        let settings = RunSettings {
            program: self.program.to_program(),
            access: self.read_only.into(),
            fixed_args: self.fixed_args.into_iter().map(OsString::into_vec).collect(),
            timeout: self.timeout,
        };
        (self.tests, settings)
    }
}

impl ProgramArgs {
    pub(crate) fn to_program(&self) -> Program {
        match &self.binary {
            Some(path) => Program::Binary(path.clone()),
            None => Program::Revision(Revision {
                repository: self.repo.clone(),
                revision: self.rev.clone(),
                manifest: self.manifest.clone(),
                sanitizer: if self.sanitize.is_some() { Sanitizer::Address } else { Sanitizer::Unspecified },
            }),
        }
    }
}
