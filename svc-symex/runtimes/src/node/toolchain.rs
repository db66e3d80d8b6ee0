//! Runs generated tests in Node, straight from the sources.

use std::collections::BTreeMap;
use std::time::Instant;

use inquest_manifest::Runtime;
use inquest_stacktrace::Frame;
use inquest_symex_calls::{Aim, Dialect, Survey, Wants};
use inquest_symex_syntax::Probes;
use serde_json::json;

use super::dialect::TEST_FILE;
use super::layout::Layout;
use super::{Node, build_script, source_maps, survey};
use crate::probed::sites::Sites;
use crate::probed::{Launch, Toolchain};
use crate::{Artifact, Error, Scripting, Setting, projects_for};

macro_rules! files {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../../agent/node/", $name)))),*] };
}

const AGENT: [(&str, &str); 5] = files!["agent.cjs" "bundler.mjs" "modules.cjs" "probe.cjs" "typescript.cjs"];
const PROBES: Probes = Probes {
    hit: "__inquest.hit($n)",
    comparison: Some("(__inquest.compare($n, $a, $b), "),
    case: "__inquest.isRecording && __inquest.compare($n, $a, $b);",
    has_comma_operator: true,
};
const LOADING_MILLISECONDS: u32 = 15_000;

pub(super) struct NodeToolchain<'a> {
    setting: Setting<'a>,
    layout: Layout,
    command: Vec<String>,
    has_built: bool,
}

impl<'a> NodeToolchain<'a> {
    pub(super) fn new(artifact: &mut Artifact, setting: Setting<'a>) -> Result<Self, Error> {
        let workspace = &mut artifact.workspace;
        for (name, text) in AGENT {
            workspace.write(&format!("node/{name}"), text)?;
        }
        let places = [workspace.scratch().join("node/agent.cjs"), workspace.cache("node-transpiled")?];
        // A test that fills the memory should end soon.
        let options = ["node", "--max-old-space-size=1024", "--no-warnings"].map(str::to_owned);
        let command = options.into_iter().chain(places.map(|it| it.to_string_lossy().into_owned())).collect();
        Ok(Self { setting, layout: Layout::of(&workspace.source), command, has_built: false })
    }

    /// Runs the project's own build, once. Tells whether it ran.
    fn build(&mut self, artifact: &mut Artifact) -> bool {
        let (Setting { manifest, report, cancel }, workspace) = (self.setting, &mut artifact.workspace);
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
    fn scripting(&self) -> &'static dyn Scripting {
        &Node
    }

    fn is_product(&self, path: &str) -> bool {
        self.layout.is_product(path)
    }

    fn map_to_sources(
        &mut self,
        artifact: &mut Artifact,
        frames: Vec<&mut Frame>,
        own: &dyn Fn(&str) -> Option<String>,
    ) {
        let mut maps = BTreeMap::new();
        for frame in frames {
            // An application's built files are known by the ends of their paths.
            let mut endings =
                frame.file.match_indices('/').rev().map(|(at, _)| frame.file[at + 1..].to_owned());
            let is_built = |path: &String| self.layout.as_built(path).is_some();
            let deployed = || endings.find(is_built).filter(|_| !frame.file.contains("node_modules/"));
            let Some(built) = own(&frame.file).or_else(deployed).filter(is_built) else { continue };
            if artifact.workspace.source.resolve(&built).is_none() {
                self.build(artifact);
            }
            let source = &artifact.workspace.source;
            let map = maps.entry(built.clone()).or_insert_with(|| source_maps::map_of(source, &built));
            (frame.file, frame.line) =
                source_maps::origin(source, &self.layout, &built, map.as_ref(), frame).unwrap_or_default();
            frame.column = None;
        }
    }

    fn survey(
        &mut self,
        artifact: &Artifact,
        aim: &Aim,
        tests: &[String],
        files: &[String],
        end: Instant,
    ) -> Survey {
        survey::survey(&artifact.workspace.source, &self.layout, aim, tests, files, end)
    }

    fn instrument(
        &mut self,
        artifact: &mut Artifact,
        files: &[String],
        sites: &mut Sites,
    ) -> Result<(), Error> {
        files.iter().try_for_each(|path| sites.add(&mut artifact.workspace.source, path, PROBES, |text| text))
    }

    fn loading_test(&self, aim: &Aim) -> Option<String> {
        // A file that starts a program when it is loaded is mostly the outermost.
        let (innermost, _) = aim.places().next()?;
        Some(format!("import * as code from {};\n", Node.literal(&format!("./{}", innermost.file), "")))
    }

    fn recover(&mut self, artifact: &mut Artifact) -> bool {
        self.build(artifact)
    }

    fn launch(
        &mut self,
        _: &mut Artifact,
        test: &str,
        wants: Wants,
    ) -> Result<Result<Launch, String>, Error> {
        let imports = test.split_once("\n\n").map_or(test, |(imports, _)| imports);
        Ok(Ok(Launch {
            command: self.command.clone(),
            directory: String::new(),
            request: json!({ "source": test, "milliseconds": wants.timeout.as_millis() as u64, "comparisons": wants.comparisons }).to_string(),
            loads: json!({ "source": imports, "milliseconds": LOADING_MILLISECONDS }).to_string(),
        }))
    }

    fn is_generated_test(&self, path: &str) -> bool {
        path == TEST_FILE
    }
}
