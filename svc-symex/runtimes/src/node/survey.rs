//! Gathers what a search in a JavaScript or TypeScript project starts from.

use std::collections::BTreeMap;
use std::time::Instant;

use inquest_manifest::{Runtime, Tree, split};
use inquest_source::Language;
use inquest_symex_calls::{Aim, Dialect, Survey};
use inquest_symex_syntax::harvest::{Example, Import, JavaScriptFile};
use inquest_symex_syntax::{File, OutlinedFunction};
use serde_json::Value;

use super::dialect::FRAMEWORKS;
use super::imports::Imports;
use super::layout::{Layout, is_module};
use super::{Node, web};
use crate::Source;
use crate::probed::calls::{Caller, Maker, Product};
use crate::probed::survey::Gathering;

/// The first three are what an option is most often set to.
const STOCK: [&str; 26] = [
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

pub(super) struct Surveyor<'a> {
    pub source: &'a Source,
    layout: &'a Layout,
    pub imports: Imports<'a>,
}

pub(super) fn survey(
    source: &Source,
    layout: &Layout,
    aim: &Aim,
    tests: &[String],
    files: &[String],
    end: Instant,
) -> Survey {
    let entry = &aim.entry().file;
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
    let mut surveyor = Surveyor { source, layout, imports: Imports::new(source, layout, uses_import) };
    let mut survey =
        Survey { set_up: framework.heading(), stock: STOCK.map(str::to_owned).into(), ..Survey::default() };
    if framework.is_imported {
        let export =
            if framework.package == "tape" { uses_import.then_some("default") } else { Some("test") };
        let import = Import { module: framework.package.to_owned(), export: export.map(str::to_owned) };
        survey.set_up += &(surveyor.imports.line("test", &import) + "\n");
    }
    for file in tests.iter().filter_map(|test| File::parse(Language::JavaScript, test.clone())) {
        survey.guesses.extend(surveyor.examples("", &file).into_iter().rev().map(|it| it.script));
    }

    let (product, mut gathering) = (Product::read(source, files, end), Gathering::new(aim, &Node));
    let is_example = |path: &str| path.split('/').any(|part| part.starts_with("example"));
    let is_wanted = |path: &&String| {
        let is_code =
            Runtime::of_file(path) == Some(Runtime::Node) && (Node.is_test(path) || is_example(path));
        !path.contains("node_modules/") && (is_code || (path.ends_with(".md") && !Node.is_test(path)))
    };
    for (path, text) in gathering.read(source, source.paths().iter().filter(is_wanted)) {
        let file = match Language::of(path, b"") {
            _ if Instant::now() > end => break,
            Some(language) => File::parse(language, text),
            None => File::parse(Language::TypeScript, code_blocks(&text)),
        };
        if let Some(file) = file {
            gathering.add_examples(path, surveyor.examples(split(path).0, &file).into_iter());
            gathering.add_strings(path, &file);
        }
    }
    gathering.finish(source, &mut survey);
    product.survey(aim, &Node, &mut surveyor, &mut survey);
    web::add_requests(&mut surveyor, aim, files, &mut survey);
    survey.imports = surveyor.imports.lines;
    survey
}

/// The code of a document, with each block in braces unless it imports something.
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

impl Surveyor<'_> {
    /// Those scripts of a file that use the repository's code.
    fn examples(&mut self, directory: &str, file: &File) -> Vec<Example> {
        let mut renamed =
            BTreeMap::from([("__dirname".to_owned(), Node.literal(&format!("./{directory}"), ""))]);
        for (name, import) in JavaScriptFile::imports(file) {
            if FRAMEWORKS.iter().all(|it| it.package != import.module) {
                renamed.extend(self.imports.add(directory, name, import).map(|new| (name.to_owned(), new)));
            }
        }
        let module = |module: &str| {
            let file = self.layout.resolve(self.source, directory, module).flatten();
            Node.literal(&file.map_or(module.to_owned(), |file| format!("./{file}")), "")
        };
        let quote = |literal: &str| Some(Node.literal(&Node.text_of(literal)?, ""));
        let mut examples =
            JavaScriptFile { file, renamed: &renamed, quote: &quote, module: &module }.examples();
        examples.retain(|example| {
            let mut words = example.script.split(|it: char| !it.is_alphanumeric() && !"_$".contains(it));
            words.any(|word| self.imports.own.contains_key(word)) || example.script.contains("require('./")
        });
        examples
    }
}

impl Maker for Surveyor<'_> {
    fn reference(&mut self, path: &str, name: &str) -> Option<String> {
        // The tests mostly have it from the package's index, as its users do.
        let is_index = |file: &String| {
            self.source.read(file).is_some_and(|text| !regex!(r"\bfunction\b|=>|\bclass ").is_match(&text))
        };
        if self.imports.own.get(name).is_some_and(|file| file == path || is_index(file)) {
            return Some(name.to_owned());
        }
        let text = self.source.read(path)?;
        let named = |pattern: &regex::Regex| {
            pattern.captures_iter(&text).any(|found| found.iter().flatten().any(|it| it.as_str() == name))
        };
        let listed = regex!(r"(?:export|module\.exports\s*=)\s*\{([^}]*)").captures_iter(&text);
        let is_listed = listed
            .into_iter()
            .any(|found| regex!(r"[\w$]+").find_iter(&found[1]).any(|it| it.as_str() == name));
        let export = if name == "exports"
            || named(regex!(r"(?:export default|module\.exports\s*=)\s*(?:async |function |class )*([\w$]+)"))
        {
            "default"
        } else if is_listed
            || named(regex!(
                r"export (?:async |abstract )?(?:function\*?|class|const|let|var) ([\w$]+)|exports\.([\w$]+)\s*="
            ))
        {
            name
        } else {
            return None;
        };
        let stem: String = split(path).1.chars().take_while(char::is_ascii_alphabetic).collect();
        let local = if name == "exports" { format!("{stem}Module") } else { name.to_owned() };
        self.imports.add("", &local, Import { module: format!("./{path}"), export: Some(export.to_owned()) })
    }

    fn construction(&self, class: &str, arguments: &str) -> String {
        format!("new {class}({arguments})")
    }

    fn declaration(&self, name: &str, value: &str, _: Option<&OutlinedFunction>) -> String {
        format!("const {name} = {value};\n")
    }
}

impl Caller for Surveyor<'_> {
    fn callee(&mut self, path: &str, function: &OutlinedFunction) -> Option<String> {
        self.reference(path, &function.name)
    }

    fn subjects(&mut self, product: &Product, path: &str, method: &OutlinedFunction) -> Vec<String> {
        method.owner.iter().filter_map(|class| product.receiver(path, class, self)).collect()
    }

    fn samples(&self, _: &str, annotation: &str) -> Vec<String> {
        let samples: &[&str] = match annotation {
            it if it.contains("=>") => &["() => {}", "(a) => a"],
            it if it.ends_with("[]") || it.starts_with("Array") => &["['a']", "[1]", "[{}]", "[]"],
            it if it.starts_with("string") => &["'a'", "''"],
            it if it.starts_with("number") => &["1", "0", "-1"],
            it if it.starts_with("boolean") => &["true", "false"],
            it if it.starts_with("Date") => &["new Date(0)"],
            "" | "any" | "unknown" => &["'a'", "{}", "1", "[{}]"],
            _ => &["{}", "'a'"],
        };
        samples.iter().map(|sample| (*sample).to_owned()).collect()
    }

    fn usage(&self, function: &OutlinedFunction) -> String {
        match (function.is_async, function.is_generator) {
            (true, true) => "for await (const _ of {});",
            (false, true) => "Array.from({});",
            (true, false) => "await {};",
            (false, false) if function.owner.is_none() && function.name.starts_with(char::is_uppercase) => {
                "new {};"
            }
            (false, false) => "{};",
        }
        .to_owned()
    }

    fn value(&self, json: &Value) -> Option<String> {
        literal_of(json)
    }
}

/// There is none for a value in which the SDK has only named a type, as in `<Cart>` or `[Object]`.
pub(super) fn literal_of(json: &Value) -> Option<String> {
    Some(match json {
        Value::String(text) if text == "<undefined>" => "undefined".to_owned(),
        Value::String(text) if text == "<null>" => "null".to_owned(),
        Value::String(text) if regex!(r"^(<[A-Z]\w*>|\[(Object|Array|Function.*)\])$").is_match(text) => {
            return None;
        }
        Value::String(text) => Node.literal(text, ""),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(literal_of).collect::<Option<Vec<_>>>()?.join(", "))
        }
        Value::Object(members) if members.is_empty() => "{}".to_owned(),
        Value::Object(members) => {
            let members = members.iter().map(|(name, value)| Node.member(name, &literal_of(value)?));
            format!("{{ {} }}", members.collect::<Option<Vec<_>>>()?.join(", "))
        }
        plain => plain.to_string(),
    })
}
