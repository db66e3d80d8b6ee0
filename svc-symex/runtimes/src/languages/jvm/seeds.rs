//! Collects the scripts, signatures and values that a search on the JVM starts from.
//!
//! Signatures come from the compiled classes, so they cover Kotlin as well as Java. A generated test goes in the
//! package of the report's outermost frame.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use inquest_manifest::{Tree, join, split};
use inquest_source::Language;
use inquest_symex_calls::{Dialect, ProjectAnalysis, TargetFailure};
use inquest_symex_syntax::extract::{Example, JavaClass, java_imports};
use inquest_symex_syntax::{File, Outline, OutlinedFunction, OutlinedParameter};

use super::classes::{Class, CompiledFile, Method, simple_name};
use super::dialect::{Jvm, TEST_ANNOTATION, header};
use super::samples::Samples;
use crate::Source;
use crate::instrumented::calls::{CallWriter, Declarations};
use crate::instrumented::ranking::SeedRanker;
use crate::quoting::names_in;

/// Values of many types for mutations to try. The first three are the most common values of an option.
const COMMON_VALUES: [&str; 16] = [
    "true",
    "false",
    "null",
    "0",
    "1",
    "-1",
    "1.5",
    "\"\"",
    "\"a\"",
    "Integer.MAX_VALUE",
    "Integer.MIN_VALUE",
    "new Object()",
    "new String[0]",
    "new ArrayList<>()",
    "new HashMap<>()",
    "Object.class",
];
/// Types and fields for mutations to try. `{}` stands for the type being replaced, or for the new field's name.
const COMMON_TYPES: [&str; 9] = ["{}[]", "{}[]", "String", "int", "Object", "Double", "Date", "List", "Map"];
const COMMON_FIELDS: [&str; 7] = [
    "int {};",
    "String {};",
    "Object {};",
    "int[] {} = {1};",
    "List<String> {};",
    "Map<String, Object> {};",
    "Date {};",
];
const COMMAND_LINES: [&str; 4] = ["", r#""1""#, r#""a", "1""#, r#""-a", "1", "b""#];
/// Packages of test frameworks. Scripts that need them are dropped.
const FRAMEWORKS: [&str; 6] =
    ["org.testng.", "junit.", "org.assertj.", "org.hamcrest.", "org.junit.", "org.mockito."];

struct SeedCollector<'a> {
    source: &'a Source,
    samples: Samples<'a>,
    /// The paths of the test files by class name, and a cache of the parsed files.
    test_paths: HashMap<&'a str, &'a str>,
    parsed: HashMap<&'a str, Option<File>>,
}

pub(super) fn collect(
    source: &Source,
    compiled: &[CompiledFile],
    target_failure: &TargetFailure,
    tests: &[String],
    end: Instant,
) -> ProjectAnalysis {
    let mut files: Vec<&CompiledFile> = compiled.iter().filter(|file| !file.path.is_empty()).collect();
    files.sort_by_key(|file| {
        (
            file.path != target_failure.entry().file,
            target_failure.production_frames().all(|it| it.0.file != file.path),
        )
    });
    let entry = files
        .first()
        .filter(|file| file.path == target_failure.entry().file)
        .and_then(|file| file.classes.first());
    let package = entry.map_or("", Class::package);
    let classes: Vec<&Class> = files.iter().flat_map(|file| &file.classes).collect();
    let module =
        target_failure.entry().file.split_once("src/").map_or("", |(module, _)| module.trim_end_matches('/'));
    let mut analysis = ProjectAnalysis {
        set_up: header(
            join(module, &format!("src/test/java/{}", package.replace('.', "/"))).trim_end_matches('/'),
            package,
        ),
        common_values: COMMON_VALUES.map(str::to_owned).into(),
        common_types: COMMON_TYPES.map(str::to_owned).into(),
        common_fields: COMMON_FIELDS.map(str::to_owned).into(),
        load_error: entry
            .is_none()
            .then(|| format!("the build produced no class for {}", target_failure.entry().file)),
        ..ProjectAnalysis::default()
    };
    let paths = source
        .paths()
        .iter()
        .filter(|path| Jvm.is_test(path) && (path.ends_with(".java") || path.ends_with(".kt")));
    let test_paths =
        paths.clone().filter_map(|path| Some((split(path).1.strip_suffix(".java")?, &**path))).collect();
    let mut collector = SeedCollector {
        source,
        samples: Samples::new(&classes, package),
        test_paths,
        parsed: HashMap::new(),
    };
    for file in tests.iter().filter_map(|text| File::parse(Language::Java, text.clone())) {
        analysis.guessed_calls.extend(collector.examples(&file).into_iter().rev().map(|it| it.script));
    }

    let mut ranker = SeedRanker::new(target_failure, &Jvm);
    let texts = ranker.read(source, paths);
    let annotation = texts
        .iter()
        .find_map(|(_, text)| regex!(r"import (org\.(?:junit|testng)\.[\w.]*|junit\.)").captures(text));
    let annotation = match annotation.as_ref().map_or("jupiter", |found| &found[1]) {
        imported if imported.contains("jupiter") => "import org.junit.jupiter.api.Test;",
        imported if imported.contains("testng") => "import org.testng.annotations.Test;",
        _ => "import org.junit.Test;",
    };
    for (path, text) in texts.into_iter().take_while(|_| Instant::now() < end) {
        if path.ends_with(".kt") {
            let literals = regex!(r#""(?:[^"\\\n]|\\.)*""#).find_iter(&text);
            ranker.add_texts(path, literals.filter_map(|it| Jvm.text_of(it.as_str())).collect());
        } else if let Some(file) = File::parse(Language::Java, text) {
            ranker.add_strings(path, &file);
            ranker.add_examples(path, collector.examples(&file).into_iter());
        }
    }
    ranker.finish(source, &mut analysis);

    let production = Declarations(
        files.iter().map(|file| (&*file.path, collector.outline(file, target_failure))).collect(),
    );
    production.analyse(target_failure, &Jvm, &mut collector, &mut analysis);
    for (path, main) in
        production.entries(target_failure).filter(|(_, entry)| entry.name == "main" && entry.owner.is_none())
    {
        let callee = collector.callee(path, main).unwrap_or_default();
        analysis
            .guessed_calls
            .extend(COMMAND_LINES.map(|words| format!("{callee}(new String[] {{{words}}});\n")));
    }
    let simple = |names: &[&str]| names.iter().map(|name| simple_name(name).to_owned()).collect();
    analysis.bases = collector
        .samples
        .bases
        .iter()
        .map(|(class, bases)| (simple_name(class).to_owned(), simple(bases)))
        .collect();
    analysis.imports = collector.samples.import_lines();
    analysis.imports.insert(TEST_ANNOTATION.to_owned(), annotation.to_owned());
    analysis
}

impl SeedCollector<'_> {
    /// Extracts the scripts of a test file that make calls and use no test-only classes.
    fn examples(&mut self, file: &File) -> Vec<Example> {
        // Load the test classes that the file names, and also their base classes.
        let mut named: BTreeSet<&str> =
            names_in(file.text()).filter_map(|(name, _)| self.test_paths.get(name).copied()).collect();
        for round in 0..3 {
            for path in named.clone() {
                let parsed = self
                    .parsed
                    .entry(path)
                    .or_insert_with(|| File::parse(Language::Java, self.source.read(path)?));
                let base =
                    parsed.as_ref().and_then(|it| regex!(r"class \w+ extends (\w+)").captures(it.text()));
                named.extend(base.filter(|_| round < 2).and_then(|it| self.test_paths.get(&it[1]).copied()));
            }
        }
        let others = named.iter().filter_map(|path| self.parsed[path].as_ref());
        let others: Vec<&File> = others.filter(|other| other.text() != file.text()).collect();
        let mut missing: BTreeSet<&str> = BTreeSet::new();
        for import in [file].iter().chain(&others).flat_map(|it| java_imports(it)) {
            let full = import.trim_start_matches("static").trim();
            let is_test_code = FRAMEWORKS.iter().any(|it| full.starts_with(it))
                || full.split('.').any(|it| self.test_paths.contains_key(it));
            match full.strip_suffix(".*") {
                _ if is_test_code => drop(missing.insert(simple_name(full))),
                None => self.samples.import(import),
                Some(whole) => {
                    members_of(&self.samples.classes, whole).iter().for_each(|it| self.samples.import(it))
                }
            }
        }
        let quote = |block: &str| Jvm.literal(&text_of_block(block), "");
        let sample = |annotation: &str| {
            self.samples.of(annotation.split('<').next().unwrap_or_default()).swap_remove(0)
        };
        let mut examples = JavaClass { file, others: &others, quote: &quote, sample: &sample }.examples();
        examples.retain(|Example { script, .. }| {
            let lacks = |name: &str| {
                let is_declared = || {
                    regex!(r"(?:class|enum|interface|record) (\w+)|(\w+)\(.*\) (?:throws .*)?\{")
                        .captures_iter(script)
                        .any(|it| it.iter().flatten().any(|it| it.as_str() == name))
                };
                (missing.contains(name) || self.test_paths.contains_key(name)) && !is_declared()
            };
            script.contains('(') && !names_in(script).any(|(name, follows_dot)| !follows_dot && lacks(name))
        });
        examples
    }

    fn outline(&self, file: &CompiledFile, target_failure: &TargetFailure) -> Outline {
        let mut outline = Outline::default();
        for class in &file.classes {
            let name = simple_name(&class.name);
            outline.texts.extend(class.texts.iter().map(|(line, text)| (*line, Jvm.literal(text, ""))));
            outline.classes.push(name.to_owned());
            // A method that is not public is used only if it is the report's entry point.
            let is_entry = |it: &Method| {
                file.path == target_failure.entry().file
                    && [&*it.name, name].contains(&&*target_failure.entry().function)
                    && !it.is_private()
            };
            let is_seen = self.samples.classes.iter().any(|it| it.name == class.name);
            let methods = class.methods.iter().filter(|it| {
                (it.is_public() || is_entry(it)) && (class.is_instantiable() || !it.is_constructor())
            });
            outline.functions.extend(methods.filter(|it| is_seen || it.needs_receiver()).map(|method| {
                OutlinedFunction {
                    name: if method.is_constructor() { name } else { &method.name }.to_owned(),
                    owner: method.needs_receiver().then(|| name.to_owned()),
                    class: Some(self.samples.name_of(&class.name)),
                    lines: method.lines.map(|(first, last)| first..=last),
                    parameters: method
                        .parameters
                        .iter()
                        .map(|it| OutlinedParameter {
                            name: String::new(),
                            annotation: it.clone(),
                            is_required: true,
                        })
                        .collect(),
                    result: if method.is_constructor() { name } else { simple_name(&method.result) }
                        .to_owned(),
                    ..OutlinedFunction::default()
                }
            }));
        }
        outline
    }
}

/// Expands `import static whole.*` or `import whole.*` to single imports, where `whole` is a class of the project.
fn members_of(classes: &[&Class], whole: &str) -> Vec<String> {
    let is_whole = |name: &str| name.replace('$', ".") == whole;
    let members = classes.iter().filter(|class| is_whole(&class.name)).flat_map(|class| {
        let methods = class
            .methods
            .iter()
            .filter(|it| !it.needs_receiver() && !it.is_constructor() && !it.is_private());
        methods.map(|it| &it.name).chain(class.constants.iter().map(|it| &it.0))
    });
    let nested =
        classes.iter().filter(|class| class.name.rsplit_once('$').is_some_and(|(outer, _)| is_whole(outer)));
    members
        .map(|name| format!("static {whole}.{name}"))
        .chain(nested.map(|class| class.name.replace('$', ".")))
        .collect()
}

/// Decodes a Java text block, removing the indentation that all its lines share.
fn text_of_block(block: &str) -> String {
    let lines: Vec<&str> = block.trim_end_matches("\"\"\"").split('\n').skip(1).collect();
    let margin = lines
        .iter()
        .filter(|it| !it.is_empty())
        .map(|it| it.len() - it.trim_start_matches([' ', '\t']).len())
        .min();
    let text = lines
        .iter()
        .map(|line| line.get(margin.unwrap_or(0)..).unwrap_or_default().trim_end())
        .collect::<Vec<_>>()
        .join("\n");
    Jvm.text_of(&format!("\"{}\"", text.replace("\\\n", ""))).unwrap_or(text)
}

impl CallWriter for SeedCollector<'_> {
    /// If a test cannot name the method's class, the object is obtained through a supertype.
    fn subjects(&mut self, _: &Declarations, _: &str, method: &OutlinedFunction) -> Vec<String> {
        let samples = &self.samples;
        let own = samples.bases.iter().find(|(class, _)| Some(samples.name_of(class)) == method.class);
        let mut lineage = own.into_iter().flat_map(|(class, bases)| [class].into_iter().chain(bases));
        let class = lineage.find(|name| samples.classes.iter().any(|class| class.name == **name));
        let declared = |class: &&str| {
            samples
                .of(class)
                .iter()
                .map(|made| format!("{} subject = {made};\n", samples.name_of(class)))
                .collect()
        };
        class.map(declared).unwrap_or_default()
    }

    fn callee(&mut self, _: &str, function: &OutlinedFunction) -> Option<String> {
        let class = function.class.as_ref()?;
        Some(if simple_name(class) == function.name {
            format!("new {class}")
        } else {
            format!("{class}.{}", function.name)
        })
    }

    fn samples(&self, _: &str, annotation: &str) -> Vec<String> {
        // The cast selects among overloaded methods.
        let is_reference = annotation.contains(['.', '[']);
        let null = is_reference.then(|| format!("({}) null", self.samples.name_of(annotation)));
        self.samples.of(annotation).into_iter().filter(|it| it != "null").chain(null).collect()
    }

    fn usage(&self, _: &OutlinedFunction) -> String {
        "{};".to_owned()
    }
}
