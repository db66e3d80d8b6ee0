//! Collects the scripts, signatures and values that a search in a Rust package starts from.
//!
//! A generated test is an integration test if the report enters through the library's public API. If the report enters
//! through `main`, the test starts the program. Otherwise it is a unit test in the file of the report's outermost
//! frame.

use std::collections::HashMap;
use std::time::Instant;

use inquest_manifest::{Tree, join};
use inquest_source::Language;
use inquest_symex_calls::{Dialect, ProjectAnalysis, TargetFailure};
use inquest_symex_syntax::extract::{Example, RustFile, rust_documentation_tests};
use inquest_symex_syntax::{File, OutlinedFunction};

use super::dialect::{HELPER_KEY, Rust};
use super::header::{Header, Placement};
use super::names::{HIDDEN, Names};
use super::package::{Package, Target};
use super::samples::Samples;
use super::{profile, programs};
use crate::Source;
use crate::instrumented::calls::{CallWriter, Declarations};
use crate::instrumented::ranking::SeedRanker;

/// Values of many types for mutations to try. The first three are the most common values of an option.
const COMMON_VALUES: [&str; 14] = [
    "true",
    "false",
    "None",
    "0",
    "1",
    "-1",
    "1.5",
    "\"\"",
    "\"a\"",
    "usize::MAX",
    "i64::MIN",
    "Some(1)",
    "vec![]",
    "Default::default()",
];

struct SeedCollector<'a> {
    /// The name by which external tests refer to the crate.
    own: &'a str,
    target: &'a Target,
    names: Names,
    factories: HashMap<&'a str, Vec<&'a OutlinedFunction>>,
    /// The files of shared test helpers, each with the names of its functions.
    helpers: Vec<(Vec<String>, File)>,
}

fn parse(text: String) -> Option<File> {
    File::parse(Language::Rust, text)
}

fn owned(module: Vec<&str>) -> Vec<String> {
    module.into_iter().map(str::to_owned).collect()
}

/// Collects the seeds. It also returns the header for a build without the default features.
pub(super) fn collect(
    source: &Source,
    target_failure: &TargetFailure,
    tests: &[String],
    files: &[String],
    end: Instant,
) -> (ProjectAnalysis, Option<Header>) {
    let (entry, package) = (target_failure.entry(), Package::of(source, &target_failure.entry().file));
    let program = package.as_ref().and_then(|it| it.program_of(source, &entry.file));
    let Some((package, target)) =
        package.as_ref().and_then(|it| Some((it, program.or(it.library.as_ref())?)))
    else {
        return (
            ProjectAnalysis {
                load_error: Some(format!("no Cargo package contains {}", entry.file)),
                ..ProjectAnalysis::default()
            },
            None,
        );
    };
    let files: Vec<String> = files
        .iter()
        .filter(|path| target.module_of(path).is_some() && package.program_of(source, path) == program)
        .cloned()
        .collect();
    let mut production = Declarations::read(source, &files, end);
    let starts_program = program.is_some() && entry.function == "main";
    // With a single frame, a private function shows only where the panic happened, not the entry point.
    let is_private = target_failure.report.frames.len() > 1
        && production.entries(target_failure).next().is_some_and(|it| it.1.is_private);
    let is_inside = !starts_program && (program.is_some() || is_private);
    let placement = if is_inside {
        Placement::Unit(entry.file.clone())
    } else {
        Placement::Integration(package.directory.clone())
    };
    let [header, minimal] = profile::headers(source, package, target, target_failure, placement);
    // A search at an earlier commit uses the build settings of the tests that it starts from.
    let header = tests
        .first()
        .map_or(header.clone(), |test| Header { placement: header.placement, ..Header::of(test) });
    let mut analysis = ProjectAnalysis {
        set_up: header.to_string(),
        common_values: COMMON_VALUES.map(str::to_owned).into(),
        ..ProjectAnalysis::default()
    };
    let edition = package.manifest["package"].get("edition");
    if !is_inside && !starts_program && edition.is_none_or(|it| it.as_str() == Some("2015")) {
        analysis.set_up += &format!("extern crate {};\n\n", target.name);
    }

    production.0.iter_mut().for_each(|(path, outline)| {
        outline.functions.retain(|it| !it.is_private || (is_inside && **path == entry.file))
    });
    let mut factories = HashMap::<&str, Vec<&OutlinedFunction>>::new();
    production
        .functions()
        .filter(|(_, it)| it.owner.is_none() && !it.is_async)
        .for_each(|(_, it)| factories.entry(&it.result).or_default().push(it));
    factories
        .values_mut()
        .for_each(|list| list.sort_by_key(|it| (it.name != "new", it.name == "from", it.parameters.len())));
    let modules = production
        .0
        .iter()
        .filter_map(|(path, _)| Some((owned(target.module_of(path)?), parse(source.read(path)?)?)));
    let inside = target.module_of(&entry.file).filter(|_| is_inside).map(owned);
    let crates = package
        .dependencies()
        .into_iter()
        .map(|it| it.0)
        .chain(package.library.iter().filter(|_| program.is_some()).map(|it| it.name.clone()));
    let names = Names::new(
        if is_inside { "crate" } else { &target.name },
        inside,
        &modules.collect::<Vec<_>>(),
        crates.collect(),
    );
    let mut collector = SeedCollector {
        own: if program.is_some() { "" } else { &target.name },
        target,
        names,
        factories,
        helpers: helpers_of(source, &package.directory),
    };
    for (path, function) in production.entries(target_failure) {
        collector
            .reference(path, function.owner.as_ref().or(function.class.as_ref()).unwrap_or(&function.name));
    }

    let mut ranker = SeedRanker::new(target_failure, &Rust);
    let is_of_package = |path: &&String| {
        let is_readme = ["README.md", &join(&package.directory, "README.md")].contains(&&***path);
        is_readme || (path.ends_with(".rs") && path.starts_with(&package.directory))
    };
    let texts = ranker.read(source, source.paths().iter().filter(is_of_package));
    if starts_program {
        let readable = tests.iter().map(String::as_str).chain(texts.iter().map(|it| &*it.1));
        analysis.guessed_calls = programs::command_lines(&target.name, readable);
    }
    for file in tests.iter().filter(|_| !starts_program).cloned().filter_map(parse) {
        let module = target.module_of(&entry.file).filter(|_| is_inside).map(owned);
        analysis
            .guessed_calls
            .extend(collector.examples(&file, module.as_deref(), true).into_iter().rev().map(|it| it.script));
    }
    for (path, text) in texts.into_iter().take_while(|_| Instant::now() < end) {
        let (module, is_test_code) = (target.module_of(path).map(owned), Rust.is_test(path));
        let mut parts: Vec<_> = rust_documentation_tests(&text, path.ends_with(".md"))
            .into_iter()
            .map(|it| (it, None, true))
            .collect();
        match text.find("#[cfg(test)]").filter(|_| !is_test_code) {
            _ if path.contains("examples/") => {
                parts.push((text.replacen("fn main(", "#[test] fn main(", 1), None, true))
            }
            start if is_test_code || start.is_some() || text.contains("#[test]") => {
                parts.push((text, module.as_deref(), is_test_code))
            }
            _ => {}
        }
        for (file, module, is_test_code) in parts
            .into_iter()
            .filter_map(|(text, module, is_test_code)| Some((parse(text)?, module, is_test_code)))
        {
            ranker.add_strings(path, &file);
            ranker.add_examples(
                path,
                collector.examples(&file, module, is_test_code).into_iter().filter(|_| !starts_program),
            );
        }
    }
    ranker.finish(source, &mut analysis);
    let guessed_calls = analysis.guessed_calls.len();
    production.analyse(target_failure, &Rust, &mut collector, &mut analysis);
    if starts_program {
        analysis.guessed_calls.truncate(guessed_calls);
        (analysis.signatures, analysis.templates, analysis.members) = Default::default();
        analysis.common_values =
            analysis.tokens.iter().map(|token| Rust.literal(token, "")).chain(["\"1\"".to_owned()]).collect();
    }
    // `fmt` and `drop` cannot be called as plain methods.
    for text in analysis.guessed_calls.iter_mut().chain(analysis.templates.iter_mut().map(|it| &mut it.text))
    {
        *text = regex!(r"subject\.fmt\(.*\)")
            .replace(text, "subject.to_string()")
            .replace("subject.drop()", "drop(subject)");
    }
    analysis.imports = collector.names.import_lines();
    analysis.imports.extend(starts_program.then(|| (HELPER_KEY.to_owned(), programs::helper(&target.name))));
    (analysis, Some(minimal))
}

fn helpers_of(source: &Source, directory: &str) -> Vec<(Vec<String>, File)> {
    const MAX_FILES: usize = 20;
    let is_shared = |path: &&str| {
        Rust.is_test(path)
            && regex!(r"/(common|helpers?|lib|main|mod|support|tests|utils?)\.rs$").is_match(path)
    };
    let texts =
        source.below(directory).filter(is_shared).take(MAX_FILES).filter_map(|path| source.read(path));
    let functions = |text: &str| {
        regex!(r"(?m)^(?:pub\S* )?fn (\w+)").captures_iter(text).map(|it| it[1].to_owned()).collect()
    };
    texts.filter_map(|text| Some((functions(&text), parse(text)?))).collect()
}

impl SeedCollector<'_> {
    fn reference(&mut self, path: &str, name: &str) -> Option<String> {
        self.names.reference(name, &owned(self.target.module_of(path)?))
    }

    /// Extracts the scripts of a file that use only names that a generated test can access.
    fn examples(&mut self, file: &File, module: Option<&[String]>, is_test_code: bool) -> Vec<Example> {
        let mut renamed = self.names.of_file(file, self.own, module);
        let is_used = |(functions, helper): &&(Vec<String>, File)| {
            helper.text() != file.text()
                && functions
                    .iter()
                    .any(|it| renamed.contains_key(it) && !file.text().contains(&format!("fn {it}(")))
        };
        let helpers: Vec<&File> = self.helpers.iter().filter(is_used).map(|it| &it.1).collect();
        for (name, written) in helpers.iter().flat_map(|helper| self.names.of_file(helper, self.own, None)) {
            renamed.entry(name).or_insert(written);
        }
        let rename = |name: &str| renamed.get(name).cloned();
        let quote = |literal: &str| Rust.literal(&Rust.text_of(literal).unwrap_or_default(), literal);
        let sample = |annotation: &str| self.samples("", annotation).swap_remove(0);
        let mut examples = RustFile {
            file,
            helpers: &helpers,
            is_test_code,
            rename: &rename,
            quote: &quote,
            sample: &sample,
        }
        .examples();
        examples.retain(|example| !example.script.contains(HIDDEN));
        examples
    }
}

impl CallWriter for SeedCollector<'_> {
    fn subjects(&mut self, _: &Declarations, path: &str, method: &OutlinedFunction) -> Vec<String> {
        let values = method.owner.iter().flat_map(|class| self.samples(path, class));
        values.map(|value| format!("let mut subject = {value};\n")).collect()
    }

    fn callee(&mut self, path: &str, function: &OutlinedFunction) -> Option<String> {
        match &function.class {
            Some(class) => Some(format!("{}::{}", self.reference(path, class)?, function.name)),
            None => self.reference(path, &function.name),
        }
    }

    fn samples(&self, _: &str, annotation: &str) -> Vec<String> {
        Samples { names: &self.names, factories: &self.factories }.of(annotation)
    }

    fn usage(&self, function: &OutlinedFunction) -> String {
        if function.is_async { "{}.await;" } else { "{};" }.to_owned()
    }
}
