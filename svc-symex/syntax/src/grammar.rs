//! What each language's grammar calls the nodes that matter here.

use inquest_source::Language;

type Kinds = &'static [&'static str];

pub(crate) struct Grammar {
    /// Their children are statements, or the members of a type.
    pub blocks: Kinds,
    /// Functions, closures and types, whose code does not run where it stands.
    pub definitions: Kinds,
    pub calls: Kinds,
    /// The brackets of a call.
    pub arguments: &'static str,
    pub collections: Kinds,
    /// A mention of something by its own name.
    pub names: Kinds,
    pub texts: Kinds,
    pub numbers: Kinds,
    /// The other expressions that a search may replace as a whole.
    pub compounds: Kinds,
    /// Nothing inside one of these is a value of its own.
    pub fixed: Kinds,
}

/// The fields of a call that hold what is called.
pub(crate) const CALLEE_FIELDS: Kinds = &["function", "constructor"];
/// The fields of `a.b` that hold `a`, and those that hold `b`.
pub(crate) const RECEIVER_FIELDS: Kinds = &["object", "operand"];
pub(crate) const MEMBER_FIELDS: Kinds = &["attribute", "property", "field"];

const PYTHON: Grammar = Grammar {
    blocks: &["block", "module"],
    definitions: &["class_definition", "function_definition", "lambda"],
    calls: &["call"],
    arguments: "argument_list",
    collections: &["dictionary", "list", "set", "tuple"],
    names: &["identifier"],
    texts: &["string"],
    numbers: &["integer", "float"],
    compounds: &[
        "attribute",
        "binary_operator",
        "false",
        "lambda",
        "none",
        "subscript",
        "true",
        "unary_operator",
    ],
    fixed: &["string", "parameters", "lambda_parameters", "as_pattern_target"],
};

const JAVASCRIPT: Grammar = Grammar {
    blocks: &["program", "statement_block", "class_body"],
    definitions: &[
        "arrow_function",
        "class",
        "class_declaration",
        "function_declaration",
        "function_expression",
        "generator_function",
        "generator_function_declaration",
        "method_definition",
    ],
    calls: &["call_expression", "new_expression"],
    arguments: "arguments",
    collections: &["array", "object"],
    names: &["identifier", "shorthand_property_identifier"],
    texts: &["string"],
    numbers: &["number"],
    compounds: &[
        "arrow_function",
        "binary_expression",
        "false",
        "function_expression",
        "member_expression",
        "null",
        "regex",
        "subscript_expression",
        "template_string",
        "true",
        "unary_expression",
        "undefined",
    ],
    fixed: &["string", "template_string", "formal_parameters", "array_pattern", "object_pattern"],
};

const GO: Grammar = Grammar {
    blocks: &["field_declaration_list", "source_file", "statement_list"],
    definitions: &["func_literal", "function_declaration", "method_declaration", "type_declaration"],
    calls: &["call_expression"],
    arguments: "argument_list",
    collections: &["literal_value"],
    names: &["identifier", "package_identifier", "type_identifier"],
    texts: &["interpreted_string_literal", "raw_string_literal"],
    numbers: &["int_literal", "float_literal"],
    compounds: &[
        "binary_expression",
        "composite_literal",
        "false",
        "func_literal",
        "index_expression",
        "nil",
        "rune_literal",
        "selector_expression",
        "true",
        "type_conversion_expression",
        "unary_expression",
    ],
    fixed: &["parameter_list", "import_declaration"],
};

pub(crate) fn grammar(language: Language) -> Option<&'static Grammar> {
    match language {
        Language::Python => Some(&PYTHON),
        Language::JavaScript | Language::TypeScript | Language::Tsx => Some(&JAVASCRIPT),
        Language::Go => Some(&GO),
        _ => None,
    }
}
