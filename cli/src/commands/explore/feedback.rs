//! Sends an exploration's crashes to a server as generated reports, each once.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use inquest_proto::names::{ProgramName, checked_id};
use inquest_symex_engine::Crash;

use crate::WrongCall;
use crate::client::{Client, ServerArgs};
use crate::output::note;

/// In a crash's directory: a line for each program and version that it was reported for.
const REPORTED_FILE: &str = "reported";

#[derive(clap::Args)]
#[command(next_help_heading = "Reporting")]
pub(super) struct FeedbackArgs {
    /// Send each new crash to the server, as a generated report of this program
    #[arg(long, value_name = "PROGRAM")]
    report_as: Option<String>,
    /// The version that the reports name
    #[arg(long, value_name = "V", requires = "report_as")]
    version: Option<String>,
    #[command(flatten)]
    server: ServerArgs,
}

pub(super) struct Feedback {
    client: Client,
    program: ProgramName,
    version: String,
}

impl FeedbackArgs {
    /// Nothing unless reports are asked for.
    pub(super) fn prepare(self) -> Result<Option<Feedback>> {
        let Some(program) = self.report_as else { return Ok(None) };
        let version = self.version.map(|version| checked_id("a version", version.trim())).transpose();
        let version = version.map_err(|error| WrongCall(error.to_string()))?.unwrap_or_default();
        let client = self.server.connect()?;
        Ok(Some(Feedback { program: client.program(program.trim())?, client, version }))
    }
}

impl Feedback {
    pub(super) async fn send(&self, crashes: &[(PathBuf, Crash)]) -> Result<()> {
        let entry = format!("{} {}", self.program, self.version).trim_end().to_owned();
        let mut sent = 0;
        for (directory, crash) in crashes {
            let path = directory.join(REPORTED_FILE);
            let earlier = inquest_text::decode(&fs::read(&path).unwrap_or_default()).into_owned();
            let request = inquest_symex::report_of(&self.program, &self.version, crash);
            if let Some(request) = request.filter(|_| earlier.lines().all(|line| line.trim() != entry)) {
                inquest_reporter::submit(&self.client.connection, request)
                    .await
                    .context("a crash is not reported; the next call sends it")?;
                let entries: String =
                    earlier.lines().chain([&*entry]).map(|line| format!("{line}\n")).collect();
                fs::write(&path, entries).with_context(|| format!("cannot write {}", path.display()))?;
                sent += 1;
            }
        }
        note(format!("New crashes reported for {}: {sent}.", self.program.id()));
        Ok(())
    }
}
