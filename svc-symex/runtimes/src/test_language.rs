//! The runtimes in which a generated test is a file of code, and no input of a program.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use inquest_manifest::{join, split};
use inquest_proto::v1::{Manifest, RegressionFile, TestCommand, Trace};
use inquest_stacktrace::Format;
use inquest_symex_calls::{Dialect, Runner};
use inquest_symex_search::{Input, Limits};

use crate::{Error, Workspace};

/// What a runner needs to know besides the commit.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub manifest: &'a Manifest,
    pub report: Option<&'a Trace>,
    pub cancel: &'a AtomicBool,
}

/// The engine that generates input for C and C++. It serves any program that `inquest-cc` has instrumented.
pub trait ConcolicEngine {
    /// Lets a build run `inquest-cc` on the bitcode of this version of LLVM, or says what is missing.
    fn set_up(&self, workspace: &mut Workspace, llvm: u32) -> Result<(), String>;

    /// The inputs that crash a program, and then those that add coverage.
    fn explore(&self, program: &[u8], seed: Input, limits: Limits, budget: Duration) -> Vec<Input>;
}

pub trait Scripting: Dialect + Sync {
    fn format(&self) -> Format;

    /// The name of a generated test's file.
    fn test_file(&self) -> &'static str;

    /// The name of the framework that a generated test is written for, and how its user would run it. The command
    /// exits with 127 if the framework is not installed.
    fn framework_command(&self, test: &str) -> (&'static str, TestCommand);

    /// The test as a part of the repository's own. `id` tells it from the tests of other bugs.
    fn regression_test(&self, test: &str, id: &str, _workspace: &Workspace) -> RegressionFile {
        let path = self.framework_command(test).1.files.into_keys().next().unwrap_or_default();
        let (directory, name) = split(&path);
        let name = name.replace("reproducer", &format!("regression_{id}"));
        RegressionFile { path: join(directory, &name), text: test.to_owned() }
    }

    /// The test, rewritten to tell its agent the values of its statements. Nothing where the agent needs or takes no such help.
    fn with_value_recording(&self, _test: &str) -> Option<String> {
        None
    }

    /// Builds a commit, and starts what runs tests on it.
    fn start<'a>(
        &self,
        workspace: Workspace,
        setting: Setting<'a>,
        engine: Option<Box<dyn ConcolicEngine + 'a>>,
    ) -> Result<Box<dyn Runner + 'a>, Error>;
}
