//! Turns the test that a user gives for a bug into the API's `TestCommand`.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use inquest_client::UsageError;
use inquest_proto::v1::TestCommand;

/// A test that fails where a bug is present, and passes elsewhere.
pub struct UserTest {
    /// A shell command. Without one, the project's own tests run.
    pub command: Option<String>,
    /// The build command. An empty command builds nothing, and `None` selects the default build.
    pub build: Option<String>,
    /// Files to add to each tested commit.
    pub files: Vec<PathBuf>,
}

impl UserTest {
    /// Reads the test's files. A file inside `repository` keeps its path, and any other file goes to the root.
    pub fn read(&self, repository: &Path) -> Result<TestCommand> {
        let mut test = TestCommand {
            command: self.command.clone().unwrap_or_default(),
            project_test: self.command.is_none(),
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
            let (name, parent) = (
                path.file_name().unwrap_or_default(),
                std::path::absolute(path)?.with_file_name(".").canonicalize()?,
            );
            let inside =
                root.and_then(|root| parent.strip_prefix(root).ok()).unwrap_or(Path::new("")).join(name);
            test.files.insert(inside.to_string_lossy().into_owned(), content);
        }
        test.check().map_err(|problem| UsageError(format!("the test {problem}")))?;
        Ok(test)
    }
}
