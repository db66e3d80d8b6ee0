//! What a language's `set_up` and `build` functions know about the test that will run.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

use inquest_manifest::Project;
use inquest_proto::v1::Trace;

/// The command of a commit that runs generated tests. The name of the runtime's program follows, which brings that
/// runtime even where there is no report.
pub(crate) const AGENT_COMMAND: &str = "exec \"$@\" # ";

/// What a runtime knows of the test that it prepares for.
pub(crate) struct BuildContext<'a> {
    /// The test's shell command, and the directory in which it runs.
    pub(crate) script: &'a str,
    pub(crate) directory: &'a str,
    /// The names of the programs that the test may run.
    pub(crate) programs: &'a [&'a str],
    /// The test's own files.
    pub(crate) files: &'a BTreeMap<String, Vec<u8>>,
    pub(crate) report: Option<&'a Trace>,
    /// The runtime's build systems in the directory that matters, best first.
    pub(crate) projects: Vec<Project>,
    /// All of the runtime's projects.
    pub(crate) all_projects: Vec<Project>,
    pub(crate) cancel: &'a AtomicBool,
}

impl BuildContext<'_> {
    pub(crate) fn runs(&self, programs: &[&str]) -> bool {
        self.programs.iter().any(|program| programs.contains(program))
    }

    pub(crate) fn is_for_generated_tests(&self) -> bool {
        self.script.starts_with(AGENT_COMMAND)
    }

    pub(crate) fn project_directory(&self) -> &str {
        self.projects.first().map_or(self.directory, |project| &project.directory)
    }
}
