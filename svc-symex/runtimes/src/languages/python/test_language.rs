//! Implements `TestLanguage` for Python: where a generated test belongs and how it is run.

use inquest_manifest::{Tree, join};
use inquest_proto::v1::{RegressionFile, TestCommand};
use inquest_stacktrace::Format;
use inquest_symex_calls::Runner;

use super::agent::Agent;
use super::dialect::{Python, TEST_FILE};
use crate::{ConcolicEngine, Error, RunnerOptions, TestLanguage, Workspace};

impl TestLanguage for Python {
    fn format(&self) -> Format {
        Format::Python
    }

    fn test_file(&self) -> &'static str {
        TEST_FILE
    }

    fn framework_command(&self, test: &str) -> (&'static str, TestCommand) {
        let command =
            format!("python3 -c 'import pytest' 2>/dev/null || exit 127; python3 -m pytest -q {TEST_FILE}");
        (
            "pytest",
            TestCommand {
                command,
                files: [(TEST_FILE.to_owned(), test.into())].into(),
                ..TestCommand::default()
            },
        )
    }

    fn regression_test(&self, test: &str, id: &str, workspace: &Workspace) -> RegressionFile {
        let directory = ["tests", "test"].into_iter().find(|it| workspace.source.below(it).next().is_some());
        let path = join(directory.unwrap_or_default(), &format!("test_regression_{id}.py"));
        RegressionFile { path, text: test.to_owned() }
    }

    fn start<'a>(
        &self,
        workspace: Workspace,
        options: RunnerOptions<'a>,
        _: Option<Box<dyn ConcolicEngine + 'a>>,
    ) -> Result<Box<dyn Runner + 'a>, Error> {
        Ok(Box::new(Agent::start(workspace, options)?))
    }
}
