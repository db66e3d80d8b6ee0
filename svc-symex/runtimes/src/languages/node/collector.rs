//! Extracts scripts from a JavaScript project's tests, and writes calls to its functions.

use std::collections::BTreeMap;

use inquest_manifest::{Tree, split};
use inquest_symex_calls::Dialect;
use inquest_symex_syntax::extract::{Example, Import, JavaScriptFile};
use inquest_symex_syntax::{File, OutlinedFunction};
use serde_json::Value;

use super::Node;
use super::dialect::FRAMEWORKS;
use super::imports::Imports;
use super::layout::Layout;
use crate::Source;
use crate::instrumented::calls::{CallWriter, Declarations, ObjectWriter};

pub(super) struct SeedCollector<'a> {
    pub source: &'a Source,
    pub layout: &'a Layout,
    pub imports: Imports<'a>,
}

impl SeedCollector<'_> {
    /// Extracts the scripts of a file that use the repository's code.
    pub(super) fn examples(&mut self, directory: &str, file: &File) -> Vec<Example> {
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

impl ObjectWriter for SeedCollector<'_> {
    fn reference(&mut self, path: &str, name: &str) -> Option<String> {
        // Tests usually import the name from the package's index, as users do.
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

impl CallWriter for SeedCollector<'_> {
    fn callee(&mut self, path: &str, function: &OutlinedFunction) -> Option<String> {
        self.reference(path, &function.name)
    }

    fn subjects(&mut self, production: &Declarations, path: &str, method: &OutlinedFunction) -> Vec<String> {
        method.owner.iter().filter_map(|class| production.receiver(path, class, self)).collect()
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

/// Writes a reported JSON value as a JavaScript literal. Returns `None` if the SDK recorded only a type, as in `<Cart>`
/// or `[Object]`.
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
