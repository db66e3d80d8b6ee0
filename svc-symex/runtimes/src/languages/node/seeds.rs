//! Collects the scripts, signatures and values that a search in a JavaScript or TypeScript project starts from.

use std::time::Instant;

use inquest_manifest::{Runtime, Tree, split};
use inquest_source::Language;
use inquest_symex_calls::{Dialect, ProjectAnalysis, TargetFailure};
use inquest_symex_syntax::File;
use inquest_symex_syntax::extract::Import;
use serde_json::Value;

use super::collector::SeedCollector;
use super::dialect::FRAMEWORKS;
use super::imports::Imports;
use super::layout::{Layout, is_module};
use super::{Node, web};
use crate::Source;
use crate::instrumented::calls::Declarations;
use crate::instrumented::ranking::SeedRanker;

/// Values of many types for mutations to try. The first three are the most common values of an option.
const COMMON_VALUES: [&str; 26] = [
    "true",
    "false",
    "null",
    "undefined",
    "0",
    "1",
    "-1",
    "1.5",
    "NaN",
    "Infinity",
    "10n",
    "''",
    "'a'",
    "' '",
    "[]",
    "[null]",
    "[1, 2]",
    "['a', 'b']",
    "{}",
    "{ a: 1 }",
    "{ a: null }",
    "Object.create(null)",
    "new Date(0)",
    "new Map()",
    "/a/",
    "(a, b) => b",
];

pub(super) fn collect(
    source: &Source,
    layout: &Layout,
    target_failure: &TargetFailure,
    tests: &[String],
    files: &[String],
    end: Instant,
) -> ProjectAnalysis {
    let entry = &target_failure.entry().file;
    let around: Vec<&Value> =
        layout.packages.iter().filter(|(it, _)| entry.starts_with(*it)).map(|it| it.1).collect();
    let uses = |name: &str| {
        around.iter().any(|it| it["devDependencies"].get(name).or(it["dependencies"].get(name)).is_some())
    };
    let framework =
        FRAMEWORKS.iter().find(|it| uses(it.package)).unwrap_or(&FRAMEWORKS[FRAMEWORKS.len() - 1]);
    let uses_import = framework.package == "vitest"
        || layout.packages.get("").is_some_and(|root| root["type"] == "module")
        || (entry.ends_with("js") && source.read(entry).is_some_and(|text| is_module(&text)));
    let mut collector = SeedCollector { source, layout, imports: Imports::new(source, layout, uses_import) };
    let mut analysis = ProjectAnalysis {
        set_up: framework.header(),
        common_values: COMMON_VALUES.map(str::to_owned).into(),
        ..ProjectAnalysis::default()
    };
    if framework.is_imported {
        let export =
            if framework.package == "tape" { uses_import.then_some("default") } else { Some("test") };
        let import = Import { module: framework.package.to_owned(), export: export.map(str::to_owned) };
        analysis.set_up += &(collector.imports.line("test", &import) + "\n");
    }
    for file in tests.iter().filter_map(|test| File::parse(Language::JavaScript, test.clone())) {
        analysis.guessed_calls.extend(collector.examples("", &file).into_iter().rev().map(|it| it.script));
    }

    let (production, mut ranker) =
        (Declarations::read(source, files, end), SeedRanker::new(target_failure, &Node));
    let is_example = |path: &str| path.split('/').any(|part| part.starts_with("example"));
    let is_wanted = |path: &&String| {
        let is_code =
            Runtime::of_file(path) == Some(Runtime::Node) && (Node.is_test(path) || is_example(path));
        !path.contains("node_modules/") && (is_code || (path.ends_with(".md") && !Node.is_test(path)))
    };
    for (path, text) in ranker.read(source, source.paths().iter().filter(is_wanted)) {
        let file = match Language::of(path, b"") {
            _ if Instant::now() > end => break,
            Some(language) => File::parse(language, text),
            None => File::parse(Language::TypeScript, code_blocks(&text)),
        };
        if let Some(file) = file {
            ranker.add_examples(path, collector.examples(split(path).0, &file).into_iter());
            ranker.add_strings(path, &file);
        }
    }
    ranker.finish(source, &mut analysis);
    production.analyse(target_failure, &Node, &mut collector, &mut analysis);
    web::add_requests(&mut collector, target_failure, files, &mut analysis);
    analysis.imports = collector.imports.lines;
    analysis
}

/// Extracts the code blocks of a Markdown document. Each block becomes its imports followed by a test.
fn code_blocks(markdown: &str) -> String {
    let blocks =
        regex!(r"(?ms)^```(?:js|javascript|mjs|cjs|ts|typescript)\s*$(.*?)^```").captures_iter(markdown);
    let block = |code: &str| {
        let (imports, rest): (Vec<_>, Vec<_>) =
            code.lines().partition(|line| regex!(r"^import .* from |^\w+ .*= require\(").is_match(line));
        format!("{}\ntest('', () => {{\n{}\n}});\n", imports.join("\n"), rest.join("\n"))
    };
    blocks.map(|found| block(&found[1])).collect()
}
