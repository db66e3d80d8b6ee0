//! The node kinds that this crate needs, as each language's tree-sitter grammar names them.

use inquest_source::Language;

type Kinds = &'static [&'static str];

pub(crate) struct Grammar {
    /// Nodes whose children are statements, or the members of a type.
    pub blocks: Kinds,
    /// Functions, closures and types, whose code does not run where it is written.
    pub definitions: Kinds,
    pub calls: Kinds,
    /// A call's argument list.
    pub arguments: &'static str,
    pub collections: Kinds,
    /// Unqualified identifiers.
    pub names: Kinds,
    pub texts: Kinds,
    pub numbers: Kinds,
    /// The other expressions that a search may replace as a whole.
    pub compounds: Kinds,
    /// Nodes inside which the search replaces nothing.
    pub fixed: Kinds,
    /// The types that a search may replace as a whole.
    pub types: Kinds,
    /// Nodes inside which a literal must be a compile-time constant.
    pub constant_contexts: Kinds,
}

/// The fields of a call that hold the callee.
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
    types: &[],
    constant_contexts: &[],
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
    types: &[],
    constant_contexts: &[],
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
    types: &[
        "array_type",
        "interface_type",
        "map_type",
        "pointer_type",
        "qualified_type",
        "slice_type",
        "type_identifier",
    ],
    constant_contexts: &["array_type", "const_declaration", "field_declaration", "import_declaration"],
};

const JAVA: Grammar = Grammar {
    blocks: &["block", "class_body", "constructor_body", "program"],
    definitions: &[
        "annotation_type_declaration",
        "class_declaration",
        "constructor_declaration",
        "enum_declaration",
        "interface_declaration",
        "lambda_expression",
        "method_declaration",
        "record_declaration",
    ],
    calls: &["method_invocation", "object_creation_expression"],
    arguments: "argument_list",
    collections: &["array_initializer"],
    names: &["identifier", "type_identifier"],
    texts: &["string_literal"],
    numbers: &["decimal_integer_literal", "decimal_floating_point_literal"],
    compounds: &[
        "array_access",
        "array_creation_expression",
        "binary_expression",
        "cast_expression",
        "character_literal",
        "class_literal",
        "false",
        "field_access",
        "hex_integer_literal",
        "lambda_expression",
        "method_reference",
        "null_literal",
        "true",
        "unary_expression",
    ],
    fixed: &["formal_parameters", "inferred_parameters", "modifiers", "switch_label"],
    types: &["array_type", "generic_type", "integral_type", "type_identifier"],
    // Code that a class runs only once would keep the literals of the first run.
    constant_contexts: &[
        "annotation",
        "annotation_type_declaration",
        "constant_declaration",
        "enum_constant",
        "static_initializer",
        "switch_label",
    ],
};

const RUST: Grammar = Grammar {
    blocks: &["block", "declaration_list", "source_file"],
    definitions: &[
        "closure_expression",
        "enum_item",
        "function_item",
        "impl_item",
        "macro_definition",
        "struct_item",
        "trait_item",
        "type_item",
    ],
    calls: &["call_expression"],
    arguments: "arguments",
    collections: &["array_expression", "field_initializer_list", "tuple_expression"],
    names: &["identifier", "type_identifier"],
    texts: &["raw_string_literal", "string_literal"],
    numbers: &["float_literal", "integer_literal"],
    compounds: &[
        "binary_expression",
        "boolean_literal",
        "char_literal",
        "closure_expression",
        "field_expression",
        "index_expression",
        "macro_invocation",
        "range_expression",
        "reference_expression",
        "scoped_identifier",
        "struct_expression",
        "type_cast_expression",
        "unary_expression",
    ],
    fixed: &[
        "attribute_item",
        "closure_parameters",
        "macro_definition",
        "match_pattern",
        "parameters",
        "token_tree",
        "type_arguments",
    ],
    types: &[],
    constant_contexts: &[
        "array_type",
        "attribute_item",
        "const_block",
        "const_item",
        "enum_item",
        "macro_definition",
        "match_pattern",
        "static_item",
        "token_tree",
        "type_arguments",
    ],
};

pub(crate) fn grammar(language: Language) -> Option<&'static Grammar> {
    match language {
        Language::Python => Some(&PYTHON),
        Language::JavaScript | Language::TypeScript | Language::Tsx => Some(&JAVASCRIPT),
        Language::Go => Some(&GO),
        Language::Java => Some(&JAVA),
        Language::Rust => Some(&RUST),
        _ => None,
    }
}
