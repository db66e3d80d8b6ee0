//! Implements `TestLanguage` for Rust: where a generated test belongs and how it is run.

use inquest_manifest::{join, split};
use inquest_proto::v1::{RegressionFile, TestCommand};
use inquest_stacktrace::Format;
use inquest_symex_calls::Runner;

use super::dialect::{Rust, TEST_FILE};
use super::header::{Header, Placement};
use super::toolchain::RustToolchain;
use crate::instrumented::{InstrumentedRunner, prepare_for_agent};
use crate::{ConcolicEngine, Error, RunnerOptions, TestLanguage, Workspace, quote};

impl TestLanguage for Rust {
    fn format(&self) -> Format {
        Format::Rust
    }

    fn test_file(&self) -> &'static str {
        TEST_FILE
    }

    fn framework_command(&self, test: &str) -> (&'static str, TestCommand) {
        let header = Header::of(test);
        let cargo = format!("{} cargo test {}", header.variables("DEV"), header.options());
        let (path, command) = match &header.placement {
            Placement::Integration(package) => (
                join(package, &format!("tests/{TEST_FILE}")),
                format!("cd {} && {cargo} --test reproducer", quote(format!("./{package}"))),
            ),
            Placement::Unit(file) => {
                let [directory, name] = [split(file).0, split(file).1].map(|it| quote(format!("./{it}")));
                let targets = "$([ -f \"$(dirname \"$(cargo locate-project --message-format plain)\")/src/lib.rs\" ] && echo --lib) --bins";
                (
                    join(split(file).0, &format!("{TEST_FILE}.txt")),
                    format!(
                        "cd {directory} && cat {TEST_FILE}.txt >>{name} && {cargo} {targets} reproducer::"
                    ),
                )
            }
        };
        ("cargo test", TestCommand { command, files: [(path, test.into())].into(), ..TestCommand::default() })
    }

    fn regression_test(&self, test: &str, id: &str, _: &Workspace) -> RegressionFile {
        match Header::of(test).placement {
            Placement::Integration(package) => RegressionFile {
                path: join(&package, &format!("tests/regression_{id}.rs")),
                text: test.to_owned(),
            },
            Placement::Unit(path) => {
                let module = test.split_once("#[cfg(test)]\nmod reproducer {").map_or(test, |(_, body)| body);
                RegressionFile { path, text: format!("\n#[cfg(test)]\nmod regression_{id} {{{module}") }
            }
        }
    }

    fn start<'a>(
        &self,
        workspace: Workspace,
        options: RunnerOptions<'a>,
        engine: Option<Box<dyn ConcolicEngine + 'a>>,
    ) -> Result<Box<dyn Runner + 'a>, Error> {
        let mut artifact = prepare_for_agent(workspace, options, "cargo", false)?;
        let toolchain = RustToolchain::new(&mut artifact, options, engine)?;
        Ok(Box::new(InstrumentedRunner::new(&Rust, artifact, toolchain)))
    }
}
