//! The functions of a JavaScript or TypeScript file, named as V8 names them in a stack trace. A source map does not
//! say which function a position is in: its names are those of the tokens, such as the function that is being called.

use std::{collections::HashMap, ops::Range};

use inquest_source::{Language, visit};
use tree_sitter::Node;

/// The parser takes some tens of times a text's size.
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
/// What may stand between a function and the name that it is given.
const WRAPPERS: [&str; 4] =
    ["parenthesized_expression", "as_expression", "satisfies_expression", "non_null_expression"];
const MAX_NAME_PARTS: usize = 6;

/// A line and a column, both from 0. As in a source map, the column counts units of UTF-16.
pub(super) type Position = (u32, u32);

/// In the order in which they start.
pub(super) struct Scopes(Vec<Scope>);

pub(super) struct Scope {
    range: Range<Position>,
    /// The index of the scope around it.
    parent: Option<usize>,
    /// Such as `new ` or `get `.
    prefix: &'static str,
    /// The identifiers that make up its name, which is `Cart.total` for a method. An anonymous function has none.
    parts: Vec<(String, Position)>,
}

/// A function as the parser gives it, in bytes.
struct Parsed<'t> {
    node: Node<'t>,
    parent: Option<usize>,
    prefix: &'static str,
    parts: Vec<Node<'t>>,
}

impl Scopes {
    /// `None` if the text is too large or too hard for the parser.
    pub(super) fn of(language: Language, text: &str) -> Option<Self> {
        let tree = (text.len() <= MAX_PARSED_BYTES).then(|| language.parse(text.as_bytes()))??;
        let (mut parsed, mut path) = (Vec::new(), Vec::new());
        // The depth and the index of each scope that the walk is in.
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

    /// The innermost function around a position. There is none at the top level of a file.
    pub(super) fn at(&self, position: Position) -> Option<&Scope> {
        let last = self.0.partition_point(|scope| scope.range.start <= position).checked_sub(1);
        let mut outwards =
            std::iter::successors(last, |index| self.0[*index].parent).map(|index| &self.0[index]);
        outwards.find(|scope| scope.range.contains(&position))
    }
}

impl Scope {
    /// `original` gives the name that an identifier at a position had before it was minified.
    pub(super) fn name<'a>(&'a self, original: impl Fn(Position) -> Option<&'a str>) -> String {
        let parts: Vec<&str> = self.parts.iter().map(|(text, at)| original(*at).unwrap_or(text)).collect();
        if parts.is_empty() { String::new() } else { format!("{}{}", self.prefix, parts.join(".")) }
    }
}

/// `path` leads from the root to a function or a class.
fn name<'t>(path: &[Node<'t>], text: &str) -> (&'static str, Vec<Node<'t>>) {
    let Some((node, outer)) = path.split_last() else { return ("", Vec::new()) };
    let own = node.child_by_field_name("name");
    if node.kind() != "method_definition" {
        // The code in a class but outside its methods runs when an instance is made.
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

/// `path` leads to the body of a class. It gives no name if it leads elsewhere, such as to an object.
fn class_name<'t>(path: &[Node<'t>], text: &str) -> Vec<Node<'t>> {
    match path {
        [.., class, body] if body.kind() == "class_body" => match class.child_by_field_name("name") {
            Some(name) => vec![name],
            None => assigned_name(&path[..path.len() - 2], text),
        },
        _ => Vec::new(),
    }
}

/// The name that an anonymous function takes from where it is stored. `path` leads to its parent.
fn given_name<'t>(path: &[Node<'t>], text: &str) -> Vec<Node<'t>> {
    match unwrapped(path) {
        [outer @ .., field] if matches!(field.kind(), "field_definition" | "public_field_definition") => {
            let own = field.child_by_field_name("property").or(field.child_by_field_name("name"));
            class_name(outer, text).into_iter().chain(own).collect()
        }
        path => assigned_name(path, text),
    }
}

/// The variable or property that the last node of `path` declares or assigns.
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

/// A computed key may be any expression, so the text is bounded.
fn text_of<'t>(node: Node, text: &'t str) -> &'t str {
    let whole = text.get(node.byte_range()).unwrap_or_default().trim_matches(['"', '\'']);
    &whole[..whole.floor_char_boundary(128)]
}

/// The position of each byte offset, in one pass over the text.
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
