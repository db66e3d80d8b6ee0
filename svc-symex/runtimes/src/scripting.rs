//! The runtimes in which a generated test is a file of code, and no input of a program.

use std::sync::atomic::AtomicBool;

use inquest_proto::v1::{Manifest, Trace};
use inquest_stacktrace::Format;
use inquest_symex_calls::{Dialect, Runner};

use crate::python::Python;
use crate::{Error, Workspace};

pub const SCRIPTING: [&dyn Scripting; 1] = [&Python];

pub trait Scripting: Dialect + Sync {
    fn format(&self) -> Format;

    /// The name of a generated test's file, which lies at the repository's root.
    fn test_file(&self) -> &'static str;

    /// The name of the usual test framework, and the shell command that runs that file with it. The command exits
    /// with 127 if the framework is not installed.
    fn framework(&self) -> (&'static str, &'static str);

    /// Builds a commit, and starts what runs tests on it.
    fn start(
        &self,
        workspace: Workspace,
        manifest: &Manifest,
        report: Option<&Trace>,
        cancel: &AtomicBool,
    ) -> Result<Box<dyn Runner>, Error>;
}

/// The runtime that writes tests for such a report.
pub fn scripting_for(report: &Trace) -> Option<&'static dyn Scripting> {
    SCRIPTING.into_iter().find(|runtime| runtime.format().name() == report.format)
}
