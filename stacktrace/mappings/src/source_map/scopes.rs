//! Finds the functions of a JavaScript or TypeScript file, and names them as V8 does in a stack trace.
//!
//! A source map does not record which function a position is in. Its names belong to tokens, such as the function being
//! called.

use std::{collections::HashMap, ops::Range};

use inquest_source::{Language, visit};
use tree_sitter::Node;

/// The maximum size of a text to parse. The parser needs tens of times the text's size in memory.
pub(crate) const MAX_PARSED_BYTES: usize = 8 << 20;
const FUNCTIONS: [&str; 6] = [
    "function_declaration",
    "generator_function_declaration",
    "function_expression",
    "generator_function",
    "arrow_function",
    "method_definition",
];
const CLASSES: [&str; 3] = ["class", "class_declaration", "abstract_class_declaration"];
/// The syntax nodes that may come between a function and the name that it is assigned to.
const WRAPPERS: [&str; 4] =
    ["parenthesized_expression", "as_expression", "satisfies_expression", "non_null_expression"];
const MAX_NAME_PARTS: usize = 6;

/// A zero-based line and column. As in a source map, the column counts UTF-16 code units.
pub(super) type Position = (u32, u32);

/// The functions and classes of a file, sorted by their start.
pub(super) struct Scopes(Vec<Scope>);

pub(super) struct Scope {
    range: Range<Position>,
    /// The index of the enclosing scope.
    parent: Option<usize>,
    /// The prefix of the name, such as `new ` or `get `.
    prefix: &'static str,
    /// The identifiers that make up its name, which is `Cart.total` for a method. An anonymous function has none.
    parts: Vec<(String, Position)>,
}

/// A function as the parser returns it, with byte offsets instead of positions.
struct Parsed<'t> {
    node: Node<'t>,
    parent: Option<usize>,
    prefix: &'static str,
    parts: Vec<Node<'t>>,
}

impl Scopes {
    /// Parses a text. Returns `None` if it is too large or takes the parser too long.
    pub(super) fn of(language: Language, text: &str) -> Option<Self> {
        let tree = (text.len() <= MAX_PARSED_BYTES).then(|| language.parse(text.as_bytes()))??;
        let (mut parsed, mut path) = (Vec::new(), Vec::new());
        // The depth and the index of each scope that encloses the current node.
        let mut open: Vec<(usize, usize)> = Vec::new();
        visit(&tree, |node, depth, _| {
            path.truncate(depth);
            path.push(node);
            if node.is_named() && (FUNCTIONS.contains(&node.kind()) || CLASSES.contains(&node.kind())) {
                open.truncate(open.partition_point(|(outer, index)| {
                    *outer < depth && parsed.get(*index).is_some_and(|it: &Parsed| it.node == path[*outer])
                }));
                let (prefix, parts) = name(&path, text);
                parsed.push(Parsed { node, parent: open.last().map(|(_, index)| *index), prefix, parts });
                open.push((depth, parsed.len() - 1));
            }
            true
        });
        let offsets = parsed.iter().flat_map(|it| {
            it.parts.iter().map(Node::start_byte).chain([it.node.start_byte(), it.node.end_byte()])
        });
        let positions = positions(text, offsets.collect());
        let part = |node: &Node| (text_of(*node, text).to_owned(), positions[&node.start_byte()]);
        let scopes = parsed.iter().map(|Parsed { node, parent, prefix, parts }| Scope {
            range: positions[&node.start_byte()]..positions[&node.end_byte()],
            parent: *parent,
            prefix,
            parts: parts.iter().map(part).collect(),
        });
        Some(Self(scopes.collect()))
    }

    /// Returns the innermost function that contains a position, or `None` at the top level.
    pub(super) fn at(&self, position: Position) -> Option<&Scope> {
        let last = self.0.partition_point(|scope| scope.range.start <= position).checked_sub(1);
        let mut outwards =
            std::iter::successors(last, |index| self.0[*index].parent).map(|index| &self.0[index]);
        outwards.find(|scope| scope.range.contains(&position))
    }
}

impl Scope {
    /// Builds the function's name. `original` returns the unminified name of the identifier at a position.
    pub(super) fn name<'a>(&'a self, original: impl Fn(Position) -> Option<&'a str>) -> String {
        let parts: Vec<&str> = self.parts.iter().map(|(text, at)| original(*at).unwrap_or(text)).collect();
        if parts.is_empty() { String::new() } else { format!("{}{}", self.prefix, parts.join(".")) }
    }
}

/// Returns the prefix and the identifiers of a name. `path` leads from the root to a function or a class.
fn name<'t>(path: &[Node<'t>], text: &str) -> (&'static str, Vec<Node<'t>>) {
    let Some((node, outer)) = path.split_last() else { return ("", Vec::new()) };
    let own = node.child_by_field_name("name");
    if node.kind() != "method_definition" {
        // Code in a class but outside its methods runs when an instance is created.
        let prefix = if CLASSES.contains(&node.kind()) { "new " } else { "" };
        return (prefix, own.map_or_else(|| given_name(outer, text), |own| vec![own]));
    }
    let mut cursor = node.walk();
    let accessor = node.children(&mut cursor).find_map(|child| match child.kind() {
        "get" => Some("get "),
        "set" => Some("set "),
        _ => None,
    });
    match (accessor, own.map(|own| text_of(own, text))) {
        (Some(accessor), _) => (accessor, Vec::from_iter(own)),
        (None, Some("constructor")) => ("new ", class_name(outer, text)),
        (None, _) => ("", class_name(outer, text).into_iter().chain(own).collect()),
    }
}

/// Returns the name of the class whose body `path` leads to. It is empty for any other node, such as an object literal.
fn class_name<'t>(path: &[Node<'t>], text: &str) -> Vec<Node<'t>> {
    match path {
        [.., class, body] if body.kind() == "class_body" => match class.child_by_field_name("name") {
            Some(name) => vec![name],
            None => assigned_name(&path[..path.len() - 2], text),
        },
        _ => Vec::new(),
    }
}

/// Returns the name that an anonymous function gets from where it is stored. `path` leads to the function's parent.
fn given_name<'t>(path: &[Node<'t>], text: &str) -> Vec<Node<'t>> {
    match unwrapped(path) {
        [outer @ .., field] if matches!(field.kind(), "field_definition" | "public_field_definition") => {
            let own = field.child_by_field_name("property").or(field.child_by_field_name("name"));
            class_name(outer, text).into_iter().chain(own).collect()
        }
        path => assigned_name(path, text),
    }
}

/// Returns the variable or property that the last node of `path` declares or assigns.
fn assigned_name<'t>(path: &[Node<'t>], text: &str) -> Vec<Node<'t>> {
    let Some(holder) = unwrapped(path).last() else { return Vec::new() };
    let mut target = holder.child_by_field_name(match holder.kind() {
        "variable_declarator" => "name",
        "pair" => "key",
        "assignment_expression" | "assignment_pattern" | "augmented_assignment_expression" => "left",
        _ => return Vec::new(),
    });
    let mut parts = Vec::new();
    while let Some(node) = target.filter(|_| parts.len() < MAX_NAME_PARTS) {
        let is_member = node.kind() == "member_expression";
        let part = if is_member { node.child_by_field_name("property") } else { Some(node) };
        let is_name = |part: &Node| part.kind().ends_with("identifier") || part.kind() == "string";
        parts.extend(part.filter(|part| is_name(part) && text_of(*part, text) != "prototype"));
        target = node.child_by_field_name("object").filter(|_| is_member);
    }
    parts.reverse();
    parts
}

fn unwrapped<'p, 't>(path: &'p [Node<'t>]) -> &'p [Node<'t>] {
    &path[..path.iter().rposition(|node| !WRAPPERS.contains(&node.kind())).map_or(0, |last| last + 1)]
}

/// Returns a node's text without quotes. It is truncated, because a computed key can be any expression.
fn text_of<'t>(node: Node, text: &'t str) -> &'t str {
    let whole = text.get(node.byte_range()).unwrap_or_default().trim_matches(['"', '\'']);
    &whole[..whole.floor_char_boundary(128)]
}

/// Converts byte offsets to positions in one pass over the text.
fn positions(text: &str, mut offsets: Vec<usize>) -> HashMap<usize, Position> {
    offsets.sort_unstable();
    let (mut characters, mut position) = (text.char_indices().peekable(), (0, 0));
    let mut advance_to = |offset: usize| {
        while let Some((at, character)) = characters.next_if(|(at, _)| *at < offset) {
            position = match character {
                '\r' if text[at..].starts_with("\r\n") => position,
                '\n' | '\r' | '\u{2028}' | '\u{2029}' => (position.0 + 1, 0),
                _ => (position.0, position.1 + character.len_utf16() as u32),
            };
        }
        position
    };
    offsets.into_iter().map(|offset| (offset, advance_to(offset))).collect()
}
