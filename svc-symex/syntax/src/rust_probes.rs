//! Decides where probes can be inserted into Rust code without changing its behaviour.

use crate::code::Code;

/// Whether probes may be inserted inside a node. Constant code cannot call a probe, and an assertion's message would
/// show the probe's text.
pub(crate) fn may_hold_probes(code: Code, field: &str) -> bool {
    let is_constant = |it: &Code| it.kind() == "function_modifiers" && it.text().contains("const");
    match code.kind() {
        _ if field == "length" || code.is(code.grammar().constant_contexts) => false,
        "function_item" if code.children().iter().any(is_constant) => false,
        _ => !code.is_macro_call() && !code.is_for_tests(),
    }
}

/// Whether a child of a block is executed, unlike an item or a declaration.
pub(crate) fn is_statement(code: Code) -> bool {
    !code.kind().ends_with("_item")
        && !code.is(&[
            "empty_statement",
            "extern_crate_declaration",
            "label",
            "macro_definition",
            "use_declaration",
        ])
}

/// Whether the node is the body of a closure or `match` arm, and has no braces.
pub(crate) fn is_bare_body(code: Code, field: &str, parent: Code) -> bool {
    // Braces around a reference or a closure would change how long a temporary lives, or which type is inferred.
    [("closure_expression", "body"), ("match_arm", "value")].contains(&(parent.kind(), field))
        && !code.is(&["async_block", "block", "closure_expression", "reference_expression"])
}

/// The patterns that an arm lists, such as the two of `'a' | 'b'`.
pub(crate) fn alternatives(pattern: Code) -> Vec<Code> {
    match pattern.kind() {
        "match_pattern" => pattern.first().map(alternatives).unwrap_or_default(),
        "or_pattern" | "range_pattern" => pattern.children().into_iter().flat_map(alternatives).collect(),
        _ => vec![pattern],
    }
}

/// Whether an expression can safely be evaluated twice, and may be a string or a number. Arithmetic could move its
/// operands, so it qualifies only with an integer literal on one side.
pub(crate) fn only_reads(code: Code) -> bool {
    match code.kind() {
        "char_literal" | "float_literal" | "self" | "string_literal" => true,
        // A variant such as `None` has no type of its own.
        "identifier" => code.text() != "None",
        "integer_literal" => code.text().len() < 10,
        "field_expression" => code.first().is_some_and(only_reads),
        "index_expression" | "parenthesized_expression" => code.children().into_iter().all(only_reads),
        "unary_expression" => code.text().starts_with('*') && code.first().is_some_and(only_reads),
        "binary_expression" => {
            let sides = code.children();
            code.has_operator(&["+", "-"])
                && sides.iter().any(|it| it.kind() == "integer_literal")
                && sides.into_iter().all(only_reads)
        }
        "call_expression" => {
            code.called_name().is_some_and(|it| ["as_str", "len"].contains(&it.text()))
                && code.receiver().is_some_and(only_reads)
        }
        _ => false,
    }
}
