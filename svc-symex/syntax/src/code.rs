//! A parsed file, and `Code`: a syntax node with helpers that work in every supported language.

use std::ops::{Range, RangeInclusive};

use inquest_source::{Language, visit};
use tree_sitter::{Node, Tree};

use crate::grammar::{CALLEE_FIELDS, Grammar, MEMBER_FIELDS, RECEIVER_FIELDS, grammar};
use crate::macros::with_macros_as_calls;

/// Much of this crate is recursive, so a file with deeper nesting is rejected.
const MAX_DEPTH: usize = 160;
const MAX_BYTES: usize = 1 << 20;

/// A source text with its syntax tree.
pub struct File {
    text: String,
    tree: Tree,
    language: Language,
    grammar: &'static Grammar,
}

/// A syntax node, with the file that holds its text.
#[derive(Clone, Copy)]
pub(crate) struct Code<'f> {
    pub node: Node<'f>,
    pub file: &'f File,
}

impl File {
    /// Returns `None` if the language is unsupported, or the text is very long or very deeply nested.
    pub fn parse(language: Language, text: String) -> Option<Self> {
        let (grammar, mut is_too_deep) = (grammar(language)?, false);
        let mut tree = (text.len() <= MAX_BYTES).then(|| language.parse(text.as_bytes()))??;
        if let Some(masked) =
            (language == Language::Rust).then(|| with_macros_as_calls(&text, &tree)).flatten()
        {
            tree = language.parse(&masked)?;
        }
        if tree.root_node().descendant_count() > MAX_DEPTH {
            visit(&tree, |_, depth, _| {
                is_too_deep |= depth > MAX_DEPTH;
                !is_too_deep
            });
        }
        (!is_too_deep).then_some(Self { text, tree, language, grammar })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn root(&self) -> Code<'_> {
        Code { node: self.tree.root_node(), file: self }
    }

    /// Calls `enter` for every node, with its field name and its ancestors. A node's children are skipped if `enter`
    /// returns false.
    pub(crate) fn walk<'f>(&'f self, mut enter: impl FnMut(Code<'f>, &str, &[Code<'f>]) -> bool) {
        let mut ancestors = Vec::new();
        visit(&self.tree, |node, depth, field| {
            ancestors.truncate(depth);
            let code = Code { node, file: self };
            let goes_in = enter(code, field.unwrap_or_default(), &ancestors);
            ancestors.push(code);
            goes_in
        });
    }
}

impl PartialEq for Code<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.node == other.node
    }
}

impl<'f> Code<'f> {
    fn with(self, node: Node<'f>) -> Self {
        Self { node, file: self.file }
    }

    pub(crate) fn grammar(self) -> &'static Grammar {
        self.file.grammar
    }

    pub(crate) fn language(self) -> Language {
        self.file.language
    }

    pub(crate) fn line(self) -> u32 {
        self.node.start_position().row as u32 + 1
    }

    pub(crate) fn lines(self) -> RangeInclusive<u32> {
        self.line()..=self.node.end_position().row as u32 + 1
    }

    pub(crate) fn kind(self) -> &'f str {
        self.node.kind()
    }

    /// Whether the node has one of these kinds. A keyword never matches, even if it is spelt like a kind.
    pub(crate) fn is(self, kinds: &[&str]) -> bool {
        self.node.is_named() && kinds.contains(&self.kind())
    }

    pub(crate) fn bytes(self) -> Range<usize> {
        self.node.byte_range()
    }

    pub(crate) fn text(self) -> &'f str {
        self.file.text.get(self.bytes()).unwrap_or_default()
    }

    pub(crate) fn parent(self) -> Option<Self> {
        self.node.parent().map(|node| self.with(node))
    }

    pub(crate) fn field(self, name: &str) -> Option<Self> {
        self.node.child_by_field_name(name).map(|node| self.with(node))
    }

    pub(crate) fn any_field(self, names: &[&str]) -> Option<Self> {
        names.iter().find_map(|name| self.field(name))
    }

    /// All named children in a field.
    pub(crate) fn fields(self, name: &str) -> Vec<Self> {
        let mut cursor = self.node.walk();
        self.node
            .children_by_field_name(name, &mut cursor)
            .filter(Node::is_named)
            .map(|it| self.with(it))
            .collect()
    }

    /// The node's named children, without comments.
    pub(crate) fn children(self) -> Vec<Self> {
        let mut cursor = self.node.walk();
        self.node.named_children(&mut cursor).filter(|it| !it.is_extra()).map(|it| self.with(it)).collect()
    }

    pub(crate) fn first(self) -> Option<Self> {
        self.children().first().copied()
    }

    /// All of the node's children, including keywords and punctuation.
    pub(crate) fn tokens(self) -> Vec<Self> {
        self.node.children(&mut self.node.walk()).map(|node| self.with(node)).collect()
    }

    /// The node and all its named descendants, in source order.
    pub(crate) fn descendants(self) -> impl Iterator<Item = Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            pending.extend(next.children().into_iter().rev());
            Some(next)
        })
    }

    /// The statements of a block. Any other node is returned as a single statement.
    pub(crate) fn statements(self) -> Vec<Self> {
        match self.kind() {
            _ if self.is(self.grammar().blocks) => self.children(),
            "block" => self.first().map(Self::statements).unwrap_or_default(),
            _ => vec![self],
        }
    }

    pub(crate) fn is_call(self) -> bool {
        self.is(self.grammar().calls)
    }

    /// Whether the node is a collection literal that lists its members. Rust's `[0; 3]` does not.
    pub(crate) fn is_collection(self) -> bool {
        self.is(self.grammar().collections) && self.field("length").is_none()
    }

    /// Whether the node calls one of the Rust macros that are parsed as functions.
    pub(crate) fn is_macro_call(self) -> bool {
        self.callee().is_some_and(|callee| callee.text().ends_with('!'))
    }

    /// The expression that a call calls. In Java, this is only the method's name.
    pub(crate) fn callee(self) -> Option<Self> {
        match self.kind() {
            "method_invocation" => self.field("name"),
            "object_creation_expression" => self.field("type"),
            _ => self.any_field(CALLEE_FIELDS).filter(|_| self.is_call()),
        }
    }

    /// The object whose method a call calls.
    pub(crate) fn receiver(self) -> Option<Self> {
        let of_callee = || self.callee()?.without_types().member().map(|(receiver, _)| receiver);
        self.field("object").filter(|_| self.is_call()).or_else(of_callee)
    }

    /// The `a.b` of `a.b::<c>`, and the `A` of `A<B>`.
    fn without_types(self) -> Self {
        if self.is(&["generic_function", "generic_type"]) { self.first().unwrap_or(self) } else { self }
    }

    /// The `a` of `a.b`, `a::b`, `a[b]` or `a(b)`.
    fn inner(self) -> Option<Self> {
        match self.kind() {
            "field_expression" | "generic_function" | "scoped_identifier" | "scoped_type_identifier" => {
                self.first()
            }
            _ => self.any_field(RECEIVER_FIELDS).or_else(|| self.callee()),
        }
    }

    /// The Rust attributes before the node, nearest first.
    pub(crate) fn attributes(self) -> impl Iterator<Item = Self> {
        let earlier = std::iter::successors(self.node.prev_named_sibling(), Node::prev_named_sibling);
        earlier
            .filter(|it| !it.is_extra())
            .map(move |it| self.with(it))
            .take_while(|it| it.kind() == "attribute_item")
    }

    /// Whether the node is a Rust item under `#[cfg(test)]`.
    pub(crate) fn is_for_tests(self) -> bool {
        let is_test_cfg = |text: &str| text.starts_with("#[cfg(test") || text.starts_with("#[cfg(all(test");
        self.kind().ends_with("_item") && self.attributes().any(|it| is_test_cfg(it.text()))
    }

    pub(crate) fn arguments(self) -> Vec<Self> {
        let brackets = self.field("arguments").filter(|it| it.kind() == self.grammar().arguments);
        brackets.map(Self::children).unwrap_or_default()
    }

    /// The two sides of `a.b`.
    pub(crate) fn member(self) -> Option<(Self, Self)> {
        match self.kind() {
            "field_expression" => self.field("value").zip(self.field("field")),
            _ => self.any_field(RECEIVER_FIELDS).zip(self.any_field(MEMBER_FIELDS)),
        }
    }

    /// The last name in a call's callee, such as the `c` of `a.b.c()`.
    pub(crate) fn called_name(self) -> Option<Self> {
        let callee = self.callee()?.without_types();
        let of_path = callee.field("name").filter(|_| callee.kind() == "scoped_identifier");
        Some(callee.member().map(|(_, name)| name).or(of_path).unwrap_or(callee))
    }

    /// The links of a chain such as `expect(a).to.equal(b)`, the innermost first.
    pub(crate) fn chain(self) -> Vec<Self> {
        let inner = |it: &Self| it.inner().map(Self::unwrapped);
        let mut links: Vec<Self> = std::iter::successors(Some(self), inner).collect();
        links.reverse();
        links
    }

    /// The start of a chain, such as the `a` of `a.b(c).d[e]`.
    pub(crate) fn head(self) -> Self {
        self.inner().map_or(self, |inner| inner.unwrapped().head())
    }

    /// The expression without the brackets, casts and other wrappers that leave its value as it is.
    pub(crate) fn unwrapped(self) -> Self {
        const WRAPPERS: [&str; 7] = [
            "as_expression",
            "await_expression",
            "expression_statement",
            "literal_element",
            "non_null_expression",
            "parenthesized_expression",
            "satisfies_expression",
        ];
        let is_lone = self.kind() == "expression_list" && self.node.named_child_count() == 1;
        (is_lone || self.is(&WRAPPERS)).then(|| self.first()).flatten().map_or(self, Self::unwrapped)
    }

    /// Whether the node has one of these operators.
    pub(crate) fn has_operator(self, operators: &[&str]) -> bool {
        self.field("operator").is_some_and(|it| operators.contains(&it.text()))
    }

    /// The key and the value of a keyword argument or of a member of a collection.
    pub(crate) fn pair(self) -> Option<(Self, Self)> {
        let is_keyed = self.is(&["field_initializer", "keyword_argument", "keyed_element", "pair"]);
        self.any_field(&["name", "key", "field"]).zip(self.field("value")).filter(|_| is_keyed)
    }

    /// Whether the node names a member, although the grammar parses it as a variable: a field in a Go literal, the name
    /// after a dot in Java, or a later segment of a path.
    pub(crate) fn is_key(self) -> bool {
        let Some(parent) = self.parent() else { return false };
        match parent.kind() {
            "literal_element" => parent.parent().and_then(Self::pair).is_some_and(|it| it.0 == parent),
            "field_access"
            | "method_invocation"
            | "method_reference"
            | "scoped_identifier"
            | "scoped_type_identifier" => parent.first() != Some(self),
            _ => false,
        }
    }
}
