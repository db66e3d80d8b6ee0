//! Collects the scripts, signatures and values that a search in a Go module starts from.
//!
//! A generated test goes in the directory of the report's outermost frame. It uses the external `_test` package, unless
//! only the package itself can make the call.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use inquest_manifest::{Tree, split};
use inquest_source::Language;
use inquest_symex_calls::{Dialect, ProjectAnalysis, TargetFailure};
use inquest_symex_syntax::extract::{Example, GoPackage, go_imports};
use inquest_symex_syntax::{File, OutlinedFunction};

use super::dialect::{header, is_numeric};
use super::module::Module;
use super::syntax::package_of;
use super::{Go, web};
use crate::Source;
use crate::instrumented::calls::{CallWriter, Declarations, ObjectWriter};
use crate::instrumented::ranking::SeedRanker;

/// The standard packages that guessed values use.
const STANDARD: [&str; 12] = [
    "flag",
    "bytes",
    "context",
    "errors",
    "fmt",
    "io",
    "net/http",
    "net/http/httptest",
    "os",
    "reflect",
    "strings",
    "time",
];
const COMMAND_LINES: [&str; 5] = [r#""a""#, r#""1""#, r#""a", "1""#, r#""a", "b", "1""#, r#""-a", "1", "b""#];
/// Values of many types for mutations to try. The first three are the most common values of an option.
const COMMON_VALUES: [&str; 24] = [
    "true",
    "false",
    "nil",
    "0",
    "1",
    "-1",
    "1.5",
    "\"\"",
    "\"a\"",
    "[]byte(\"a\")",
    "[]string{\"a\"}",
    "[]int{}",
    "new(string)",
    "new(int)",
    "(*int)(nil)",
    "struct{}{}",
    "struct{ A *int }{}",
    "&struct{ A float64 }{}",
    "&struct{ A []string }{}",
    "&map[string]string{}",
    "map[string]interface{}{\"a\": nil}",
    "[]interface{}{nil}",
    "new(interface{})",
    "time.Time{}",
];
/// Types for mutations to try. `{}` stands for the type being replaced.
const COMMON_TYPES: [&str; 17] = [
    "string",
    "int",
    "uint8",
    "int64",
    "float64",
    "float32",
    "bool",
    "interface{ }",
    "fmt.Stringer",
    "time.Time",
    "struct{ }",
    "*{}",
    "[]{}",
    "[1]{}",
    "map[string]{}",
    "map[int]{}",
    "struct{ A {} }",
];

/// Struct fields for mutations to add. `{}` stands for the field's name.
const COMMON_FIELDS: [&str; 20] = [
    "{} *int",
    "{} *string",
    "{} float64",
    "{} []string",
    "{} []byte",
    "{} []*int",
    "{} [2]int",
    "{} map[string]int",
    "{} map[int]string",
    "{} interface{ }",
    "{} func()",
    "{} time.Time",
    "{} *time.Time",
    "{} struct{ A []int }",
    "{} *struct{ A int }",
    "hidden{} int",
    "hidden{} *struct{ A int }",
    "fmt.Stringer",
    "*time.Time",
    "error",
];

pub(super) struct SeedCollector<'a> {
    module: &'a Module,
    /// The name of each directory's package.
    packages: BTreeMap<&'a str, String>,
    /// The directory of the package that contains the test, or `None` for an external test package.
    inside: Option<&'a str>,
    /// The import line for each package name.
    imports: BTreeMap<String, String>,
    /// The import paths that production code uses, and that are therefore available.
    available: BTreeSet<String>,
}

fn is_exported(name: &str) -> bool {
    name.starts_with(char::is_uppercase)
}

pub(super) fn collect(
    source: &Source,
    module: &Module,
    target_failure: &TargetFailure,
    tests: &[String],
    files: &[String],
    end: Instant,
) -> ProjectAnalysis {
    let (production, directory) =
        (Declarations::read(source, files, end), split(&target_failure.entry().file).0);
    let mut collector = SeedCollector {
        module,
        packages: BTreeMap::new(),
        inside: None,
        imports: BTreeMap::new(),
        available: BTreeSet::new(),
    };
    for (path, text) in production.0.iter().filter_map(|(path, _)| Some((*path, source.read(path)?))) {
        let name = package_of(&text).filter(|_| !text.contains("build ignore"));
        if let Some(name) = name {
            collector.packages.entry(split(path).0).or_insert(name.as_str().to_owned());
        }
        let imported = regex!(r#"(?m)^(?:import)?\s+(?:[\w.]+ )?"([^"]+)"$"#).captures_iter(&text);
        collector.available.extend(imported.map(|found| found[1].to_owned()));
    }
    let package = collector.packages.get(directory).cloned().unwrap_or_default();
    let is_public = package != "main" && is_exported(&target_failure.entry().function);
    collector.inside = (!is_public).then_some(directory);
    collector.qualifier(directory);
    STANDARD.iter().for_each(|path| drop(collector.import(None, path)));
    let mut analysis = ProjectAnalysis {
        set_up: header(directory, &if is_public { format!("{package}_test") } else { package }),
        common_values: COMMON_VALUES.map(str::to_owned).into(),
        common_types: COMMON_TYPES.map(str::to_owned).into(),
        common_fields: COMMON_FIELDS.map(str::to_owned).into(),
        ..ProjectAnalysis::default()
    };
    let parse = |text: String| File::parse(Language::Go, text);
    for file in tests.iter().cloned().filter_map(parse) {
        analysis.guessed_calls.extend(
            collector.examples(&production, directory, &[file]).into_iter().rev().map(|it| it.script),
        );
    }

    let mut ranker = SeedRanker::new(target_failure, &Go);
    let mut texts =
        ranker.read(source, source.paths().iter().filter(|path| module.has(path) && Go.is_test(path)));
    texts.sort_by_key(|(path, _)| split(path).0 != directory);
    while let Some(next) = texts.first().map(|(path, _)| split(path).0).filter(|_| Instant::now() < end) {
        let mut files = Vec::new();
        for (path, text) in texts.extract_if(.., |(path, _)| split(path).0 == next) {
            files.extend(parse(text).inspect(|file| ranker.add_strings(path, file)));
        }
        ranker.add_examples(next, collector.examples(&production, next, &files).into_iter());
    }
    ranker.finish(source, &mut analysis);
    production.analyse(target_failure, &Go, &mut collector, &mut analysis);
    let is_usable = |name: &str| !is_public || is_exported(name);
    analysis.signatures.retain(|signature| is_usable(&signature.name));
    analysis.members.retain(|member| is_usable(member));
    web::add_requests(&mut collector, &production, target_failure, &mut analysis);
    if !is_public && target_failure.entry().function == "main" {
        // `main` declares its flags on every call, so each run needs a new flag set.
        let flags = "flag.CommandLine = flag.NewFlagSet(\"program\", flag.ContinueOnError)";
        let scripts = COMMAND_LINES
            .map(|words| format!("{flags}\nos.Args = []string{{\"program\", {words}}}\nmain()\n"));
        analysis.guessed_calls.extend(scripts);
    }
    analysis.imports = collector.imports;
    analysis
}

impl SeedCollector<'_> {
    /// Imports a package and returns its name in scripts. Returns `None` if the package may be unavailable.
    fn import(&mut self, alias: Option<&str>, path: &str) -> Option<String> {
        let own = self
            .packages
            .iter()
            .find(|(directory, _)| self.module.import_path(directory) == path)
            .map(|it| it.1);
        let is_standard = !path.split('/').next()?.contains('.') && !path.starts_with(&self.module.name);
        if own.is_some_and(|name| name == "main")
            || !(own.is_some() || is_standard || self.available.contains(path))
        {
            return None;
        }
        let last = regex!(r"(?:go-)?(\w+)(?:[./]v\d+)?$")
            .captures(regex!(r"/v\d+$").replace(path, "").as_ref())?[1]
            .to_owned();
        let name = own.cloned().unwrap_or(last);
        let (name, line) = match alias.filter(|alias| ![".", "_", &name].contains(alias)) {
            Some(alias) => (alias.to_owned(), format!("{alias} {path:?}")),
            None => (name, format!("{path:?}")),
        };
        (*self.imports.entry(name.clone()).or_insert(line.clone()) == line).then_some(name)
    }

    /// The prefix with which a script names the items of a directory's package, or `None` if scripts cannot use it.
    fn qualifier(&mut self, directory: &str) -> Option<String> {
        match self.inside {
            Some(inside) if inside == directory => Some(String::new()),
            _ => self.import(None, &self.module.import_path(directory)).map(|name| format!("{name}.")),
        }
    }

    /// Extracts scripts from a directory's tests. It keeps the scripts that call production code and use only names
    /// that a generated test can access.
    fn examples(&mut self, production: &Declarations, directory: &str, files: &[File]) -> Vec<Example> {
        let (own_path, mut own_names) = (self.inside.map(|it| self.module.import_path(it)), BTreeSet::new());
        for (alias, path) in files.iter().flat_map(go_imports) {
            match self.inside.filter(|_| own_path.as_deref() == Some(path)) {
                Some(inside) => {
                    own_names.extend(alias.map(str::to_owned).or(self.packages.get(inside).cloned()))
                }
                // This package may import the test's own package, which would be an import cycle.
                None if self.inside.is_some()
                    && path.starts_with(&self.module.name)
                    && !self.available.contains(path) => {}
                None => drop(self.import(alias, path)),
            }
        }
        let names = production
            .0
            .iter()
            .filter(|(path, _)| split(path).0 == directory)
            .flat_map(|(_, outline)| &outline.names);
        let qualifier =
            if self.inside.is_none_or(|it| it == directory) { self.qualifier(directory) } else { None };
        let is_hidden = |name: &str| qualifier.as_ref().is_none_or(|it| !it.is_empty() && !is_exported(name));
        const HIDDEN: &str = "inquestHidden";
        let qualify = |name: &String| {
            if is_hidden(name) {
                HIDDEN.to_owned()
            } else {
                format!("{}{name}", qualifier.as_deref().unwrap_or_default())
            }
        };
        let qualified: BTreeMap<_, _> =
            names.filter(|name| *name != "_").map(|name| (name.clone(), qualify(name))).collect();
        let quote = |raw: &str| Go.literal(&Go.text_of(raw).unwrap_or_default(), "");
        let sample = |annotation: &str| self.samples(&format!("{directory}/"), annotation).swap_remove(0);
        let mut examples =
            GoPackage { files, qualified: &qualified, own_names: &own_names, quote: &quote, sample: &sample }
                .examples();
        let inner = production
            .0
            .iter()
            .filter(|(path, _)| Some(split(path).0) == self.inside)
            .flat_map(|(_, it)| &it.names);
        let production_names: BTreeSet<&str> =
            self.packages.values().chain(inner).map(String::as_str).collect();
        examples.retain(|example| {
            let mut words = example.script.split(|it: char| !it.is_alphanumeric() && it != '_');
            !example.script.contains(HIDDEN) && words.any(|word| production_names.contains(word))
        });
        examples
    }

    /// Rewrites a type from the file at `path` with the package qualifiers that a script needs.
    fn qualified(&self, path: &str, annotation: &str) -> String {
        let directory = split(path).0;
        match self.packages.get(directory).filter(|_| self.inside != Some(directory)) {
            Some(package) => regex!(r"(^|[^\w.])([A-Z]\w*)")
                .replace_all(annotation, format!("${{1}}{package}.$2"))
                .into_owned(),
            None => annotation.to_owned(),
        }
    }
}

impl ObjectWriter for SeedCollector<'_> {
    fn reference(&mut self, path: &str, name: &str) -> Option<String> {
        self.qualifier(split(path).0)
            .filter(|it| it.is_empty() || is_exported(name))
            .map(|qualifier| qualifier + name)
    }

    fn construction(&self, class: &str, _: &str) -> String {
        format!("&{class}{{}}")
    }

    fn declaration(&self, name: &str, value: &str, function: Option<&OutlinedFunction>) -> String {
        format!(
            "{name}{} := {value}\n",
            ", _".repeat(function.map_or(1, |it| it.result_count).saturating_sub(1))
        )
    }
}

impl CallWriter for SeedCollector<'_> {
    fn callee(&mut self, path: &str, function: &OutlinedFunction) -> Option<String> {
        self.reference(path, &function.name)
    }

    fn subjects(&mut self, production: &Declarations, path: &str, method: &OutlinedFunction) -> Vec<String> {
        method.owner.iter().filter_map(|class| production.receiver(path, class, self)).collect()
    }

    fn samples(&self, path: &str, annotation: &str) -> Vec<String> {
        let own = self.qualified(path, annotation);
        let samples: &[&str] = match annotation {
            "string" => &["\"a\"", "\"\""],
            "[]byte" => &["[]byte(\"a\")"],
            "bool" => &["true", "false"],
            "any" | "interface{}" => {
                &["\"a\"", "&map[string]string{}", "&struct{ A int }{}", "map[string]interface{}{\"a\": 1}"]
            }
            "io.Reader" => &["strings.NewReader(\"a\")"],
            "io.Writer" => &["&bytes.Buffer{}"],
            "context.Context" => &["context.Background()"],
            "error" => &["errors.New(\"a\")", "nil"],
            "http.ResponseWriter" => &["httptest.NewRecorder()"],
            "*http.Request" => &["httptest.NewRequest(\"POST\", \"/?a=1\", strings.NewReader(\"{}\"))"],
            it if is_numeric(it) => &["1", "0", "100"],
            it if it.starts_with("[]") => {
                return vec![format!("{own}{{{}}}", self.samples(path, &it[2..])[0]), format!("{own}{{}}")];
            }
            it if it.starts_with("map[") => return vec![format!("{own}{{}}")],
            it if it.starts_with('*') => {
                return vec![format!("&{}{{}}", &own[1..]), format!("new({})", &own[1..])];
            }
            it if it.starts_with("func") => &["nil"],
            _ => return vec![format!("{own}{{}}"), format!("*new({own})")],
        };
        samples.iter().map(|sample| (*sample).to_owned()).collect()
    }

    fn usage(&self, _: &OutlinedFunction) -> String {
        "{}".to_owned()
    }
}
