//! Instruments a commit's Rust packages and runs generated tests against them.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use inquest_manifest::{Tree, split};
use inquest_stacktrace::Frame;
use inquest_symex_calls::{Dialect, ProjectAnalysis, Replacements, RunOptions, Script, TargetFailure};

use super::compiler::{AGENT_TEST, BATCH_DIRECTORY, RustCompiler, package_of};
use super::dialect::Rust;
use super::header::{Header, Placement};
use super::package::Package;
use super::{concolic, seeds};
use crate::instrumented::batches::Batches;
use crate::instrumented::sites::Sites;
use crate::instrumented::{AgentLimits, Launch, Toolchain};
use crate::{Artifact, ConcolicEngine, Error, RunnerOptions, Source, in_repository};

pub(super) struct RustToolchain<'a> {
    batches: Batches<RustCompiler<'a>>,
    engine: Option<Box<dyn ConcolicEngine + 'a>>,
    /// The header to use if the default features do not build.
    minimal: Option<Header>,
    /// A cache of the last test's header and the directory of its package.
    directory: Option<(Header, String)>,
}

impl<'a> RustToolchain<'a> {
    pub(super) fn new(
        artifact: &mut Artifact,
        options: RunnerOptions<'a>,
        engine: Option<Box<dyn ConcolicEngine + 'a>>,
    ) -> Result<Self, Error> {
        Ok(Self {
            batches: Batches::new(RustCompiler::new(&mut artifact.workspace, options.cancel)?),
            engine,
            minimal: None,
            directory: None,
        })
    }
}

/// Finds the file of a function such as `shop::cart::Cart::total`, for a trace without file names.
fn file_of(source: &Source, package: &Package, function: &str) -> Option<String> {
    let path: Vec<&str> =
        function.trim_start_matches(['<', '&']).split(['<', ' ']).next()?.split("::").collect();
    let target =
        package.library.iter().chain(&package.programs).find(|it| it.name.replace('-', "_") == path[0])?;
    let modules =
        source.below(split(&target.root).0).filter_map(|file| Some((target.module_of(file)?, file)));
    modules
        .filter(|(module, _)| path[1..].starts_with(module))
        .max_by_key(|(module, _)| module.len())
        .map(|it| it.1.to_owned())
}

impl Toolchain for RustToolchain<'_> {
    /// The agent stops a slow test by itself, and needs time to symbolise its first trace.
    const AGENT_LIMITS: AgentLimits = AgentLimits { runs: 50_000, grace: Duration::from_secs(5) };

    fn is_production_code(&self, path: &str) -> bool {
        path.ends_with(".rs")
            && !Rust.is_test(path)
            && !regex!(r"(^|/)(target|vendor)/|(^|/)build\.rs$").is_match(path)
    }

    /// A build without debug information reports only the panic's own file. The other files are derived from the
    /// functions' module paths.
    fn map_to_sources(
        &mut self,
        artifact: &mut Artifact,
        mut frames: Vec<&mut Frame>,
        own: &dyn Fn(&str) -> Option<String>,
    ) {
        let source = &artifact.workspace.source;
        let [site] = &frames
            .iter()
            .filter(|frame| !frame.file.is_empty() && !frame.file.starts_with("/rustc/"))
            .map(|it| it.file.clone())
            .collect::<Vec<_>>()[..]
        else {
            return;
        };
        let Some(path) = own(site).or_else(|| source.find_reported(site).map(str::to_owned)) else { return };
        let Some(package) = Package::of(source, &path) else { return };
        for frame in &mut frames {
            frame.file = if frame.file == *site {
                path.clone()
            } else {
                file_of(source, &package, &frame.function).unwrap_or_default()
            };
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
        let (analysis, minimal) =
            seeds::collect(&artifact.workspace.source, target_failure, tests, files, end);
        self.minimal = minimal;
        Ok(analysis)
    }

    fn build(
        &mut self,
        artifact: &mut Artifact,
        target_failure: &TargetFailure,
        analysis: &mut ProjectAnalysis,
    ) -> Result<(), Error> {
        let Some((minimal, empty)) =
            self.minimal.take().zip(Script::parse(Rust.language(), "();".to_owned()))
        else {
            return Ok(());
        };
        let mut attempt = |analysis: &ProjectAnalysis| {
            self.batches.compile(artifact, &[Rust.write_test(&empty, analysis, target_failure).0], true)
        };
        match attempt(analysis) {
            Err(error) if error.is_caused_by_commit() => {
                analysis.set_up = analysis.set_up.replacen(
                    &Header::of(&analysis.set_up).to_string(),
                    &minimal.to_string(),
                    1,
                );
                attempt(analysis).map_err(|_| error)
            }
            built => built,
        }
    }

    fn instrument(
        &mut self,
        artifact: &mut Artifact,
        files: &[String],
        reported: &[String],
        sites: &mut Sites,
    ) -> Result<(), Error> {
        let source = &mut artifact.workspace.source;
        let packages: BTreeSet<String> =
            reported.iter().filter_map(|path| Some(Package::of(source, path)?.directory)).collect();
        for path in
            files.iter().filter(|path| packages.is_empty() || packages.iter().any(|it| path.starts_with(it)))
        {
            self.batches.compiler.instrumented.add(source, path, sites)?;
        }
        self.batches.compiler.invalidate();
        self.batches.invalidate();
        Ok(())
    }

    fn is_ready(&mut self, test: &str) -> bool {
        self.batches.is_ready(test)
    }

    fn compile(&mut self, artifact: &mut Artifact, tests: &[String], is_exact: bool) -> Result<(), Error> {
        self.batches.compile(artifact, tests, is_exact)
    }

    fn solve(
        &mut self,
        artifact: &mut Artifact,
        test: &str,
        time: Duration,
    ) -> Result<Vec<Replacements>, Error> {
        let Some(engine) = &self.engine else { return Ok(Vec::new()) };
        concolic::solve(&mut self.batches.compiler, &**engine, artifact, test, time)
    }

    fn launch(
        &mut self,
        artifact: &mut Artifact,
        test: &str,
        run_options: RunOptions,
    ) -> Result<Result<Launch, String>, Error> {
        let header = Header::of(test);
        let (header, directory) = match self.directory.take().filter(|it| it.0 == header) {
            Some(known) => self.directory.insert(known),
            None => self.directory.insert((header, package_of(&artifact.workspace.source, test)?.directory)),
        };
        Ok(self.batches.find(artifact, test, run_options.is_exact)?.map(|compiled| {
            let mut launch = compiled.launch_program(artifact, directory, run_options);
            if let Placement::Unit(_) = header.placement {
                launch.command.extend([AGENT_TEST, "--nocapture", "--test-threads=1"].map(str::to_owned));
            }
            launch
        }))
    }

    /// Also normalises the path, since a module included with `#[path]` may have `..` in it.
    fn locate(&mut self, frame: &Frame) -> Option<String> {
        // The function that serves a batch is not production code, even when it is in a production file.
        if frame.function.ends_with(AGENT_TEST)
            || frame.function.contains(&format!("::{AGENT_TEST}::"))
            || frame.file.ends_with(&format!("{BATCH_DIRECTORY}/main.rs"))
        {
            return None;
        }
        let mut parts = Vec::new();
        in_repository(&frame.file)?.split('/').for_each(|part| {
            if part == ".." {
                parts.pop();
            } else if part != "." {
                parts.push(part)
            }
        });
        Some(parts.join("/"))
    }

    fn is_generated_test(&self, path: &str) -> bool {
        path.starts_with(BATCH_DIRECTORY)
    }
}
