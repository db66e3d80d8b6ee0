//! The result of a build.

use std::path::Path;

use inquest_sandbox::Command;

use crate::{Error, Workspace};

/// A built tree and how to launch it. The tree is removed when this is dropped.
pub struct Artifact {
    pub(crate) workspace: Workspace,
    /// Where the launch command runs, relative to the root.
    pub(crate) directory: String,
    pub(crate) script: String,
}

impl Artifact {
    /// The commit's source root.
    pub fn root(&self) -> &Path {
        self.workspace.source.root()
    }

    /// The writable directory, which holds the root.
    pub fn scratch(&self) -> &Path {
        self.workspace.scratch()
    }

    /// The shell command that is launched.
    pub fn script(&self) -> &str {
        &self.script
    }

    /// A command that is ready to run, with [`LIMITS`](crate::LIMITS) and with both output streams merged.
    /// Arguments that are added to it become the script's `"$@"`.
    pub fn command(&self) -> Command {
        let mut command = self.workspace.command(&self.directory, &self.script);
        command.arg("sh");
        command
    }

    /// A discovered build step that failed, although the test may not need it. It often explains a test that
    /// then fails in an unexpected way.
    pub fn tolerated_failure(&self) -> Option<&Error> {
        self.workspace.tolerated.as_ref()
    }

    /// What a run's output shows to be missing, and the flag or command that supplies it.
    pub fn advice(&self, output: &[u8]) -> Option<String> {
        let of_build = || self.tolerated_failure().map(|failure| format!("Before the test, {failure}"));
        self.workspace.advice(output).or_else(of_build)
    }
}
