//! Reads what a file of Rust declares and imports, by which a test can name it.

use std::ops::RangeInclusive;

use crate::code::{Code, File};
use crate::{OutlinedFunction, OutlinedParameter};

/// Something with a name in a module.
#[derive(Debug)]
pub struct RustItem {
    pub name: String,
    /// The modules inside the file that hold it.
    pub modules: Vec<String>,
    pub is_public: bool,
    /// Whether it is a macro, which is exported at the root of its crate.
    pub is_macro: bool,
    /// The methods of a trait.
    pub methods: Vec<String>,
    /// The variants of an enumeration that hold nothing.
    pub variants: Vec<String>,
}

/// One name of a `use` declaration.
#[derive(Debug, PartialEq)]
pub struct RustImport {
    /// It is `*` for all names.
    pub name: String,
    pub path: Vec<String>,
    pub is_public: bool,
}

/// An item that is compiled only with a feature.
pub struct RustGate {
    pub feature: String,
    pub lines: RangeInclusive<u32>,
    /// The name of a module.
    pub module: Option<String>,
}

fn is_public(item: Code) -> bool {
    item.first().is_some_and(|it| it.kind() == "visibility_modifier" && it.text() == "pub")
}

fn name_of(item: Code) -> Option<String> {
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

/// Those at any depth.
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

/// Of several features that would do, the first is given.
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

/// The `Cart` of `&mut shop::Cart<T>`.
fn type_name(written: Code<'_>) -> &str {
    match written.kind() {
        "generic_type" | "reference_type" => written.field("type").map_or("", type_name),
        _ => written.field("name").unwrap_or(written).text(),
    }
}

/// A parameter of a generic type is annotated with its first bound, as if it had been written `impl Bound`.
pub(crate) fn function(code: Code, ancestors: &[Code]) -> Option<OutlinedFunction> {
    let holder = ancestors.iter().rev().nth(1).copied().filter(|it| it.is(&["impl_item", "trait_item"]));
    let class = holder.and_then(|it| it.any_field(&["type", "name"])).map(type_name);
    let generics = [Some(code), holder].into_iter().flatten().flat_map(Code::children);
    let generics = generics.filter(|it| it.is(&["type_parameters", "where_clause"])).flat_map(Code::children);
    let bounds: Vec<_> =
        generics.filter_map(|it| Some((it.first()?.text(), it.field("bounds")?.first()?.text()))).collect();
    let annotation = |written: Code| {
        let name = type_name(written);
        let meant = bounds.iter().find(|it| it.0 == name).map(|it| format!("impl {}", it.1));
        let meant = meant.or_else(|| class.filter(|_| name == "Self").map(str::to_owned));
        meant.map_or_else(|| written.text().to_owned(), |meant| written.text().replacen(name, &meant, 1))
    };
    let (receivers, listed): (Vec<Code>, Vec<Code>) = code
        .field("parameters")?
        .children()
        .into_iter()
        .filter(|it| it.kind().ends_with("parameter"))
        .partition(|it| it.field("pattern").unwrap_or(*it).text().ends_with("self"));
    let parameter = |it: Code| OutlinedParameter {
        name: it.field("pattern").filter(|it| it.kind() == "identifier").map_or("", Code::text).to_owned(),
        annotation: it.field("type").map(annotation).unwrap_or_default(),
        is_required: true,
    };
    let written = code.field("return_type");
    let inside = written
        .filter(|it| type_name(*it).ends_with("Result") || type_name(*it) == "Option")
        .and_then(|it| it.field("type_arguments")?.first());
    let result =
        inside.or(written).map(type_name).map(|name| class.filter(|_| name == "Self").unwrap_or(name));
    let is_of_trait = holder.is_some_and(|it| it.kind() == "trait_item" || it.field("trait").is_some());
    Some(OutlinedFunction {
        name: name_of(code)?,
        owner: class.filter(|_| !receivers.is_empty()).map(str::to_owned),
        class: class.filter(|_| receivers.is_empty()).map(str::to_owned),
        lines: Some(code.lines()),
        is_private: !is_public(code) && !is_of_trait,
        is_fallible: inside.is_some(),
        parameters: listed.into_iter().map(parameter).collect(),
        result: result.unwrap_or_default().to_owned(),
        result_count: usize::from(result.is_some()),
        is_async: code
            .children()
            .iter()
            .any(|it| it.kind() == "function_modifiers" && it.text().contains("async")),
        is_generator: false,
    })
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
