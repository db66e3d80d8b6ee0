//! The result of a build.

use std::path::Path;

use inquest_sandbox::Command;

use crate::{Error, Workspace};

/// A built source tree and the command that launches it. Dropping the artifact deletes the tree.
pub struct Artifact {
    pub(crate) workspace: Workspace,
    /// The working directory of the launch command, relative to the source root.
    pub(crate) directory: String,
    pub(crate) script: String,
}

impl Artifact {
    /// The commit's source root.
    pub fn root(&self) -> &Path {
        self.workspace.source.root()
    }

    /// The writable directory that contains the source root.
    pub fn scratch(&self) -> &Path {
        self.workspace.scratch()
    }

    /// Creates the launch command, with [`LIMITS`](crate::LIMITS) and with standard output and standard error merged.
    /// Arguments added to the command become the script's `"$@"`.
    pub fn command(&self) -> Command {
        let mut command = self.workspace.command(&self.directory, &self.script);
        command.arg("sh");
        command
    }

    /// The error of a discovered build step that failed but that the test may not need. This error often explains why
    /// the test then fails unexpectedly.
    pub fn tolerated_failure(&self) -> Option<&Error> {
        self.workspace.tolerated.as_ref()
    }

    /// Advice for the user: what a run's output shows to be missing, and which flag or command supplies it.
    pub fn advice(&self, output: &[u8]) -> Option<String> {
        let of_build = || self.tolerated_failure().map(|failure| format!("Before the test, {failure}"));
        self.workspace.advice(output).or_else(of_build)
    }
}
