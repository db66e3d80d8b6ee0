//! Runs generated tests in Node, directly from the sources.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use inquest_manifest::{Runtime, Tree};
use inquest_stacktrace::Frame;
use inquest_symex_calls::{Dialect, ProjectAnalysis, RunOptions, TargetFailure};
use inquest_symex_syntax::Probes;
use serde_json::json;

use super::dialect::TEST_FILE;
use super::environment::build_script;
use super::layout::Layout;
use super::{Node, seeds, source_maps};
use crate::instrumented::sites::Sites;
use crate::instrumented::{Launch, Toolchain, background_wait};
use crate::{Artifact, Error, RunnerOptions, Source, projects_for};

macro_rules! files {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../../../agent/node/", $name)))),*] };
}

const AGENT: [(&str, &str); 6] =
    files!["agent.cjs" "bundler.mjs" "leftovers.cjs" "modules.cjs" "probe.cjs" "typescript.cjs"];
const PROBES: Probes = Probes {
    hit: "__inquest.hit($n)",
    comparison: Some("(__inquest.compare($n, $a, $b), "),
    case: "__inquest.isRecording && __inquest.compare($n, $a, $b);",
    has_comma_operator: true,
};
const LOADING_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct NodeToolchain<'a> {
    runner_options: RunnerOptions<'a>,
    layout: Layout,
    command: Vec<String>,
    has_built: bool,
}

impl<'a> NodeToolchain<'a> {
    pub(super) fn new(artifact: &mut Artifact, runner_options: RunnerOptions<'a>) -> Result<Self, Error> {
        let workspace = &mut artifact.workspace;
        for (name, text) in AGENT {
            workspace.write(&format!("node/{name}"), text)?;
        }
        let places = [workspace.scratch().join("node/agent.cjs"), workspace.cache("node-transpiled")?];
        // The heap limit stops a test that exhausts memory early.
        let options = ["node", "--max-old-space-size=1024", "--no-warnings"].map(str::to_owned);
        let command = options.into_iter().chain(places.map(|it| it.to_string_lossy().into_owned())).collect();
        Ok(Self { runner_options, layout: Layout::of(&workspace.source), command, has_built: false })
    }

    /// Rewrites a test's imports for files that are in another directory at this commit.
    fn with_present_files(&self, source: &Source, imports: &str) -> String {
        let present = |found: &regex::Captures| match Some(&found[1]).filter(|path| !source.has(path)) {
            Some(path) if let Some(moved) = self.layout.moved(source, path) => {
                Node.literal(&format!("./{moved}"), "")
            }
            _ => found[0].to_owned(),
        };
        regex!(r"'\./([^'\\]+)'").replace_all(imports, present).into_owned()
    }

    /// Runs the project's build, at most once. Returns whether it ran.
    fn run_build(&mut self, artifact: &mut Artifact) -> bool {
        let (RunnerOptions { manifest, report, cancel }, workspace) =
            (self.runner_options, &mut artifact.workspace);
        let projects = projects_for(&workspace.source, &manifest.workdir, Runtime::Node, report);
        let directory = projects.first().map_or("", |project| &project.directory);
        let script = build_script(workspace, directory, &projects)
            .filter(|_| !std::mem::replace(&mut self.has_built, true));
        script.is_some_and(|script| {
            let built = workspace.run(directory, script, cancel);
            workspace.tolerate(built).is_ok()
        })
    }
}

impl Toolchain for NodeToolchain<'_> {
    fn is_production_code(&self, path: &str) -> bool {
        self.layout.is_production_code(path)
    }

    fn map_to_sources(
        &mut self,
        artifact: &mut Artifact,
        frames: Vec<&mut Frame>,
        own: &dyn Fn(&str) -> Option<String>,
    ) {
        let mut maps = BTreeMap::new();
        for frame in frames {
            // A deployed application's built files are recognised by their path suffixes.
            let mut endings =
                frame.file.match_indices('/').rev().map(|(at, _)| frame.file[at + 1..].to_owned());
            let is_built = |path: &String| self.layout.as_built(path).is_some();
            let deployed = || endings.find(is_built).filter(|_| !frame.file.contains("node_modules/"));
            let Some(built) = own(&frame.file).or_else(deployed).filter(is_built) else { continue };
            if artifact.workspace.source.resolve(&built).is_none() {
                self.run_build(artifact);
            }
            let source = &artifact.workspace.source;
            let map = maps.entry(built.clone()).or_insert_with(|| source_maps::map_of(source, &built));
            (frame.file, frame.line) =
                source_maps::origin(source, &self.layout, &built, map.as_ref(), frame).unwrap_or_default();
            frame.column = None;
        }
    }

    fn collect_seeds(
        &mut self,
        artifact: &mut Artifact,
        target_failure: &TargetFailure,
        tests: &[String],
        files: &[String],
        end: Instant,
    ) -> Result<ProjectAnalysis, Error> {
        Ok(seeds::collect(&artifact.workspace.source, &self.layout, target_failure, tests, files, end))
    }

    fn instrument(
        &mut self,
        artifact: &mut Artifact,
        files: &[String],
        _: &[String],
        sites: &mut Sites,
    ) -> Result<(), Error> {
        files.iter().try_for_each(|path| sites.add(&mut artifact.workspace.source, path, PROBES, |text| text))
    }

    fn loading_test(&self, target_failure: &TargetFailure) -> Option<String> {
        // Load the innermost file, because the outermost one often starts a program when it is loaded.
        let (innermost, _) = target_failure.production_frames().next()?;
        Some(format!("import * as code from {};\n", Node.literal(&format!("./{}", innermost.file), "")))
    }

    fn recover(&mut self, artifact: &mut Artifact) -> bool {
        self.run_build(artifact)
    }

    fn launch(
        &mut self,
        artifact: &mut Artifact,
        test: &str,
        run_options: RunOptions,
    ) -> Result<Result<Launch, String>, Error> {
        let (imports, rest) = test.split_at(test.find("\n\n").unwrap_or(test.len()));
        let imports = self.with_present_files(&artifact.workspace.source, imports);
        let request = |source: &str, run_options: RunOptions| {
            let [milliseconds, background_wait] =
                [run_options.timeout, background_wait(run_options)].map(|it| it.as_millis() as u64);
            json!({ "source": source, "milliseconds": milliseconds, "lingering": background_wait, "comparisons": run_options.comparisons })
        };
        Ok(Ok(Launch {
            command: self.command.clone(),
            directory: String::new(),
            request: request(&format!("{imports}{rest}"), run_options).to_string(),
            loads: request(&imports, RunOptions { timeout: LOADING_TIMEOUT, ..RunOptions::default() })
                .to_string(),
        }))
    }

    fn is_generated_test(&self, path: &str) -> bool {
        path == TEST_FILE
    }
}
