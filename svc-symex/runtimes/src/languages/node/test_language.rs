//! Implements `TestLanguage` for Node: where a generated test belongs and how it is run.

use inquest_proto::v1::TestCommand;
use inquest_stacktrace::Format;
use inquest_symex_calls::Runner;

use super::dialect::{Framework, Node, TEST_FILE};
use super::toolchain::NodeToolchain;
use crate::instrumented::{InstrumentedRunner, prepare_for_agent};
use crate::{ConcolicEngine, Error, RunnerOptions, TestLanguage, Workspace};

impl TestLanguage for Node {
    fn format(&self) -> Format {
        Format::Node
    }

    fn test_file(&self) -> &'static str {
        TEST_FILE
    }

    fn framework_command(&self, test: &str) -> (&'static str, TestCommand) {
        let Framework { name, command, package, .. } = Framework::of(test);
        // Vitest and Jest read TypeScript by themselves.
        let needs_loader = test.contains(".ts'") && !["vitest", "jest"].contains(package);
        let loader = "command -v tsx >/dev/null && NODE_OPTIONS=\"$NODE_OPTIONS --import tsx\"; ";
        let command = format!("{}{command} {TEST_FILE}", if needs_loader { loader } else { "" });
        let files = [(TEST_FILE.to_owned(), test.into())].into();
        (name, TestCommand { command, files, skip_build: true, ..TestCommand::default() })
    }

    fn with_value_recording(&self, test: &str) -> Option<String> {
        super::values::recording(test)
    }

    fn start<'a>(
        &self,
        workspace: Workspace,
        options: RunnerOptions<'a>,
        _: Option<Box<dyn ConcolicEngine + 'a>>,
    ) -> Result<Box<dyn Runner + 'a>, Error> {
        let mut artifact = prepare_for_agent(workspace, options, "node", false)?;
        let toolchain = NodeToolchain::new(&mut artifact, options)?;
        Ok(Box::new(InstrumentedRunner::new(&Node, artifact, toolchain)))
    }
}
