//! The interface of a language whose generated tests are source files. For C and C++, tests are program inputs instead.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use inquest_manifest::{join, split};
use inquest_proto::v1::{Manifest, RegressionFile, TestCommand, Trace};
use inquest_stacktrace::Format;
use inquest_symex_calls::{Dialect, Runner};
use inquest_symex_search::{Input, Limits};

use crate::{Error, Workspace};

/// What a runner needs besides the commit.
#[derive(Clone, Copy)]
pub struct RunnerOptions<'a> {
    pub manifest: &'a Manifest,
    pub report: Option<&'a Trace>,
    pub cancel: &'a AtomicBool,
}

/// The engine that generates inputs for C and C++. It works on any program that `inquest-cc` has instrumented.
pub trait ConcolicEngine {
    /// Makes `inquest-cc` available to a build for bitcode of this LLVM version. The error describes what is missing.
    fn set_up(&self, workspace: &mut Workspace, llvm: u32) -> Result<(), String>;

    /// Explores a program. Returns the inputs that crash it, followed by the inputs that add coverage.
    fn explore(&self, program: &[u8], seed: Input, limits: Limits, budget: Duration) -> Vec<Input>;
}

/// A language in which tests are generated as source code. `languages/mod.rs` explains how to add one.
pub trait TestLanguage: Dialect + Sync {
    /// The trace format of the reports that this language handles.
    fn format(&self) -> Format;

    /// The file name of a generated test.
    fn test_file(&self) -> &'static str;

    /// Returns the name of the test's framework and the command with which a user would run the test. The command exits
    /// with 127 if the framework is not installed.
    fn framework_command(&self, test: &str) -> (&'static str, TestCommand);

    /// Converts a test to a file for the repository's test suite. `id` distinguishes it from the tests of other bugs.
    fn regression_test(&self, test: &str, id: &str, _workspace: &Workspace) -> RegressionFile {
        let path = self.framework_command(test).1.files.into_keys().next().unwrap_or_default();
        let (directory, name) = split(&path);
        let name = name.replace("reproducer", &format!("regression_{id}"));
        RegressionFile { path: join(directory, &name), text: test.to_owned() }
    }

    /// Rewrites a test to pass the values of its statements to the agent. Returns `None` if the agent records values by
    /// itself or cannot record them.
    fn with_value_recording(&self, _test: &str) -> Option<String> {
        None
    }

    /// Builds a commit and starts a runner for generated tests.
    fn start<'a>(
        &self,
        workspace: Workspace,
        options: RunnerOptions<'a>,
        engine: Option<Box<dyn ConcolicEngine + 'a>>,
    ) -> Result<Box<dyn Runner + 'a>, Error>;
}
