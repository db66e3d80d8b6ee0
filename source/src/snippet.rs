//! The parts of a few statements that a search can change: statements, lists of arguments or members, and values.

use std::ops::Range;

use tree_sitter::Node;

use crate::Language;
use crate::parsed::visit;

const BLOCKS: [&str; 2] = ["block", "module"];
const DEFINITIONS: [&str; 3] = ["class_definition", "function_definition", "lambda"];
const COLLECTIONS: [&str; 4] = ["dictionary", "list", "set", "tuple"];
const COMPOUND_VALUES: [&str; 9] = [
    "attribute",
    "binary_operator",
    "call",
    "false",
    "lambda",
    "none",
    "subscript",
    "true",
    "unary_operator",
];
/// A name in one of these fields is declared there, or belongs to something else than the variables.
const NAMING_FIELDS: [&str; 2] = ["attribute", "name"];

/// Some statements, each on lines of its own. Every range counts bytes of their text.
#[derive(Clone, Debug, Default)]
pub struct Snippet {
    /// At every depth, in the order of their starts.
    pub statements: Vec<StatementSpan>,
    pub lists: Vec<ListSpan>,
    /// The expressions that another one could take the place of.
    pub values: Vec<ValueSpan>,
    /// Every mention of a variable, a function or a module by its own name.
    pub names: Vec<Range<usize>>,
    /// Whether something is awaited outside the functions that the snippet defines.
    pub awaits: bool,
}

#[derive(Clone, Debug)]
pub struct StatementSpan {
    /// Its whole lines.
    pub bytes: Range<usize>,
    pub indentation: usize,
    /// The names that it assigns or defines.
    pub binds: Vec<Range<usize>>,
    /// What it assigns, or the expression that it is.
    pub value: Option<Range<usize>>,
    /// The whole lines of its first block.
    pub body: Option<Range<usize>>,
    pub is_definition: bool,
    pub is_in_definition: bool,
}

/// The arguments of a call, or the members of a collection.
#[derive(Clone, Debug)]
pub struct ListSpan {
    /// Without the brackets.
    pub inside: Range<usize>,
    pub items: Vec<ItemSpan>,
    pub call: Option<CallSpan>,
}

#[derive(Clone, Debug)]
pub struct CallSpan {
    pub bytes: Range<usize>,
    /// The last part of what is called.
    pub name: Range<usize>,
    pub receiver: Option<Range<usize>>,
}

#[derive(Clone, Debug)]
pub struct ItemSpan {
    pub bytes: Range<usize>,
    /// An argument's keyword, or a member's key.
    pub key: Option<Range<usize>>,
    pub value: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct ValueSpan {
    pub bytes: Range<usize>,
    pub kind: ValueKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Text,
    Number,
    Name,
    Other,
}

impl Snippet {
    /// There is none for a text with an error in its syntax.
    pub fn parse(language: Language, text: &str) -> Option<Self> {
        let tree = language.parse(text.as_bytes()).filter(|tree| !tree.root_node().has_error())?;
        let (mut snippet, mut ancestors) = (Self::default(), Vec::<Node>::new());
        visit(&tree, |node, depth, field| {
            ancestors.truncate(depth);
            if node.is_named() {
                snippet.add(text, node, field.unwrap_or_default(), &ancestors);
            }
            let is_outside = || !ancestors.iter().any(|it| DEFINITIONS.contains(&it.kind()));
            let is_async_clause = node.kind() == "async"
                && ancestors.last().is_some_and(|it| !DEFINITIONS.contains(&it.kind()));
            snippet.awaits |= (node.kind() == "await" || is_async_clause) && is_outside();
            ancestors.push(node);
            true
        });
        Some(snippet)
    }

    fn add(&mut self, text: &str, node: Node, field: &str, ancestors: &[Node]) {
        let Some(parent) = ancestors.last() else { return };
        let kind = node.kind();
        if BLOCKS.contains(&parent.kind()) {
            self.statements.push(statement(text, node, ancestors));
        }
        if kind == "identifier" && !NAMING_FIELDS.contains(&field) {
            self.names.push(node.byte_range());
        }
        if COLLECTIONS.contains(&kind) || (kind == "argument_list" && field == "arguments") {
            self.lists.push(list(node, Some(*parent).filter(|_| kind == "argument_list")));
        }
        let is_target = field == "left" && parent.kind() != "binary_operator";
        let is_part = NAMING_FIELDS.contains(&field) || ["function", "object", "type"].contains(&field);
        let is_fixed = |it: &Node| {
            ["string", "parameters", "lambda_parameters", "as_pattern_target"].contains(&it.kind())
        };
        let is_whole_statement = BLOCKS.contains(&parent.kind()) || parent.kind() == "expression_statement";
        // What a call gives is a value also where a method is called on it.
        if is_target || (is_part && kind != "call") || is_whole_statement || ancestors.iter().any(is_fixed) {
            return;
        }
        let kind = match kind {
            "string" => ValueKind::Text,
            "integer" | "float" => ValueKind::Number,
            "identifier" => ValueKind::Name,
            _ if COMPOUND_VALUES.contains(&kind) || COLLECTIONS.contains(&kind) => ValueKind::Other,
            _ => return,
        };
        self.values.push(ValueSpan { bytes: node.byte_range(), kind });
    }
}

fn statement(text: &str, node: Node, ancestors: &[Node]) -> StatementSpan {
    let bytes = whole_lines(text, node.byte_range());
    let inner = match node.kind() {
        "expression_statement" => node.named_child(0),
        _ => node.child_by_field_name("definition"),
    };
    let inner = inner.unwrap_or(node);
    let field = |name| inner.child_by_field_name(name);
    let is_definition = DEFINITIONS.contains(&inner.kind());
    let body = field("body").or_else(|| field("consequence")).filter(|it| it.kind() == "block");
    let mut binds = Vec::new();
    match inner.kind() {
        _ if is_definition => binds.extend(field("name").map(|name| name.byte_range())),
        "assignment" | "for_statement" => {
            field("left").into_iter().for_each(|it| add_targets(it, &mut binds))
        }
        "with_statement" => inner.named_child(0).into_iter().for_each(|it| add_aliases(it, &mut binds)),
        _ => {}
    }
    let is_expression = node.kind() == "expression_statement" || !node.kind().contains('_');
    let value =
        if inner.kind() == "assignment" { field("right") } else { Some(inner).filter(|_| is_expression) };
    StatementSpan {
        indentation: node.start_byte() - bytes.start,
        bytes,
        binds,
        value: value.map(|it| it.byte_range()),
        body: body.map(|it| whole_lines(text, it.byte_range())),
        is_definition,
        is_in_definition: ancestors.iter().any(|it| DEFINITIONS.contains(&it.kind())),
    }
}

/// The names of a target such as `a` or `a, b`.
fn add_targets(target: Node, binds: &mut Vec<Range<usize>>) {
    let parts = if target.kind().contains("pattern") { children(target) } else { vec![target] };
    binds.extend(parts.iter().filter(|it| it.kind() == "identifier").map(Node::byte_range));
}

fn add_aliases(clause: Node, binds: &mut Vec<Range<usize>>) {
    for item in children(clause) {
        let alias = item.child_by_field_name("value").and_then(|it| it.child_by_field_name("alias"));
        alias.into_iter().for_each(|alias| add_targets(alias, binds));
    }
}

fn list(node: Node, call: Option<Node>) -> ListSpan {
    let item = |item: Node| {
        let is_keyed = matches!(item.kind(), "keyword_argument" | "pair");
        let field = |name| item.child_by_field_name(name).filter(|_| is_keyed).map(|it| it.byte_range());
        let value = field("value").unwrap_or(item.byte_range());
        ItemSpan { bytes: item.byte_range(), key: field("name").or_else(|| field("key")), value }
    };
    let call = call.and_then(|call| {
        let function = call.child_by_field_name("function")?;
        let name = function.child_by_field_name("attribute").unwrap_or(function).byte_range();
        let receiver = function.child_by_field_name("object").map(|it| it.byte_range());
        Some(CallSpan { bytes: call.byte_range(), name, receiver })
    });
    let inside = node.start_byte() + 1..node.end_byte() - 1;
    ListSpan { inside, items: children(node).into_iter().map(item).collect(), call }
}

fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

fn whole_lines(text: &str, bytes: Range<usize>) -> Range<usize> {
    let last = bytes.end.saturating_sub(1).max(bytes.start);
    let end =
        text.as_bytes()[last..].iter().position(|byte| *byte == b'\n').map_or(text.len(), |at| last + at + 1);
    text[..bytes.start].rfind('\n').map_or(0, |at| at + 1)..end
}
