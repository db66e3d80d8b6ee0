//! What a language's `set_up` and `build` functions know about the test that will run.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

use inquest_manifest::Project;
use inquest_proto::v1::Trace;

/// The start of the launch command for generated tests. The name of the language's program follows as a shell comment,
/// so that `prepare` sets up that language even without a report.
pub(crate) const AGENT_COMMAND: &str = "exec \"$@\" # ";

/// Describes the test for which a commit is being set up and built.
pub(crate) struct BuildContext<'a> {
    /// The test's shell command, and the directory in which it runs.
    pub(crate) script: &'a str,
    pub(crate) directory: &'a str,
    /// The names of the programs that the test may run.
    pub(crate) programs: &'a [&'a str],
    /// The test's own files, by path.
    pub(crate) files: &'a BTreeMap<String, Vec<u8>>,
    pub(crate) report: Option<&'a Trace>,
    /// The language's build systems in the selected directory, best first.
    pub(crate) projects: Vec<Project>,
    /// All of the repository's projects in this language.
    pub(crate) all_projects: Vec<Project>,
    pub(crate) cancel: &'a AtomicBool,
}

impl BuildContext<'_> {
    /// Whether the test's command names any of these programs.
    pub(crate) fn runs(&self, programs: &[&str]) -> bool {
        self.programs.iter().any(|program| programs.contains(program))
    }

    pub(crate) fn is_for_generated_tests(&self) -> bool {
        self.script.starts_with(AGENT_COMMAND)
    }

    /// The directory of the selected project, or the test's directory if there is no project.
    pub(crate) fn project_directory(&self) -> &str {
        self.projects.first().map_or(self.directory, |project| &project.directory)
    }
}
