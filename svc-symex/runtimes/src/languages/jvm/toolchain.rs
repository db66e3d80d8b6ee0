//! Runs generated JUnit tests against a commit's classes, all in one JVM.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use inquest_manifest::{Tree, split};
use inquest_stacktrace::{Frame, PathIndex};
use inquest_symex_calls::{Dialect, ProjectAnalysis, RunOptions, TargetFailure};

use super::agent::{Agent, SHAPE_PREFIX, class_of};
use super::classes::CompiledFile;
use super::dialect::{Jvm, module_of, package_of};
use super::seeds;
use crate::instrumented::batches::Batches;
use crate::instrumented::sites::Sites;
use crate::instrumented::{AgentLimits, Launch, Toolchain};
use crate::{Artifact, Error, RunnerOptions};

pub(super) struct JvmToolchain {
    batches: Batches<Agent>,
    index: PathIndex,
    /// A cache of repository paths, by a frame's function and file.
    located: HashMap<(String, String), Option<String>>,
    /// The instrumented files with their repository paths, or `None` before instrumentation.
    compiled: Option<Vec<CompiledFile>>,
}

fn is_production_code(path: &str) -> bool {
    let is_output = |part: &str| ["build", "target"].contains(&part);
    let (above, _) = path.split_once("src/").unwrap_or((path, ""));
    (path.ends_with(".java") || path.ends_with(".kt"))
        && !Jvm.is_test(path)
        && !above.split('/').any(is_output)
}

impl JvmToolchain {
    pub(super) fn new(artifact: &mut Artifact, options: RunnerOptions) -> Result<Self, Error> {
        let batches = Batches::new(Agent::new(&mut artifact.workspace, options)?);
        let index =
            PathIndex::new(artifact.workspace.source.paths().iter().filter(|path| is_production_code(path)));
        Ok(Self { batches, index, located: HashMap::new(), compiled: None })
    }

    /// Finds a frame's source file. A multi-release project has a class in several directories, and the shortest path
    /// is the version for all JDKs.
    fn path_of(&self, frame: &Frame) -> Option<String> {
        self.index.resolve(frame).candidates().into_iter().min_by_key(|it| it.len()).map(str::to_owned)
    }

    fn compiled(&mut self, artifact: &Artifact, files: &[String]) -> Result<&[CompiledFile], Error> {
        if self.compiled.is_none() {
            let mut compiled =
                self.batches.compiler.instrument(artifact, files.iter().map(|path| split(path).1))?;
            for file in &mut compiled {
                let (package, name) = split(&file.path);
                let function = format!("{}.Class.method", package.replace('/', "."));
                file.path = self
                    .path_of(&Frame { function, file: name.to_owned(), ..Frame::default() })
                    .unwrap_or_default();
            }
            self.compiled = Some(compiled);
        }
        Ok(self.compiled.get_or_insert_default())
    }
}

impl Toolchain for JvmToolchain {
    /// A new JVM is slow for its first few seconds.
    const AGENT_LIMITS: AgentLimits = AgentLimits { runs: 200_000, grace: Duration::from_secs(2) };

    fn is_production_code(&self, path: &str) -> bool {
        is_production_code(path)
    }

    fn map_to_sources(
        &mut self,
        _: &mut Artifact,
        frames: Vec<&mut Frame>,
        _: &dyn Fn(&str) -> Option<String>,
    ) {
        frames.into_iter().for_each(|frame| frame.file = self.path_of(frame).unwrap_or_default());
    }

    fn collect_seeds(
        &mut self,
        artifact: &mut Artifact,
        target_failure: &TargetFailure,
        tests: &[String],
        files: &[String],
        end: Instant,
    ) -> Result<ProjectAnalysis, Error> {
        // The time limit is for reading the tests, so instrumentation does not count against it.
        let time = end.saturating_duration_since(Instant::now());
        let compiled = self.compiled(artifact, files)?;
        Ok(seeds::collect(&artifact.workspace.source, compiled, target_failure, tests, Instant::now() + time))
    }

    fn instrument(
        &mut self,
        artifact: &mut Artifact,
        files: &[String],
        _: &[String],
        sites: &mut Sites,
    ) -> Result<(), Error> {
        for file in self.compiled(artifact, files)? {
            let length = artifact.workspace.source.read(&file.path).map_or(0, |text| text.lines().count());
            sites.add_compiled(&file.path, file.sites(length as u32));
        }
        Ok(())
    }

    fn is_ready(&mut self, test: &str) -> bool {
        self.batches.is_ready(test)
    }

    fn compile(&mut self, artifact: &mut Artifact, tests: &[String], is_exact: bool) -> Result<(), Error> {
        self.batches.compile(artifact, tests, is_exact)
    }

    fn launch(
        &mut self,
        artifact: &mut Artifact,
        test: &str,
        run_options: RunOptions,
    ) -> Result<Result<Launch, String>, Error> {
        // Tests read their files from the module's directory.
        let directory = Some(module_of(test)).filter(|it| artifact.workspace.source.resolve(it).is_some());
        Ok(self.batches.find(artifact, test, run_options.is_exact)?.map(|compiled| {
            let class = format!("{}.{}", package_of(test), class_of(compiled.batch, compiled.position));
            Launch {
                command: self.batches.compiler.runner.clone(),
                directory: directory.unwrap_or_default().to_owned(),
                request: compiled.request(class.trim_start_matches('.'), run_options),
                loads: String::new(),
            }
        }))
    }

    fn locate(&mut self, frame: &Frame) -> Option<String> {
        let key = (frame.function.clone(), frame.file.clone());
        if self.is_generated_test(&frame.file) {
            return Some(key.1);
        }
        let path = self.located.get(&key).cloned().unwrap_or_else(|| self.path_of(frame));
        self.located.entry(key).or_insert(path).clone()
    }

    fn is_generated_test(&self, path: &str) -> bool {
        path.starts_with(SHAPE_PREFIX)
    }
}
