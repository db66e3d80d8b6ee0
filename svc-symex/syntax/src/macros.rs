//! Parses Rust's common macros as function calls.
//!
//! The grammar treats a macro's arguments as bare tokens. So the parser gets a copy of the text in which `vec![a, b]`
//! is written `vec_(a, b)`. Every node keeps its byte range, and its text is read from the original.

use inquest_source::visit;
use tree_sitter::{Node, Tree};

/// Name prefixes of the macros whose arguments are expressions.
const MACROS: [&str; 8] = ["assert", "dbg", "debug_assert", "eprint", "format", "print", "vec", "write"];

/// Returns the rewritten text, or `None` if the text has no such macro.
pub(crate) fn with_macros_as_calls(text: &str, tree: &Tree) -> Option<Vec<u8>> {
    let mut masked: Option<Vec<u8>> = None;
    let mut mask = |brackets: Node| {
        let (start, end) = (brackets.start_byte(), brackets.end_byte() - 1);
        let before = text[..start].strip_suffix('!')?;
        let name = before.rsplit(|it: char| !it.is_alphanumeric() && it != '_').next()?;
        let is_list = text[start..].starts_with(['(', '['])
            && brackets.children(&mut brackets.walk()).all(|it| ![";", "=>", "if"].contains(&it.kind()));
        (is_list && !brackets.has_error() && MACROS.iter().any(|it| name.starts_with(it))).then(|| {
            let bytes = masked.get_or_insert_with(|| text.into());
            (bytes[start - 1], bytes[start], bytes[end]) = (b'_', b'(', b')');
        })
    };
    visit(tree, |node, _, _| {
        match node.kind() {
            "macro_definition" => false,
            // Code inside any other macro is parsed as tokens, so rewriting it would have no effect.
            "token_tree" => mask(node).is_some() || !text[..node.start_byte()].ends_with('!'),
            _ => true,
        }
    });
    masked
}
