//! The trait that a language implements to use `InstrumentedRunner`.

use std::time::{Duration, Instant};

use inquest_stacktrace::Frame;
use inquest_symex_calls::{Aim, Replacements, Survey, Wants};

use super::agent::AgentLimits;
use super::launch::Launch;
use super::sites::Sites;
use crate::{Artifact, Error, in_repository};

pub(crate) trait Toolchain {
    const AGENT_LIMITS: AgentLimits = AgentLimits::DEFAULT;

    /// Whether a file is source code of the product, and no test, dependency or output of a build.
    fn is_production_code(&self, path: &str) -> bool;

    /// Gives the frames in files that a build makes the places in their sources. `own` tells the path in the repository.
    fn map_to_sources(
        &mut self,
        _artifact: &mut Artifact,
        _frames: Vec<&mut Frame>,
        _own: &dyn Fn(&str) -> Option<String>,
    ) {
    }

    /// `files` are those of the product, the nearest to the report first.
    fn collect_seeds(
        &mut self,
        artifact: &mut Artifact,
        aim: &Aim,
        tests: &[String],
        files: &[String],
        end: Instant,
    ) -> Result<Survey, Error>;

    /// Adds probes to these files. `reported` are those of the report's frames.
    fn instrument(
        &mut self,
        artifact: &mut Artifact,
        files: &[String],
        reported: &[String],
        sites: &mut Sites,
    ) -> Result<(), Error>;

    /// Builds the instrumented code before a search. It may change how the survey's tests ask to be built.
    fn build(&mut self, _artifact: &mut Artifact, _aim: &Aim, _survey: &mut Survey) -> Result<(), Error> {
        Ok(())
    }

    /// A test that only loads the report's code, if loading can fail.
    fn loading_test(&self, _aim: &Aim) -> Option<String> {
        None
    }

    /// Tries to make what a test could not load. Tells whether that is worth another run.
    fn recover(&mut self, _artifact: &mut Artifact) -> bool {
        false
    }

    fn is_ready(&mut self, _test: &str) -> bool {
        true
    }

    fn compile(&mut self, _artifact: &mut Artifact, _tests: &[String], _is_exact: bool) -> Result<(), Error> {
        Ok(())
    }

    fn solve(
        &mut self,
        _artifact: &mut Artifact,
        _test: &str,
        _time: Duration,
    ) -> Result<Vec<Replacements>, Error> {
        Ok(Vec::new())
    }

    /// The inner error is the compiler's reason for refusing the test.
    fn launch(
        &mut self,
        artifact: &mut Artifact,
        test: &str,
        wants: Wants,
    ) -> Result<Result<Launch, String>, Error>;

    /// The path in the repository of a frame that an agent has printed.
    fn locate(&mut self, frame: &Frame) -> Option<String> {
        in_repository(&frame.file).map(str::to_owned)
    }

    /// Whether a file in a stack stands for the generated test.
    fn is_generated_test(&self, path: &str) -> bool;
}
