//! Builds the environment that installs the hooks, and runs the test command in it.

use std::{
    ffi::OsString,
    io,
    path::PathBuf,
    process::{Command, ExitStatus},
};

use anyhow::{Context, Result};

/// The environment variable that gives every hook the temporary directory.
pub(crate) const DIRECTORY_VARIABLE: &str = "INQUEST_SPECTRA";

/// The environment variable that gives every hook the project's root directory.
pub(crate) const ROOT_VARIABLE: &str = "INQUEST_SPECTRA_ROOT";

/// Receives progress and warnings for the user, one message at a time.
pub type Notify = fn(&str);

/// The directories and environment variables with which a test command runs.
pub(crate) struct Harness {
    pub(crate) root: PathBuf,
    pub(crate) directory: PathBuf,
    pub(crate) environment: Vec<(String, OsString)>,
    pub(crate) notify: Notify,
}

impl Harness {
    pub(crate) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.environment.push((name.to_owned(), value.into()));
    }

    /// Appends to the user's value of an environment variable.
    pub(crate) fn append(&mut self, name: &str, separator: &str, more: impl Into<OsString>) {
        let mut value = std::env::var_os(name).unwrap_or_default();
        if !value.is_empty() {
            value.push(separator);
        }
        value.push(more.into());
        self.set(name, value);
    }

    /// Whether the command is one of these programs, or the directory has one of these files.
    pub(crate) fn uses(&self, program: &str, programs: &[&str], files: &[&str]) -> bool {
        programs.contains(&program) || files.iter().any(|file| self.root.join(file).exists())
    }

    /// Runs a command. Its output goes to standard error, which leaves standard output free for the ranking.
    pub(crate) fn run(&self, command: &[OsString], variables: &[(&str, &str)]) -> Result<ExitStatus> {
        let mut call = Command::new(&command[0]);
        call.args(&command[1..]).envs(self.environment.iter().cloned()).envs(variables.iter().copied());
        call.stdout(io::stderr())
            .status()
            .with_context(|| format!("cannot run {}", command[0].to_string_lossy()))
    }
}
