//! Instruments Go code and compiles generated tests in batches. Each batch is a program that acts as its own agent.

use std::collections::{BTreeSet, HashSet};
use std::time::Instant;

use inquest_manifest::{Runtime, Tree, join, split};
use inquest_symex_calls::{Dialect, ProjectAnalysis, RunOptions, TargetFailure};
use inquest_symex_syntax::Probes;

use super::dialect::test_name;
use super::environment::compile;
use super::literals::{self, PROBE};
use super::module::Module;
use super::syntax::{declared_module, package_of};
use super::{Go, seeds};
use crate::instrumented::batches::{Batches, CompileErrors, Compiler};
use crate::instrumented::placement::directory_of;
use crate::instrumented::shapes::{Lifter, Lifting, Shape};
use crate::instrumented::sites::Sites;
use crate::instrumented::{Launch, Toolchain};
use crate::{Artifact, Error, RunnerOptions, projects_for, quote};

const PROBES: Probes = Probes {
    hit: "inquestprobe.Hit($n)",
    comparison: Some("(inquestprobe.Compare($n, $a, $b) && "),
    case: "if inquestprobe.IsRecording { inquestprobe.Compare($n, $a, $b) };",
    has_comma_operator: false,
};
const BATCH_DIRECTORY: &str = "inquestbatch";
const SHAPE_PREFIX: &str = "inquest_shape_";
/// The limit on build attempts. Each attempt removes comparison probes from the files that failed to compile.
const MAX_ROUNDS: usize = 5;

pub(super) struct GoToolchain<'a>(Batches<GoCompiler<'a>>);

struct GoCompiler<'a> {
    options: RunnerOptions<'a>,
    module: Module,
    /// The directories whose packages are known to compile.
    prepared: HashSet<String>,
}

impl<'a> GoToolchain<'a> {
    pub(super) fn new(artifact: &mut Artifact, options: RunnerOptions<'a>) -> Result<Self, Error> {
        let workspace = &mut artifact.workspace;
        let projects =
            projects_for(&workspace.source, &options.manifest.workdir, Runtime::Go, options.report);
        let directory = projects.first().map(|project| project.directory.clone()).unwrap_or_default();
        let declared = workspace.source.read(&join(&directory, "go.mod")).unwrap_or_default();
        let name = declared_module(&declared).ok_or_else(|| Error::Unusable {
            problem: "tests are generated for Go modules, and the commit has no go.mod".to_owned(),
            log: String::new(),
        })?;
        let others = workspace
            .source
            .paths()
            .iter()
            .filter(|path| split(path).1 == "go.mod")
            .map(|path| split(path).0);
        let inner = others.filter(|other| other.len() > directory.len()).map(str::to_owned).collect();
        workspace.source.write(
            &join(&directory, &format!("{PROBE}/probe.go")),
            include_str!("../../../agent/go/probe.go"),
        )?;
        let module = Module { directory, name, inner };
        Ok(Self(Batches::new(GoCompiler { options, module, prepared: HashSet::new() })))
    }
}

impl Compiler for GoCompiler<'_> {
    const LIFTING: Lifting = literals::LIFTING;

    fn group_of(test: &str) -> String {
        directory_of(test).to_owned()
    }

    fn adapt_to_error(lifter: &mut Lifter, shape: &Shape, error: &str) -> bool {
        literals::adapt_to_error(lifter, shape, error)
    }

    fn prepare(&mut self, artifact: &mut Artifact, test: &str) -> Result<(), Error> {
        let directory = directory_of(test);
        if !self.prepared.contains(directory) {
            compile(&mut artifact.workspace, self.options.cancel, directory, "go build -o /dev/null .")?;
            self.prepared.insert(directory.to_owned());
        }
        Ok(())
    }

    fn build(
        &mut self,
        artifact: &mut Artifact,
        number: usize,
        shapes: &[&str],
    ) -> Result<CompileErrors, Error> {
        let directory = directory_of(shapes[0]);
        let (workspace, mut taken) = (&mut artifact.workspace, BTreeSet::new());
        let package = package_of(shapes[0]).map_or("", |name| name.as_str());
        let (batch, is_outside) = (join(directory, BATCH_DIRECTORY), package.ends_with("_test"));
        // Internal tests are compiled into their package. External tests become a separate program.
        let (home, serve) = (if is_outside { &*batch } else { directory }, format!("{PROBE}.Serve()"));
        let file = |(number, shape): (usize, &&str)| {
            let text = file_of(number, shape, &mut taken);
            let text = if is_outside {
                text.replacen(&format!("package {package}"), "package main", 1)
            } else {
                text
            };
            (join(home, &format!("{SHAPE_PREFIX}{number}.go")), text)
        };
        let mut files: Vec<_> = shapes.iter().enumerate().map(file).collect();
        // Go initialises files in name order. A program with its own `main` therefore starts the agent from the last
        // file.
        let (program, text) = match package {
            "main" => (directory, format!("package main\nfunc init() {{ {serve} }}\n")),
            _ => (
                &*batch,
                format!(
                    "package main\nimport _ {:?}\nfunc main() {{ {serve} }}\n",
                    self.module.import_path(directory)
                ),
            ),
        };
        files.push((join(program, "zz_inquest.go"), text));
        files
            .iter()
            .try_for_each(|(path, text)| workspace.source.write(path, self.module.with_probe(text)))?;
        let binary = quote(workspace.scratch().join(format!("batch-{number}")));
        let inner = quote(format!("{}=-e", self.module.import_path(home)));
        let script = format!("go build -gcflags={inner} -ldflags='-s -w' -o {binary} .");
        let output = workspace.try_run(program, &script, self.options.cancel)?;
        files.iter().try_for_each(|(path, _)| workspace.source.remove(path))?;
        let mut errors = CompileErrors::new();
        for found in regex!(r"inquest_shape_(\d+)\.go:[\d:]*\s*(.*)")
            .captures_iter(&String::from_utf8_lossy(&output.stdout))
        {
            let number =
                found[1].parse().ok().filter(|number| *number < shapes.len() && !output.exit.success());
            number.into_iter().for_each(|number| errors.entry(number).or_default().push(found[2].to_owned()));
        }
        if !output.exit.success() && errors.is_empty() {
            // The errors name no test, as happens with an import cycle.
            let failure = workspace.failure(&output);
            if !failure.is_caused_by_commit() {
                return Err(failure);
            }
            // Blame the tests that import an additional package, or all tests if none does.
            let own = self.module.import_path(directory);
            let imports_more = |number: &usize| {
                let mut imports = regex!(r#"(?m)^\t(?:\w+ )?"(.+)"$"#).captures_iter(shapes[*number]);
                imports
                    .any(|it| it[1] != own && (it[1].contains('.') || it[1].starts_with(&self.module.name)))
            };
            let blames_all = !(0..shapes.len()).any(|number| imports_more(&number));
            let reason = failure.log().lines().last().unwrap_or_default();
            errors.extend(
                (0..shapes.len())
                    .filter(|it| blames_all || imports_more(it))
                    .map(|it| (it, vec![reason.to_owned()])),
            );
        }
        Ok(errors)
    }
}

/// Converts a shape to a source file of a batch. `taken` holds the names that the batch's earlier files declare.
fn file_of(number: usize, shape: &str, taken: &mut BTreeSet<String>) -> String {
    let (function, name) = (format!("inquestShape{number}"), test_name(shape).unwrap_or("Test"));
    let mut text = shape.replacen(&format!("func {name}("), &format!("func {function}("), 1);
    for found in
        regex!(r"(?m)^(?:func|type|var) (\w+)").captures_iter(shape).filter(|found| &found[1] != name)
    {
        if !taken.insert(found[1].to_owned()) {
            let renamed = |word: &regex::Captures| {
                if word[0] == found[1] { format!("{}_{number}", &word[0]) } else { word[0].to_owned() }
            };
            text = regex!(r#"\.?\w+|"(?:[^"\\]|\\.)*"|`[^`]*`"#).replace_all(&text, renamed).into_owned();
        }
    }
    format!("{text}\nfunc init() {{ {PROBE}.Register(\"{number}\", {function}) }}\n")
}

impl Toolchain for GoToolchain<'_> {
    fn is_production_code(&self, path: &str) -> bool {
        self.0.compiler.module.has(path) && !Go.is_test(path)
    }

    fn collect_seeds(
        &mut self,
        artifact: &mut Artifact,
        target_failure: &TargetFailure,
        tests: &[String],
        files: &[String],
        end: Instant,
    ) -> Result<ProjectAnalysis, Error> {
        Ok(seeds::collect(
            &artifact.workspace.source,
            &self.0.compiler.module,
            target_failure,
            tests,
            files,
            end,
        ))
    }

    fn instrument(
        &mut self,
        artifact: &mut Artifact,
        files: &[String],
        reported: &[String],
        sites: &mut Sites,
    ) -> Result<(), Error> {
        let (workspace, GoCompiler { module, options, .. }) = (&mut artifact.workspace, &self.0.compiler);
        files.iter().try_for_each(|path| {
            sites.add(&mut workspace.source, path, PROBES, |text| module.with_probe(&text))
        })?;
        // A comparison probe fails to compile if a constant fits no variable. That file then gets no comparison probes.
        let mut fixed = HashSet::new();
        let directories: BTreeSet<&str> = reported.iter().map(|path| split(path).0).collect();
        let packages: String =
            directories.iter().map(|it| format!(" {}", quote(module.import_path(it)))).collect();
        let found =
            compile(workspace, options.cancel, &module.directory, &format!("go list -deps{packages}"));
        workspace.tolerate(found)?;
        for _ in 0..MAX_ROUNDS {
            let output = workspace.try_run(
                &module.directory,
                &format!("go build -o /dev/null{packages}"),
                options.cancel,
            )?;
            let log = String::from_utf8_lossy(&output.stdout);
            let refused = regex!(r"(?m)^(?:\./)?(\S+\.go):\d+:.*(?:inquestprobe|overflows|type bool)")
                .captures_iter(&log);
            let refused: Vec<String> = refused
                .map(|it| join(&module.directory, &it[1]))
                .filter(|it| files.contains(it) && fixed.insert(it.clone()))
                .collect();
            if refused.is_empty() {
                break;
            }
            for path in refused {
                sites.add(&mut workspace.source, &path, Probes { comparison: None, ..PROBES }, |text| {
                    module.with_probe(&text)
                })?;
            }
        }
        self.0.invalidate();
        Ok(())
    }

    fn is_ready(&mut self, test: &str) -> bool {
        self.0.is_ready(test)
    }

    fn compile(&mut self, artifact: &mut Artifact, tests: &[String], is_exact: bool) -> Result<(), Error> {
        self.0.compile(artifact, tests, is_exact)
    }

    fn launch(
        &mut self,
        artifact: &mut Artifact,
        test: &str,
        run_options: RunOptions,
    ) -> Result<Result<Launch, String>, Error> {
        Ok(self
            .0
            .find(artifact, test, run_options.is_exact)?
            .map(|it| it.launch_program(artifact, directory_of(test), run_options)))
    }

    fn is_generated_test(&self, path: &str) -> bool {
        split(path).1.starts_with(SHAPE_PREFIX)
    }
}
