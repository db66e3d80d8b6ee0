//! Gives each import of the project's tests one name across all scripts, and writes its import line relative to the
//! repository's root.

use std::collections::{BTreeMap, HashMap};

use inquest_manifest::Tree;
use inquest_symex_calls::Dialect;
use inquest_symex_syntax::extract::Import;

use super::Node;
use super::layout::{Layout, is_module};
use crate::Source;

/// Names that a generated test uses itself.
const RESERVED: [&str; 4] = ["it", "require", "t", "test"];

pub(super) struct Imports<'a> {
    source: &'a Source,
    layout: &'a Layout,
    /// Whether tests are ES modules.
    uses_import: bool,
    names: HashMap<Import, String>,
    /// The import line for each name.
    pub lines: BTreeMap<String, String>,
    /// The names imported from the repository, each with its file.
    pub own: BTreeMap<String, String>,
    /// For each file of the repository: whether it is an ES module, and whether it has a default export.
    kinds: HashMap<String, (bool, bool)>,
}

impl<'a> Imports<'a> {
    pub(super) fn new(source: &'a Source, layout: &'a Layout, uses_import: bool) -> Self {
        let (names, lines, own, kinds) = Default::default();
        Self { source, layout, uses_import, names, lines, own, kinds }
    }

    /// Registers an import that a file in `directory` calls `name`, and returns its name in scripts. Returns `None` if
    /// the imported file is missing.
    pub(super) fn add(&mut self, directory: &str, name: &str, mut import: Import) -> Option<String> {
        let file = self
            .layout
            .resolve(self.source, directory, &import.module)
            .map_or(Some(None), |file| file.map(Some))?;
        let (is_module, has_default) = file.as_ref().map_or((false, false), |file| self.kind_of(file));
        import.module = file.as_ref().map_or(import.module, |file| format!("./{file}"));
        // Bundlers make `require` return a module's default export, and `import` treats a CommonJS module as its own
        // default export.
        import.export = match import.export.as_deref() {
            None if has_default && !self.uses_import => Some("default".to_owned()),
            None | Some("default") if !is_module => self.uses_import.then(|| "default".to_owned()),
            _ => import.export,
        };
        if let Some(known) = self.names.get(&import) {
            return Some(known.clone());
        }
        let mut candidates =
            (1..).map(|number| if number == 1 { name.to_owned() } else { format!("{name}{number}") });
        let name = candidates.find(|it| !self.lines.contains_key(it) && !RESERVED.contains(&&**it))?;
        self.lines.insert(name.clone(), self.line(&name, &import));
        self.own.extend(file.map(|file| (name.clone(), file)));
        self.names.insert(import, name.clone());
        Some(name)
    }

    pub(super) fn line(&self, name: &str, Import { module, export }: &Import) -> String {
        let module = Node.literal(module, "");
        match (self.uses_import, export.as_deref()) {
            (true, None) => format!("import * as {name} from {module};"),
            (true, Some("default")) => format!("import {name} from {module};"),
            (true, Some(export)) if export == name => format!("import {{ {name} }} from {module};"),
            (true, Some(export)) => format!("import {{ {export} as {name} }} from {module};"),
            (false, None) => format!("const {name} = require({module});"),
            (false, Some(export)) if export == name => format!("const {{ {name} }} = require({module});"),
            (false, Some(export)) => format!("const {{ {export}: {name} }} = require({module});"),
        }
    }

    fn kind_of(&mut self, file: &str) -> (bool, bool) {
        *self.kinds.entry(file.to_owned()).or_insert_with(|| {
            let text = self.source.read(file).unwrap_or_default();
            (is_module(&text), regex!(r"(?m)^export default\b|\bas default\b").is_match(&text))
        })
    }
}
