//! Determines the path by which a generated test names each item of a crate.

use std::collections::{BTreeMap, HashMap};

use inquest_symex_syntax::{File, RustImport, RustItem, rust_imports, rust_items};

use crate::quoting::names_in;

/// The placeholder for a name that the test cannot access.
pub(super) const HIDDEN: &str = "inquest_hidden";
/// Standard items that tests often use without importing them. A name with a leading dot is a method, and maps to its
/// trait.
const STANDARD: [(&str, &str); 15] = [
    ("BTreeMap", "std::collections::BTreeMap"),
    ("Cow", "std::borrow::Cow"),
    ("Command", "std::process::Command"),
    ("Cursor", "std::io::Cursor"),
    ("Duration", "std::time::Duration"),
    ("HashMap", "std::collections::HashMap"),
    ("HashSet", "std::collections::HashSet"),
    ("Path", "std::path::Path"),
    ("Stdio", "std::process::Stdio"),
    (".from_iter", "std::iter::FromIterator"),
    (".from_str", "std::str::FromStr"),
    (".read_to_string", "std::io::Read"),
    (".try_from", "std::convert::TryFrom"),
    (".try_into", "std::convert::TryInto"),
    (".write_all", "std::io::Write"),
];
/// Prelude names. They refer to a crate's own item only where that item is imported.
const PRELUDE: [&str; 7] = ["Box", "Iterator", "Option", "Result", "String", "Vec", "drop"];

struct Item {
    /// The module that declares the item.
    module: Vec<String>,
    declared: RustItem,
}

pub(super) struct Names {
    /// The first segment of the test's paths into the crate: `crate` or the crate's name.
    root: String,
    /// The module that contains the test, if it is a unit test.
    inside: Option<Vec<String>>,
    items: HashMap<String, Vec<Item>>,
    /// The re-exports of each module.
    exports: HashMap<Vec<String>, Vec<RustImport>>,
    /// The other crates that the test can use.
    crates: Vec<String>,
    /// The path for each name in a script. A method's name has a leading dot and maps to its trait.
    paths: BTreeMap<String, String>,
}

impl Names {
    /// `files` holds the crate's files, each with its module path.
    pub(super) fn new(
        root: &str,
        inside: Option<Vec<String>>,
        files: &[(Vec<String>, File)],
        mut crates: Vec<String>,
    ) -> Self {
        crates.extend(["alloc", "core", "std"].map(str::to_owned));
        let (items, exports, paths) = Default::default();
        let mut names = Self { root: root.to_owned(), inside, items, exports, crates, paths };
        for (module, file) in files {
            for declared in rust_items(file) {
                let module = [&module[..], &declared.modules].concat();
                names.items.entry(declared.name.clone()).or_default().push(Item { module, declared });
            }
            names
                .exports
                .insert(module.clone(), rust_imports(file).into_iter().filter(|it| it.is_public).collect());
        }
        let traits = names
            .items
            .values()
            .flatten()
            .filter_map(|item| Some((&item.declared.methods, names.path_of(item)?)));
        let methods: Vec<_> = traits
            .flat_map(|(methods, path)| methods.iter().map(move |it| (format!(".{it}"), path.clone())))
            .collect();
        names.paths.extend(methods);
        names
    }

    fn is_public_module(&self, path: &[String]) -> bool {
        let is_public = |at: usize| {
            let mut named = self.items.get(&path[at]).into_iter().flatten();
            named.find(|it| it.module == path[..at]).is_none_or(|it| it.declared.is_public)
        };
        (0..path.len()).all(is_public)
    }

    /// Returns the shortest path to an item, which is the most likely to work at other commits.
    fn path_of(&self, Item { module, declared }: &Item) -> Option<String> {
        let full = |module: &[String]| {
            [std::slice::from_ref(&self.root), module, std::slice::from_ref(&declared.name)]
                .concat()
                .join("::")
        };
        match &self.inside {
            Some(inside) if inside == module => return Some(declared.name.clone()),
            Some(_) => return Some(full(module)),
            None if !declared.is_public => return None,
            None if declared.is_macro => return Some(full(&[])),
            None => {}
        }
        let exports_it = |length: &usize| {
            let leads_to_it =
                |import: &RustImport| import.path.iter().any(|part| module[*length..].contains(part));
            let exported = self.exports.get(&module[..*length]).into_iter().flatten();
            *length == module.len()
                || exported
                    .filter(|it| leads_to_it(it))
                    .any(|it| it.name == declared.name || (it.name == "*" && it.path.last() == module.last()))
        };
        let public = (0..=module.len()).filter(|length| self.is_public_module(&module[..*length]));
        // If no re-export is found, one may still exist through nested globs or a macro.
        public.clone().find(exports_it).or(public.max()).map(|length| full(&module[..length]))
    }

    /// Reserves `name` for `path` and returns the name. If another path has the name, it returns the full path.
    fn claim(&mut self, name: &str, path: String) -> String {
        if *self.paths.entry(name.to_owned()).or_insert_with(|| path.clone()) == path {
            name.to_owned()
        } else {
            path
        }
    }

    /// Finds the item that `name` most likely refers to in `module`.
    fn item(&self, name: &str, module: &[String]) -> Option<&Item> {
        let shared = |item: &Item| item.module.iter().zip(module).take_while(|(a, b)| a == b).count();
        self.items.get(name)?.iter().min_by_key(|item| {
            (
                item.module != module,
                !item.declared.is_public,
                std::cmp::Reverse(shared(item)),
                item.module.len(),
            )
        })
    }

    /// How a script names the crate's item, or `None` if the test cannot access it.
    pub(super) fn reference(&mut self, name: &str, module: &[String]) -> Option<String> {
        let path = self.path_of(self.item(name, module)?)?;
        Some(if PRELUDE.contains(&name) { path } else { self.claim(name, path) })
    }

    /// Like [`reference`](Self::reference), but returns the full path instead of reserving a new name.
    pub(super) fn written(&self, name: &str) -> Option<String> {
        let path = self.path_of(self.item(name, &[])?)?;
        Some(if self.paths.get(name) == Some(&path) { name.to_owned() } else { path })
    }

    pub(super) fn variants(&self, name: &str) -> &[String] {
        self.item(name, &[]).map_or(&[], |item| &item.declared.variants)
    }

    /// Maps each name in a file to its spelling in scripts. The file is either the crate's `module`, or an external
    /// test file that calls the crate `own`.
    pub(super) fn of_file(
        &mut self,
        file: &File,
        own: &str,
        module: Option<&[String]>,
    ) -> HashMap<String, String> {
        let imports = rust_imports(file);
        let has_all = module.is_some() || imports.iter().any(|it| it.name == "*");
        let mut renamed = HashMap::from([(own.to_owned(), self.root.clone())]);
        renamed
            .insert("crate".to_owned(), if module.is_some() { self.root.clone() } else { HIDDEN.to_owned() });
        for (name, _) in names_in(file.text()).filter(|(_, follows_dot)| !follows_dot) {
            if renamed.contains_key(name) {
                continue;
            }
            let written = match imports.iter().find(|it| it.name == name).map(|it| &it.path[..]) {
                Some([first, rest @ ..]) if first == own => {
                    self.claim(name, [std::slice::from_ref(&self.root), rest].concat().join("::"))
                }
                Some(path @ [first, ..])
                    if self.crates.contains(first) && self.item(first, &[]).is_none() =>
                {
                    self.claim(name, path.join("::"))
                }
                Some([rest @ .., last]) => {
                    let hint: Vec<String> = rest
                        .iter()
                        .filter(|it| !["crate", "self", "super"].contains(&&***it))
                        .cloned()
                        .collect();
                    let hint = module.filter(|_| hint.is_empty()).unwrap_or(&hint);
                    // An import from a type names one of an enum's variants.
                    let of_enumeration = |names: &Self| {
                        Some(format!(
                            "{}::{last}",
                            names.written(rest.last().filter(|it| it.starts_with(char::is_uppercase))?)?
                        ))
                    };
                    of_enumeration(self)
                        .or_else(|| self.reference(last, hint))
                        .unwrap_or_else(|| HIDDEN.to_owned())
                }
                _ if has_all && !PRELUDE.contains(&name) && self.items.contains_key(name) => {
                    self.reference(name, module.unwrap_or_default()).unwrap_or_else(|| HIDDEN.to_owned())
                }
                _ => name.to_owned(),
            };
            renamed.insert(name.to_owned(), written);
        }
        renamed
    }

    /// The import line for each name.
    pub(super) fn import_lines(mut self) -> BTreeMap<String, String> {
        STANDARD.iter().for_each(|(name, path)| drop(self.claim(name, (*path).to_owned())));
        let line = |(name, path): (String, String)| {
            let is_renamed = !name.starts_with('.') && !path.ends_with(&format!("::{name}"));
            let alias = if is_renamed { format!(" as {name}") } else { String::new() };
            path.contains("::").then(|| (name, format!("use {path}{alias};")))
        };
        self.paths.into_iter().filter_map(line).collect()
    }
}
