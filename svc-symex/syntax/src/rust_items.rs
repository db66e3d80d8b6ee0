//! Lists a Rust file's items, imports and feature gates, which determine how a test can refer to its code.

use std::ops::RangeInclusive;

use crate::code::{Code, File};

/// A named item of a module.
#[derive(Debug)]
pub struct RustItem {
    pub name: String,
    /// The inline modules that contain the item, outermost first.
    pub modules: Vec<String>,
    pub is_public: bool,
    /// Whether the item is a macro, which is exported at the root of its crate.
    pub is_macro: bool,
    /// The methods of a trait.
    pub methods: Vec<String>,
    /// The unit variants of an enum.
    pub variants: Vec<String>,
}

/// One name of a `use` declaration.
#[derive(Debug, PartialEq)]
pub struct RustImport {
    /// The imported name, or `*` for a glob import.
    pub name: String,
    pub path: Vec<String>,
    pub is_public: bool,
}

/// An item that is compiled only with a feature.
pub struct RustGate {
    pub feature: String,
    pub lines: RangeInclusive<u32>,
    /// The item's name, if it is a module.
    pub module: Option<String>,
}

pub(crate) fn is_public(item: Code) -> bool {
    item.first().is_some_and(|it| it.kind() == "visibility_modifier" && it.text() == "pub")
}

pub(crate) fn name_of(item: Code) -> Option<String> {
    item.field("name").map(|name| name.text().to_owned())
}

pub fn rust_items(file: &File) -> Vec<RustItem> {
    let mut items = Vec::new();
    file.walk(|code, _, ancestors| {
        if code.is_for_tests() {
            return false;
        }
        let members = code.field("body").map(Code::children).unwrap_or_default().into_iter();
        let is_macro = code.kind() == "macro_definition";
        items.extend(name_of(code).filter(|_| is_macro || code.kind().ends_with("_item")).map(|name| {
            RustItem {
                name,
                modules: ancestors.iter().filter_map(|it| name_of(*it)).collect(),
                is_public: is_public(code) || code.attributes().any(|it| it.text().contains("macro_export")),
                is_macro,
                methods: members
                    .clone()
                    .filter(|_| code.kind() == "trait_item")
                    .filter_map(name_of)
                    .collect(),
                variants: members
                    .filter(|it| it.kind() == "enum_variant" && it.field("body").is_none())
                    .filter_map(name_of)
                    .collect(),
            }
        }));
        code.is(&["declaration_list", "mod_item", "source_file"])
    });
    items
}

/// Returns the file's imports at any depth.
pub fn rust_imports(file: &File) -> Vec<RustImport> {
    fn add(tree: Code, prefix: &[String], is_public: bool, found: &mut Vec<RustImport>) {
        let joined = |path: Option<Code>| {
            let parts = path.map_or("", Code::text).split("::").map(str::trim).filter(|it| !it.is_empty());
            prefix
                .iter()
                .cloned()
                .chain(parts.filter(|it| *it != "self").map(str::to_owned))
                .collect::<Vec<_>>()
        };
        let (name, path) = match tree.kind() {
            "use_list" => {
                return tree.children().into_iter().for_each(|it| add(it, prefix, is_public, found));
            }
            "scoped_use_list" => {
                return tree
                    .field("list")
                    .into_iter()
                    .for_each(|it| add(it, &joined(tree.field("path")), is_public, found));
            }
            "use_wildcard" => (Some("*"), joined(tree.first())),
            "use_as_clause" => (tree.field("alias").map(Code::text), joined(tree.field("path"))),
            _ => (None, joined(Some(tree))),
        };
        let name = name.map(str::to_owned).or_else(|| path.last().cloned());
        found.extend(name.map(|name| RustImport { name, path, is_public }));
    }
    let mut found = Vec::new();
    file.walk(|code, _, _| {
        let tree = code.field("argument").filter(|_| code.kind() == "use_declaration");
        tree.inspect(|tree| add(*tree, &[], is_public(code), &mut found)).is_none()
    });
    found
}

/// Returns the file's feature gates. For `any(...)`, only the first feature is returned.
pub fn rust_gates(file: &File) -> Vec<RustGate> {
    let mut gates = Vec::new();
    file.walk(|code, _, _| {
        let conditions =
            code.attributes().map(Code::text).filter(|it| it.starts_with("#[cfg(") && !it.contains("not("));
        for condition in conditions.filter(|_| code.node.is_named() && code.kind() != "attribute_item") {
            let features = condition.split("feature").skip(1).filter_map(|rest| rest.split('"').nth(1));
            let module = name_of(code).filter(|_| code.kind() == "mod_item");
            let count = if condition.contains("any(") { 1 } else { usize::MAX };
            gates.extend(features.take(count).map(|it| RustGate {
                feature: it.to_owned(),
                lines: code.lines(),
                module: module.clone(),
            }));
        }
        true
    });
    gates
}

#[cfg(test)]
mod tests {
    use inquest_source::Language;

    use super::*;

    #[test]
    fn a_use_declaration_gives_each_of_its_names() {
        let file = File::parse(Language::Rust, "pub use a::{self, b::{C as D, *}};".to_owned()).unwrap();
        let found: Vec<_> =
            rust_imports(&file).into_iter().map(|it| format!("{}={}", it.name, it.path.join("::"))).collect();
        assert_eq!(found, ["a=a", "D=a::b::C", "*=a::b"]);
    }
}
