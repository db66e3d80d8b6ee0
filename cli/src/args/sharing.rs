//! The options that let a server request more data from `inquest report` and `inquest run`.

use std::path::PathBuf;

use inquest_client::Client;
use inquest_reporter::{Reporter, Sharing};

#[derive(clap::Args)]
#[command(next_help_heading = "Data that a developer may request")]
pub(crate) struct SharingArgs {
    /// Send a dump with all of the program's memory, if the server requests it
    #[arg(long, env = "INQUEST_ALLOW_DUMP", value_parser = clap::builder::BoolishValueParser::new())]
    pub(crate) allow_dump: bool,
    /// Send this file, or files under this directory, if the server requests them. May be repeated
    #[arg(long, env = "INQUEST_ALLOW_FILES", value_name = "PATH", value_delimiter = ':')]
    allow_files: Vec<std::ffi::OsString>,
}

impl SharingArgs {
    /// Returns a reporter that shares what these options allow.
    pub(crate) fn reporter(self, client: Client) -> Reporter {
        let allow_files = self.allow_files.into_iter().map(PathBuf::from).collect();
        Reporter::new(client.connection, client.project, Sharing { allow_dump: self.allow_dump, allow_files })
    }
}
