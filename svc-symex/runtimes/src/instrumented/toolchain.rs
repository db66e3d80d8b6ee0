//! The trait that a language implements to use `InstrumentedRunner`.

use std::time::{Duration, Instant};

use inquest_stacktrace::Frame;
use inquest_symex_calls::{ProjectAnalysis, Replacements, RunOptions, TargetFailure};

use super::agent::AgentLimits;
use super::launch::Launch;
use super::sites::Sites;
use crate::{Artifact, Error, in_repository};

/// The language-specific part of running generated tests. Methods with a default body are optional.
pub(crate) trait Toolchain {
    /// How long this language's agents are reused and waited for.
    const AGENT_LIMITS: AgentLimits = AgentLimits::DEFAULT;

    /// Whether a file is production code, and not a test, a dependency or build output.
    fn is_production_code(&self, path: &str) -> bool;

    /// Maps frames in build output to their source locations. `own` converts a path in an installed copy of the project
    /// to a repository path.
    fn map_to_sources(
        &mut self,
        _artifact: &mut Artifact,
        _frames: Vec<&mut Frame>,
        _own: &dyn Fn(&str) -> Option<String>,
    ) {
    }

    /// Collects what the search starts from, until about `end`. `tests` are given tests to start from, and `files` are
    /// the production files, nearest to the report first.
    fn collect_seeds(
        &mut self,
        artifact: &mut Artifact,
        target_failure: &TargetFailure,
        tests: &[String],
        files: &[String],
        end: Instant,
    ) -> Result<ProjectAnalysis, Error>;

    /// Adds probes to `files`. `reported` lists the files of the report's frames.
    fn instrument(
        &mut self,
        artifact: &mut Artifact,
        files: &[String],
        reported: &[String],
        sites: &mut Sites,
    ) -> Result<(), Error>;

    /// Builds the instrumented code before a search. It may change the build settings in the header of generated tests.
    fn build(
        &mut self,
        _artifact: &mut Artifact,
        _aim: &TargetFailure,
        _survey: &mut ProjectAnalysis,
    ) -> Result<(), Error> {
        Ok(())
    }

    /// Returns a test that only loads the report's code, in a language where loading can fail.
    fn loading_test(&self, _aim: &TargetFailure) -> Option<String> {
        None
    }

    /// Tries to build a file that a test could not load. Returns whether the test should run again.
    fn recover(&mut self, _artifact: &mut Artifact) -> bool {
        false
    }

    /// Whether a test can run without being compiled first.
    fn is_ready(&mut self, _test: &str) -> bool {
        true
    }

    /// Compiles tests together. With `is_exact`, their literals are not lifted.
    fn compile(&mut self, _artifact: &mut Artifact, _tests: &[String], _is_exact: bool) -> Result<(), Error> {
        Ok(())
    }

    /// Asks a concolic engine for new values of a test's literals, for about `time`.
    fn solve(
        &mut self,
        _artifact: &mut Artifact,
        _test: &str,
        _time: Duration,
    ) -> Result<Vec<Replacements>, Error> {
        Ok(Vec::new())
    }

    /// Describes how to run a test, compiling it first if necessary. The inner error is the test's compile error.
    fn launch(
        &mut self,
        artifact: &mut Artifact,
        test: &str,
        run_options: RunOptions,
    ) -> Result<Result<Launch, String>, Error>;

    /// Returns the repository path of a frame that the agent printed.
    fn locate(&mut self, frame: &Frame) -> Option<String> {
        in_repository(&frame.file).map(str::to_owned)
    }

    /// Whether a frame's file is the generated test.
    fn is_generated_test(&self, path: &str) -> bool;
}
