//! The options with which users give their own test for a bug.

use std::path::{Path, PathBuf};

use anyhow::Result;
use inquest_local::user_test::UserTest;
use inquest_proto::v1::TestCommand;

#[derive(clap::Args)]
pub(crate) struct UserTestArgs {
    /// Verify the culprit with this shell command, which must fail where the bug is and pass elsewhere. It runs in the
    /// sandbox, at the root of each tested commit. Exit status 0 passes, and 125 to 127 skip the commit
    #[arg(long, value_name = "COMMAND", group = "any_test")]
    test: Option<String>,
    /// Verify the culprit with the project's own tests: the manifest's `test`, or else the discovered command
    #[arg(long, group = "any_test")]
    project_test: bool,
    /// Run this command before the test, and skip any commit at which it fails. An empty command builds nothing
    /// [default: the manifest's `build`, or else the discovered build]
    #[arg(long, value_name = "COMMAND", requires = "any_test")]
    build: Option<String>,
    /// A file to add to each tested commit, such as a new test. A file inside the repository keeps its path, and any
    /// other file goes to the root. May be repeated
    #[arg(long = "test-file", value_name = "FILE", requires = "any_test")]
    files: Vec<PathBuf>,
}

impl UserTestArgs {
    pub(crate) fn command(&self, repository: &Path) -> Result<Option<TestCommand>> {
        let test =
            UserTest { command: self.test.clone(), build: self.build.clone(), files: self.files.clone() };
        (self.test.is_some() || self.project_test).then(|| test.read(repository)).transpose()
    }
}
