//! Lists what a production source file declares, and the property names and strings that it uses.

use std::ops::RangeInclusive;

use crate::bindings::{bound_by, targets};
use crate::code::{Code, File};
use crate::rust_items::{is_public, name_of};

const MAX_TEXT_BYTES: usize = 60;

#[derive(Debug, Default)]
pub struct Outline {
    pub functions: Vec<OutlinedFunction>,
    pub classes: Vec<String>,
    /// All names that the file declares at its top level.
    pub names: Vec<String>,
    /// The properties that the file reads without calling them, each with its line counted from 1.
    pub members: Vec<(u32, String)>,
    /// The file's short string and character literals as written, each with its line counted from 1.
    pub texts: Vec<(u32, String)>,
}

#[derive(Debug, Default)]
pub struct OutlinedFunction {
    pub name: String,
    /// The class of a method, or the type of its receiver.
    pub owner: Option<String>,
    /// The type through which a function without a receiver is called, such as the `Cart` of `Cart::new`.
    pub class: Option<String>,
    pub lines: Option<RangeInclusive<u32>>,
    /// Whether a Rust function is invisible to other crates.
    pub is_private: bool,
    /// Whether the result is wrapped in a `Result` or an `Option`.
    pub is_fallible: bool,
    pub parameters: Vec<OutlinedParameter>,
    /// The type of the first result, as it is written.
    pub result: String,
    pub result_count: usize,
    pub is_async: bool,
    pub is_generator: bool,
}

#[derive(Debug)]
pub struct OutlinedParameter {
    /// The name, or empty if the parameter is a pattern.
    pub name: String,
    /// The type as it is written, or empty if there is none.
    pub annotation: String,
    pub is_required: bool,
}

pub fn outline(file: &File) -> Outline {
    let top = file.root().children().into_iter().flat_map(bound_by);
    let mut outline =
        Outline { names: top.map(|name| name.text().to_owned()).collect(), ..Outline::default() };
    file.walk(|code, field, ancestors| {
        let line = code.line();
        if let Some((_, name)) = code.member().filter(|_| field != "function") {
            outline.members.push((line, name.text().to_owned()));
        } else if code.kind() == "shorthand_property_identifier_pattern" {
            outline.members.push((line, code.text().to_owned()));
        } else if code.is(code.grammar().texts) || code.is(&["char_literal", "rune_literal"]) {
            outline
                .texts
                .extend((code.text().len() <= MAX_TEXT_BYTES).then(|| (line, code.text().to_owned())));
        } else if code.is(&["class_declaration", "enum_item", "struct_item", "type_spec"]) {
            outline.classes.extend(code.field("name").map(|name| name.text().to_owned()));
        } else if code.is(&["function_item", "function_signature_item"]) {
            outline.functions.extend(rust_function(code, ancestors));
        } else if code.is(code.grammar().definitions) && code.kind() != "closure_expression" {
            outline.functions.extend(function(code, ancestors));
        }
        !code.is(&["attribute_item", "import_declaration", "import_statement"]) && !code.is_for_tests()
    });
    outline
}

fn function(code: Code, ancestors: &[Code]) -> Option<OutlinedFunction> {
    let listed =
        code.field("parameters").map(Code::children).or_else(|| Some(vec![code.field("parameter")?]))?;
    // A closure is named after what it is assigned to, as in `Cart.prototype.add = function`.
    let target = ancestors
        .last()
        .and_then(|parent| parent.any_field(&["name", "left", "key"]))
        .filter(|it| *it != code);
    let name = code.field("name").or_else(|| target.map(|it| it.member().map_or(it, |(_, name)| name)))?;
    let owner = match code.kind() {
        "method_definition" => ancestors.iter().rev().nth(1).and_then(|class| class.field("name")),
        "method_declaration" => {
            code.field("receiver")?.descendants().find(|it| it.kind() == "type_identifier")
        }
        _ => target.filter(|it| it.text().contains(".prototype.")).map(Code::head),
    };
    let owner = owner.map(|owner| owner.text().to_owned());
    let results: Vec<String> = match code.any_field(&["result", "return_type"]) {
        Some(list) if list.kind() == "parameter_list" => {
            list.children().into_iter().flat_map(parameters).map(|it| it.annotation).collect()
        }
        result => result.iter().map(|_| annotation(result)).collect(),
    };
    let has_token = |token: &str| code.tokens().iter().any(|it| it.kind() == token);
    let (name, owner) =
        if name.text() == "constructor" { (owner?, None) } else { (name.text().to_owned(), owner) };
    Some(OutlinedFunction {
        name,
        owner,
        parameters: listed.into_iter().flat_map(parameters).collect(),
        result: results.first().cloned().unwrap_or_default(),
        result_count: results.len(),
        is_async: has_token("async"),
        is_generator: has_token("*"),
        ..OutlinedFunction::default()
    })
}

/// In Go, one declaration may have several names or none.
fn parameters(code: Code) -> Vec<OutlinedParameter> {
    let is_optional = code.is(&[
        "assignment_pattern",
        "optional_parameter",
        "rest_pattern",
        "variadic_parameter_declaration",
    ]);
    let parameter = |name: &str| OutlinedParameter {
        name: name.to_owned(),
        annotation: annotation(code.field("type")),
        is_required: !is_optional && code.field("value").is_none(),
    };
    match targets(code)[..] {
        [] => vec![parameter("")],
        _ if code.descendants().any(|it| it.is(&["array_pattern", "object_pattern"])) => vec![parameter("")],
        ref names => names.iter().map(|name| parameter(name.text())).collect(),
    }
}

fn annotation(code: Option<Code>) -> String {
    code.map_or("", |it| it.text().trim_start_matches([':', ' '])).to_owned()
}

/// The `Cart` of `&mut shop::Cart<T>`.
fn type_name(written: Code<'_>) -> &str {
    match written.kind() {
        "generic_type" | "reference_type" => written.field("type").map_or("", type_name),
        _ => written.field("name").unwrap_or(written).text(),
    }
}

/// Outlines a Rust function. A parameter with a generic type is annotated with its first bound, as if it had been
/// written `impl Bound`.
fn rust_function(code: Code, ancestors: &[Code]) -> Option<OutlinedFunction> {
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
    let is_trait_method = holder.is_some_and(|it| it.kind() == "trait_item" || it.field("trait").is_some());
    Some(OutlinedFunction {
        name: name_of(code)?,
        owner: class.filter(|_| !receivers.is_empty()).map(str::to_owned),
        class: class.filter(|_| receivers.is_empty()).map(str::to_owned),
        lines: Some(code.lines()),
        is_private: !is_public(code) && !is_trait_method,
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
