//! Finds the functions of a syntax tree.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use tree_sitter::{Node, Tree};

use super::tokens::Token;
use crate::visit::visit;
use crate::{Construct, Function, Language};

/// The maximum number of enclosing classes and functions in a function's scope.
const MAX_SCOPES: usize = 32;
/// The maximum length of a name. A longer one is generated, or is an expression that the parser mistook for a name.
const MAX_NAME_BYTES: usize = 256;
/// The maximum number of tokens searched for the end of a heading that the parser did not understand.
const MAX_HEADING_TOKENS: usize = 400;

/// A function, a method or a closure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    /// The name without its class. It is empty for a closure, unless JavaScript names the closure after the variable or
    /// property that it is assigned to.
    pub name: String,
    /// The enclosing classes and functions, or the receiver's type, joined by dots.
    pub scope: String,
    /// All of its lines, with any decorators.
    pub lines: Range<usize>,
    /// The line on which its body starts.
    pub body_line: usize,
    /// The byte range from its start to its body.
    pub(super) heading: Range<usize>,
    /// Whether the parser found an error in it, so that its end may be wrong.
    is_damaged: bool,
}

impl Definition {
    /// Its name after its scope, as in `Cart.total`.
    pub fn qualified_name(&self) -> String {
        if self.scope.is_empty() { self.name.clone() } else { format!("{}.{}", self.scope, self.name) }
    }
}

pub(super) fn of_tree(language: Language, tree: &Tree, text: &str) -> Vec<Definition> {
    let word =
        |node: Node| text.get(node.byte_range()).filter(|it| it.len() <= MAX_NAME_BYTES).unwrap_or_default();
    let mut functions = Vec::new();
    // The ancestors of the current node, and the depth and name of each class and function among them.
    let (mut parents, mut scopes) = (Vec::<Node>::new(), Vec::<(usize, &str)>::new());
    visit(tree, |node, depth, _| {
        parents.truncate(depth);
        while scopes.pop_if(|(outer, _)| *outer >= depth).is_some() {}
        let parent = parents.last().copied();
        parents.push(node);
        if !node.is_named() || node.child_count() == 0 {
            return true;
        }
        let name = match language.construct_of(node) {
            _ if is_closure(node) => closure_name(node, parent).map_or("", word),
            Some((Construct::Class, name)) => {
                scopes.push((depth, word(name)));
                return true;
            }
            Some((Construct::Method, name)) => word(name),
            _ => return true,
        };
        // Kotlin's grammar gives the body no field.
        let last = || node.named_children(&mut node.walk()).last().filter(|it| it.kind() == "function_body");
        let Some(body) = node.child_by_field_name("body").or_else(last) else { return true };
        let (class, name) = name.rsplit_once("::").unwrap_or((receiver_type(node).map_or("", word), name));
        let around = scopes.iter().take(MAX_SCOPES).map(|(_, name)| *name).chain(class.split("::"));
        let start = parent.filter(|parent| parent.kind() == "decorated_definition").unwrap_or(node);
        // The initializers of a C++ constructor are code, although they come before its braces.
        let body =
            body.prev_named_sibling().filter(|it| it.kind() == "field_initializer_list").unwrap_or(body);
        functions.push(Definition {
            name: name.to_owned(),
            scope: around.filter(|name| !name.is_empty()).collect::<Vec<_>>().join("."),
            lines: start.start_position().row..node.end_position().row + 1,
            body_line: body.start_position().row,
            heading: node.start_byte()..body.start_byte(),
            is_damaged: node.has_error(),
        });
        scopes.push((depth, name));
        true
    });
    functions
}

fn is_closure(node: Node) -> bool {
    matches!(
        node.kind(),
        "arrow_function"
            | "function_expression"
            | "generator_function"
            | "lambda"
            | "lambda_expression"
            | "closure_expression"
            | "func_literal"
    )
}

/// Returns the name that a JavaScript closure has in stack traces.
fn closure_name<'t>(closure: Node<'t>, parent: Option<Node<'t>>) -> Option<Node<'t>> {
    if !matches!(closure.kind(), "arrow_function" | "function_expression" | "generator_function") {
        return None;
    }
    closure.child_by_field_name("name").or_else(|| {
        let parent = parent?;
        let target = parent.child_by_field_name(match parent.kind() {
            "variable_declarator" | "public_field_definition" => "name",
            "field_definition" => "property",
            "pair" => "key",
            "assignment_expression" => "left",
            _ => return None,
        })?;
        Some(target.child_by_field_name("property").unwrap_or(target))
            .filter(|it| it.kind().ends_with("identifier"))
    })
}

/// Returns the `Cart` in Go's `func (c *Cart[T]) Total()`.
fn receiver_type(method: Node) -> Option<Node> {
    let mut node = method.child_by_field_name("receiver")?.named_child(0)?.child_by_field_name("type")?;
    while node.kind() != "type_identifier" {
        node = node.named_child(0)?;
    }
    Some(node)
}

/// Adds the functions that only the lexer found. For functions with parse errors, it uses the lexer's name and end.
pub(super) fn repair(functions: &mut Vec<Definition>, lexed: Vec<Function>, tokens: &[Token], text: &str) {
    let heading_lines = |function: &Definition| function.lines.start..=function.body_line;
    let intact: HashSet<usize> =
        functions.iter().filter(|it| !it.is_damaged && !it.name.is_empty()).flat_map(heading_lines).collect();
    let mut missed: HashMap<usize, Function> = lexed
        .into_iter()
        .filter(|it| !intact.contains(&it.lines.start))
        .map(|it| (it.lines.start, it))
        .collect();
    for function in functions.iter_mut().filter(|it| it.is_damaged && !it.name.is_empty()) {
        if let Some(lexed) = heading_lines(function).find_map(|line| missed.remove(&line)) {
            function.name = lexed.name;
            function.lines.end = lexed.lines.end;
        }
    }
    for Function { name, lines } in missed.into_values() {
        let rest = &tokens[tokens.partition_point(|token| token.line < lines.start)..];
        let Some(first) = rest.first() else { continue };
        let is_indented = rest.iter().take(2).any(|token| token.text(text) == "def");
        let mut heading = rest.iter().take(MAX_HEADING_TOKENS).take_while(|token| token.line < lines.end);
        let body =
            heading.find(|token| if is_indented { token.line > first.line } else { token.text(text) == "{" });
        let body = body.unwrap_or(first);
        let heading = first.bytes.start..body.bytes.start;
        functions.push(Definition {
            name,
            scope: String::new(),
            lines,
            body_line: body.line,
            heading,
            is_damaged: true,
        });
    }
}
