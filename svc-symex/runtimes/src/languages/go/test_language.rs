//! Implements `TestLanguage` for Go: where a generated test belongs and how it is run.

use inquest_manifest::join;
use inquest_proto::v1::TestCommand;
use inquest_stacktrace::Format;
use inquest_symex_calls::Runner;

use super::dialect::{Go, TEST_FILE, test_name};
use super::toolchain::GoToolchain;
use crate::instrumented::placement::directory_of;
use crate::instrumented::{InstrumentedRunner, prepare_for_agent};
use crate::{ConcolicEngine, Error, RunnerOptions, TestLanguage, Workspace, quote};

impl TestLanguage for Go {
    fn format(&self) -> Format {
        Format::Go
    }

    fn test_file(&self) -> &'static str {
        TEST_FILE
    }

    fn framework_command(&self, test: &str) -> (&'static str, TestCommand) {
        let (directory, name) = (directory_of(test), test_name(test).unwrap_or_default());
        let command = format!("cd {} && go test -run '^{name}$' .", quote(format!("./{directory}")));
        (
            "go test",
            TestCommand {
                command,
                files: [(join(directory, TEST_FILE), test.into())].into(),
                ..TestCommand::default()
            },
        )
    }

    fn start<'a>(
        &self,
        workspace: Workspace,
        options: RunnerOptions<'a>,
        _: Option<Box<dyn ConcolicEngine + 'a>>,
    ) -> Result<Box<dyn Runner + 'a>, Error> {
        let mut artifact = prepare_for_agent(workspace, options, "go", false)?;
        let toolchain = GoToolchain::new(&mut artifact, options)?;
        Ok(Box::new(InstrumentedRunner::new(&Go, artifact, toolchain)))
    }
}
