//! The flags with which users give their own test for a bug.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use inquest_proto::v1::TestCommand;

use crate::WrongCall;

#[derive(clap::Args)]
pub(crate) struct TestArgs {
    /// Prove the culprit with this shell command, which must fail where the bug is and pass elsewhere. It runs
    /// in the sandbox, at the root of each commit that is tried. Status 125 skips a commit
    #[arg(long, value_name = "COMMAND", group = "any_test")]
    test: Option<String>,
    /// Prove the culprit with the project's own tests: the manifest's `test`, or else the discovered command
    #[arg(long, group = "any_test")]
    project_test: bool,
    /// Run this before the test, and skip a commit at which it fails; an empty command builds nothing
    /// [default: the manifest's build, or else the discovered one]
    #[arg(long, value_name = "COMMAND", requires = "any_test")]
    build: Option<String>,
    /// A file to put into each commit that is tried, such as a new test. One in the repository keeps its place,
    /// and any other goes to the root; may be repeated
    #[arg(long = "test-file", value_name = "FILE", requires = "any_test")]
    files: Vec<PathBuf>,
}

impl TestArgs {
    pub(crate) fn command(&self, repository: &Path) -> Result<Option<TestCommand>> {
        if self.test.is_none() && !self.project_test {
            return Ok(None);
        }
        let mut test = TestCommand {
            command: self.test.clone().unwrap_or_default(),
            project_test: self.project_test,
            build: self.build.as_deref().unwrap_or_default().trim().to_owned(),
            skip_build: self.build.as_ref().is_some_and(|build| build.trim().is_empty()),
            ..TestCommand::default()
        };
        let directory = repository.canonicalize().unwrap_or_default();
        let root = directory.ancestors().find(|directory| directory.join(".git").exists());
        for path in &self.files {
            let mut content = Vec::new();
            let read = File::open(path)
                .and_then(|file| file.take(TestCommand::MAX_BYTES as u64).read_to_end(&mut content));
            read.with_context(|| format!("cannot read {}", path.display()))?;
            let (name, above) = (
                path.file_name().unwrap_or_default(),
                std::path::absolute(path)?.with_file_name(".").canonicalize()?,
            );
            let inside =
                root.and_then(|root| above.strip_prefix(root).ok()).unwrap_or(Path::new("")).join(name);
            test.files.insert(inside.to_string_lossy().into_owned(), content);
        }
        test.check().map_err(|problem| WrongCall(format!("the test {problem}")))?;
        Ok(Some(test))
    }
}
