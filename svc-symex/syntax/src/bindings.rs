//! Finds the names that code declares or assigns.

use crate::code::Code;

/// Node kinds that only contain declarations.
const DECLARATION_WRAPPERS: [&str; 12] = [
    "const_declaration",
    "decorated_definition",
    "export_statement",
    "expression_statement",
    "field_declaration",
    "lexical_declaration",
    "local_variable_declaration",
    "type_declaration",
    "var_declaration",
    "var_spec_list",
    "variable_declaration",
    "with_clause",
];
/// Node kinds that declare the name in their `name` field.
const DECLARATORS: [&str; 24] = [
    "annotation_type_declaration",
    "const_item",
    "enhanced_for_statement",
    "enum_declaration",
    "enum_item",
    "function_item",
    "interface_declaration",
    "macro_definition",
    "record_declaration",
    "resource",
    "static_item",
    "struct_item",
    "trait_item",
    "type_item",
    "class_declaration",
    "class_definition",
    "const_spec",
    "function_declaration",
    "function_definition",
    "generator_function_declaration",
    "type_alias",
    "type_spec",
    "var_spec",
    "variable_declarator",
];
/// Node kinds that assign to their `left` field.
const ASSIGNMENTS: [&str; 3] = ["assignment", "assignment_expression", "assignment_statement"];
const LEFT_DECLARATORS: [&str; 4] =
    ["for_in_statement", "for_statement", "range_clause", "short_var_declaration"];

/// The names that a statement declares or assigns.
pub(crate) fn bound_by(statement: Code) -> Vec<Code> {
    match statement.kind() {
        _ if statement.is(&DECLARATION_WRAPPERS) => {
            statement.children().into_iter().flat_map(bound_by).collect()
        }
        _ if statement.is(&DECLARATORS) => statement.fields("name").into_iter().flat_map(targets).collect(),
        // A Go method belongs to its receiver's type, and binds no name.
        "method_declaration" if statement.field("receiver").is_none() => statement.fields("name"),
        "for_expression" | "let_condition" | "let_declaration" | "match_arm" => {
            statement.field("pattern").map(targets).unwrap_or_default()
        }
        "with_item" => {
            statement.field("value").and_then(|it| it.field("alias")).map(targets).unwrap_or_default()
        }
        "with_statement" => statement.first().map(bound_by).unwrap_or_default(),
        "for_statement" if statement.field("left").is_none() => {
            statement.first().filter(|it| it.kind() == "range_clause").map(bound_by).unwrap_or_default()
        }
        _ if statement.is(&ASSIGNMENTS) || statement.is(&LEFT_DECLARATORS) => {
            statement.field("left").map(targets).unwrap_or_default()
        }
        _ => Vec::new(),
    }
}

/// Whether a statement gives new values to variables that exist already.
pub(crate) fn is_assignment(statement: Code) -> bool {
    statement.unwrapped().is(&ASSIGNMENTS)
}

/// The value that a statement assigns, if it has one assignment or one declarator.
pub(crate) fn assigned_by(statement: Code) -> Option<Code> {
    match statement.children()[..] {
        [only] if statement.is(&DECLARATION_WRAPPERS) => assigned_by(only),
        [.., last] if statement.fields("declarator") == [last] => assigned_by(last),
        _ if statement.kind() == "enhanced_for_statement" => None,
        _ if statement.is(&DECLARATORS) || statement.kind() == "let_declaration" => statement.field("value"),
        _ if statement.is(&ASSIGNMENTS) || statement.kind() == "short_var_declaration" => {
            statement.field("right")
        }
        _ => None,
    }
}

/// The names that this node itself declares, as a declarator or as a function's parameters.
pub(crate) fn declared_by(code: Code) -> Vec<Code> {
    match code.kind() {
        _ if code.is(&DECLARATORS) || code.is(&LEFT_DECLARATORS) => bound_by(code),
        "for_expression" | "let_condition" | "let_declaration" | "match_arm" | "method_declaration" => {
            bound_by(code)
        }
        "catch_formal_parameter" => code.fields("name"),
        "lambda_expression" => code.field("parameters").map(targets).unwrap_or_default(),
        "closure_parameters" | "formal_parameters" | "parameter_list" | "parameters" => {
            code.children().into_iter().flat_map(targets).collect()
        }
        "arrow_function" | "catch_clause" => code.field("parameter").map(targets).unwrap_or_default(),
        _ => Vec::new(),
    }
}

/// The patterns of a function's parameters, in order.
pub(crate) fn parameters_of(function: Code) -> Vec<Code> {
    let listed = function.field("parameters").map(Code::children).unwrap_or_default();
    let patterns = listed.into_iter().flat_map(|parameter| match parameter.kind() {
        "formal_parameter" | "parameter_declaration" => parameter.fields("name"),
        _ => vec![parameter.field("pattern").unwrap_or(parameter)],
    });
    patterns.chain(function.field("parameter")).collect()
}

/// The names of a target such as `a`, `a, b` or `{ a, b: c }`.
pub(crate) fn targets(target: Code) -> Vec<Code> {
    let parts = match target.kind() {
        "identifier"
        | "shorthand_field_identifier"
        | "shorthand_property_identifier_pattern"
        | "type_identifier" => return vec![target],
        "inferred_parameters" => target.children(),
        // The first part names a type or a variant.
        "struct_pattern" | "tuple_struct_pattern" => target.children().split_off(1),
        "match_pattern" => target
            .first()
            .filter(|it| it.kind() != "identifier" || !it.text().starts_with(char::is_uppercase))
            .into_iter()
            .collect(),
        "formal_parameter" | "parameter_declaration" | "variadic_parameter_declaration" => {
            target.fields("name")
        }
        "optional_parameter" | "parameter" | "required_parameter" => target.fields("pattern"),
        "assignment_pattern" | "object_assignment_pattern" => target.fields("left"),
        "pair_pattern" => target.fields("value"),
        kind if kind.contains("pattern") || kind == "expression_list" => target.children(),
        _ => Vec::new(),
    };
    parts.into_iter().flat_map(targets).collect()
}
