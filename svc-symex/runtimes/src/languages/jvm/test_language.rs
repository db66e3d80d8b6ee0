//! Implements `TestLanguage` for the JVM: where a generated test belongs and how it is run.

use inquest_manifest::join;
use inquest_proto::v1::{RegressionFile, TestCommand};
use inquest_stacktrace::Format;
use inquest_symex_calls::Runner;

use super::dialect::{CLASS, Jvm, TEST_FILE, module_of};
use super::toolchain::JvmToolchain;
use crate::instrumented::placement::directory_of;
use crate::instrumented::{InstrumentedRunner, prepare_for_agent};
use crate::{ConcolicEngine, Error, RunnerOptions, TestLanguage, Workspace, quote};

impl TestLanguage for Jvm {
    fn format(&self) -> Format {
        Format::Java
    }

    fn test_file(&self) -> &'static str {
        TEST_FILE
    }

    /// The command also exits with 127 if the build tool cannot compile the commit's own tests, for example because its
    /// plug-ins are missing.
    fn framework_command(&self, test: &str) -> (&'static str, TestCommand) {
        let (module, path) = (quote(format!("./{}", module_of(test))), join(directory_of(test), TEST_FILE));
        let options = "-DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false";
        let command = format!(
            "if [ -f {module}/pom.xml ]; then \
               if [ -f pom.xml ]; then set -- --projects {module} --also-make; else cd {module}; fi; \
               mvn \"$@\" test -Dtest={CLASS} {options}; \
             else cd {module} && gradle test --tests '*{CLASS}'; fi >\"$HOME/junit.log\" 2>&1; \
             status=$?; cat \"$HOME/junit.log\"; [ $status = 0 ] || {{ grep -q {CLASS} \"$HOME/junit.log\" && \
             ! grep -q 'offline mode' \"$HOME/junit.log\"; }} || exit 127; exit $status"
        );
        let files = [(path, test.into())].into();
        ("the test runner of Maven or Gradle", TestCommand { command, files, ..TestCommand::default() })
    }

    fn regression_test(&self, test: &str, id: &str, _: &Workspace) -> RegressionFile {
        let class = format!("Regression{id}Test");
        let path = join(directory_of(test), &format!("{class}.java"));
        RegressionFile { path, text: test.replace(&format!("class {CLASS}"), &format!("class {class}")) }
    }

    fn start<'a>(
        &self,
        workspace: Workspace,
        options: RunnerOptions<'a>,
        _: Option<Box<dyn ConcolicEngine + 'a>>,
    ) -> Result<Box<dyn Runner + 'a>, Error> {
        let mut artifact = prepare_for_agent(workspace, options, "java", true)?;
        let toolchain = JvmToolchain::new(&mut artifact, options)?;
        Ok(Box::new(InstrumentedRunner::new(&Jvm, artifact, toolchain)))
    }
}
