//! Runs generated tests against a commit's packages.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use inquest_manifest::{Tree, split};
use inquest_stacktrace::Frame;
use inquest_symex_calls::{Aim, Dialect, Replacements, Script, Survey, Wants};

use super::compiler::{BATCH_DIRECTORY, RustCompiler, SERVER, package_of};
use super::dialect::Rust;
use super::heading::{Heading, Place};
use super::package::Package;
use super::{concolic, survey};
use crate::probed::batches::Batches;
use crate::probed::sites::Sites;
use crate::probed::{Launch, Patience, Toolchain};
use crate::{Artifact, ConcolicEngine, Error, Scripting, Setting, Source, in_repository};

pub(super) struct RustToolchain<'a> {
    batches: Batches<RustCompiler<'a>>,
    engine: Option<Box<dyn ConcolicEngine + 'a>>,
    /// What takes the place of a survey's heading if the default features do not build.
    lean: Option<Heading>,
    /// The last heading that a test had, and the directory of its package.
    directory: Option<(Heading, String)>,
}

impl<'a> RustToolchain<'a> {
    pub(super) fn new(
        artifact: &mut Artifact,
        setting: Setting<'a>,
        engine: Option<Box<dyn ConcolicEngine + 'a>>,
    ) -> Result<Self, Error> {
        Ok(Self {
            batches: Batches::new(RustCompiler::new(&mut artifact.workspace, setting.cancel)?),
            engine,
            lean: None,
            directory: None,
        })
    }
}

/// The file of a function such as `shop::cart::Cart::total`, in a stack without files.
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
    /// The agent ends a slow test by itself, and needs a while to read its first stack.
    const PATIENCE: Patience = Patience { runs: 50_000, grace: Duration::from_secs(5) };

    fn scripting(&self) -> &'static dyn Scripting {
        &Rust
    }

    fn is_product(&self, path: &str) -> bool {
        path.ends_with(".rs")
            && !Rust.is_test(path)
            && !regex!(r"(^|/)(target|vendor)/|(^|/)build\.rs$").is_match(path)
    }

    /// A build without debug information tells only the file of the panic itself, and the functions' modules tell the rest.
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

    fn survey(
        &mut self,
        artifact: &mut Artifact,
        aim: &Aim,
        tests: &[String],
        files: &[String],
        end: Instant,
    ) -> Result<Survey, Error> {
        let (survey, lean) = survey::survey(&artifact.workspace.source, aim, tests, files, end);
        self.lean = lean;
        Ok(survey)
    }

    fn build(&mut self, artifact: &mut Artifact, aim: &Aim, survey: &mut Survey) -> Result<(), Error> {
        let Some((lean, empty)) = self.lean.take().zip(Script::parse(Rust.language(), "();".to_owned()))
        else {
            return Ok(());
        };
        let mut attempt =
            |survey: &Survey| self.batches.compile(artifact, &[Rust.write_test(&empty, survey, aim).0], true);
        match attempt(survey) {
            Err(error) if error.is_of_commit() => {
                survey.set_up =
                    survey.set_up.replacen(&Heading::of(&survey.set_up).to_string(), &lean.to_string(), 1);
                attempt(survey).map_err(|_| error)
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
            self.batches.compiler.probed.add(source, path, sites)?;
        }
        self.batches.compiler.forget();
        self.batches.forget();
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
        wants: Wants,
    ) -> Result<Result<Launch, String>, Error> {
        let heading = Heading::of(test);
        let (heading, directory) = match self.directory.take().filter(|it| it.0 == heading) {
            Some(known) => self.directory.insert(known),
            None => self.directory.insert((heading, package_of(&artifact.workspace.source, test)?.directory)),
        };
        Ok(self.batches.find(artifact, test, wants.is_exact)?.map(|compiled| {
            let mut launch = compiled.launch_program(artifact, directory, wants);
            if let Place::Inside(_) = heading.place {
                launch.command.extend([SERVER, "--nocapture", "--test-threads=1"].map(str::to_owned));
            }
            launch
        }))
    }

    /// A module that `#[path]` names may have `..` in its path.
    fn locate(&mut self, frame: &Frame) -> Option<String> {
        // The function that serves a batch is no part of the product, in whichever file it stands.
        if frame.function.ends_with(SERVER)
            || frame.function.contains(&format!("::{SERVER}::"))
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
