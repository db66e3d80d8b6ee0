//! The options and the output that `inquest report` and `inquest run` share.

use std::path::PathBuf;

use inquest_proto::v1::Solution;
use inquest_reporter::{Reporter, Sent, Sharing};

use crate::{
    client::Client,
    output::{plain, plain_lines},
};

#[derive(clap::Args)]
#[command(next_help_heading = "What a developer may ask for")]
pub(crate) struct SharingArgs {
    /// Send a dump with all of the program's memory, if it is asked for
    #[arg(long, env = "INQUEST_ALLOW_DUMP", value_parser = clap::builder::BoolishValueParser::new())]
    pub(crate) allow_dump: bool,
    /// Send this file, or files below this directory, if they are asked for; repeat it for more
    #[arg(long, env = "INQUEST_ALLOW_FILES", value_name = "PATH", value_delimiter = ':')]
    allow_files: Vec<std::ffi::OsString>,
}

impl SharingArgs {
    /// A reporter that shares what these options allow.
    pub(crate) fn reporter(self, client: Client) -> Reporter {
        let allow_files = self.allow_files.into_iter().map(PathBuf::from).collect();
        Reporter::new(client.connection, client.project, Sharing { allow_dump: self.allow_dump, allow_files })
    }
}

/// What became of a report, for people.
pub(crate) fn describe_sent(sent: &Sent) -> String {
    let mut lines =
        vec![sent.report_id.as_ref().map_or("counted".into(), |id| format!("stored as {}", plain(id)))];
    lines.extend(sent.shared.iter().map(|what| format!("  Also sent, on request: {}", plain(what))));
    lines.extend(sent.withheld.iter().map(|what| format!("  Asked for, and not sent: {}", plain(what))));
    if let Some(Solution { text, uri }) = &sent.solution {
        lines.push("  There is a solution:".into());
        lines.extend([text, uri].into_iter().filter(|it| !it.is_empty()).map(|it| plain_lines(it, "    ")));
    }
    lines.join("\n")
}
