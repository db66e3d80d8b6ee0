//! Sends the crashes that `explore` has found to a server as generated reports. Each crash is sent only once.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use inquest_client::Client;
use inquest_proto::names::ProgramName;
use inquest_symex_engine::Crash;

/// A file in a crash's directory, with a line for each program and version that the crash was reported for.
const REPORTED_FILE: &str = "reported";

/// The server, program and version to report crashes for.
pub struct Destination {
    pub client: Client,
    pub program: ProgramName,
    pub version: String,
}

impl Destination {
    /// Sends the crashes that have not been sent here before, and returns their number.
    pub async fn send(&self, crashes: &[(PathBuf, Crash)]) -> Result<usize> {
        let entry = format!("{} {}", self.program, self.version).trim_end().to_owned();
        let mut sent = 0;
        for (directory, crash) in crashes {
            let path = directory.join(REPORTED_FILE);
            let earlier = inquest_text::decode(&fs::read(&path).unwrap_or_default()).into_owned();
            let request = inquest_symex::report_of(&self.program, &self.version, crash);
            if let Some(request) = request.filter(|_| earlier.lines().all(|line| line.trim() != entry)) {
                inquest_reporter::submit(&self.client.connection, request)
                    .await
                    .context("cannot report a crash; the next run will send it")?;
                let entries: String =
                    earlier.lines().chain([&*entry]).map(|line| format!("{line}\n")).collect();
                fs::write(&path, entries).with_context(|| format!("cannot write {}", path.display()))?;
                sent += 1;
            }
        }
        Ok(sent)
    }
}
