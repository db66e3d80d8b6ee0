//! The options that widen what sandboxed builds and runs may use.

use std::{ffi::OsString, path::PathBuf};

use inquest_runtimes::Downloads;
use inquest_server::SandboxAccess;

#[derive(clap::Args)]
pub(crate) struct ReadOnlyArgs {
    /// A directory that sandboxed builds and runs may read in addition to the system's, such as a directory of
    /// libraries. May be repeated
    #[arg(long, env = "INQUEST_READ_ONLY", value_name = "DIR", value_delimiter = ':')]
    read_only: Vec<OsString>,
}

// The options of a command that runs the user's test on this machine.
#[derive(clap::Args)]
pub(crate) struct SandboxArgs {
    #[command(flatten)]
    read_only: ReadOnlyArgs,
    /// Download the dependencies of each tested commit with your package managers. None of the project's code runs
    /// during the download
    #[arg(long, env = "INQUEST_DOWNLOAD", value_parser = clap::builder::BoolishValueParser::new())]
    download: bool,
}

impl From<ReadOnlyArgs> for SandboxAccess {
    fn from(args: ReadOnlyArgs) -> Self {
        let read_only =
            args.read_only.into_iter().filter(|directory| !directory.is_empty()).map(PathBuf::from);
        Self { read_only: read_only.collect(), downloads: Downloads::Off }
    }
}

impl From<SandboxArgs> for SandboxAccess {
    fn from(SandboxArgs { read_only, download }: SandboxArgs) -> Self {
        Self { downloads: if download { Downloads::Anywhere } else { Downloads::Off }, ..read_only.into() }
    }
}
