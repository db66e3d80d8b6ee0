//! Splits a file into tokens, each with the role that the syntax tree gives it.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use tree_sitter::{Node, Tree};

use crate::visit::visit;
use crate::{Lexed, is_word};

/// The keywords of all languages, for text that only the lexer reads.
const KEYWORDS: &str = "False NULL None True and as assert auto bool boolean break case catch char class const \
    continue def default do double elif else enum except extern false final finally float fn for fun func function \
    goto if in inline int is let long new nil not null nullptr or pass private protected public raise register \
    return self short signed size_t sizeof static struct switch this throw true try union unsigned val var void \
    volatile while with yield";
static KEYWORD_SET: LazyLock<HashSet<&[u8]>> =
    LazyLock::new(|| KEYWORDS.split(' ').map(str::as_bytes).collect());
/// Words that the grammars treat as identifiers, although they are not variables of the program.
const RESERVED_NAMES: [&str; 6] = ["self", "None", "NULL", "assert", "_", "super"];
const TWO_BYTE_OPERATORS: [&[u8; 2]; 18] = [
    b"->", b"++", b"--", b"==", b"!=", b"<=", b">=", b"&&", b"||", b"+=", b"-=", b"*=", b"/=", b"%=", b"&=",
    b"|=", b"^=", b"::",
];

#[derive(Clone, Debug)]
pub(super) struct Token {
    pub(super) bytes: Range<usize>,
    /// The line that it starts on.
    pub(super) line: usize,
    pub(super) kind: Kind,
    /// Whether the token is a name that a declaration, an assignment or a loop binds.
    pub(super) is_bound: bool,
    /// Whether the token starts an expression that its function returns without the keyword `return`.
    pub(super) starts_result: bool,
    /// Whether the token is in the heading of a named function.
    pub(super) is_in_heading: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A variable, a field or a function.
    Name,
    /// Any other word, such as a keyword, a type or a label.
    Keyword,
    /// An operator or a punctuation mark.
    Punctuation,
    Literal(LiteralKind),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LiteralKind {
    /// A string, a character or a regular expression.
    Text,
    Number,
}

impl Token {
    fn new(bytes: Range<usize>, line: usize, kind: Kind) -> Self {
        Self { bytes, line, kind, is_bound: false, starts_result: false, is_in_heading: false }
    }

    pub(super) fn text<'a>(&self, file: &'a str) -> &'a str {
        file.get(self.bytes.clone()).unwrap_or_default()
    }
}

/// What the children of a node need to know about it.
#[derive(Clone, Copy)]
struct Parent<'t> {
    node: Node<'t>,
    is_bound: bool,
    is_result: bool,
    is_string: bool,
}

pub(super) fn of_tree(tree: &Tree, text: &str) -> Vec<Token> {
    let (mut tokens, mut parents) = (Vec::new(), Vec::<Parent>::new());
    let mut result_start = None;
    visit(tree, |node, depth, field| {
        parents.truncate(depth);
        let (kind, parent) = (node.kind(), parents.last().copied());
        let is_skipped = parent.is_some_and(|parent| match parent.node.kind() {
            // Only the expressions inside a string are code.
            _ if parent.is_string => !matches!(kind, "interpolation" | "template_substitution"),
            "keyword_argument" => field != Some("value"),
            _ => false,
        });
        if is_skipped || node.byte_range().is_empty() || has_no_values(node) {
            return false;
        }
        let is_bound = parent.is_some_and(|parent| binds(parent, field));
        let is_result = parent.is_some_and(|parent| is_result_of(parent, node, field));
        if is_result && !forwards_result(kind) {
            result_start = Some(node.start_byte());
        }
        let literal = literal_kind(node);
        if literal.is_some() || node.child_count() == 0 {
            let word = text.get(node.byte_range()).unwrap_or_default();
            let kind = literal.map_or_else(|| leaf_kind(node, word), Kind::Literal);
            let starts_result = result_start == Some(node.start_byte());
            tokens.push(Token {
                is_bound,
                starts_result,
                ..Token::new(node.byte_range(), node.start_position().row, kind)
            });
        }
        parents.push(Parent { node, is_bound, is_result, is_string: literal.is_some() });
        true
    });
    tokens
}

/// Whether a node is a comment, a part of a type, or other text in which nothing is read or written.
fn has_no_values(node: Node) -> bool {
    let kind = node.kind();
    let is_type = matches!(
        kind,
        "type"
            | "type_annotation"
            | "type_arguments"
            | "type_parameters"
            | "template_argument_list"
            | "lifetime"
    );
    node.is_named()
        && (is_type || kind.contains("comment") || matches!(kind, "preproc_arg" | "jsx_text" | "label"))
}

fn literal_kind(node: Node) -> Option<LiteralKind> {
    match node.kind() {
        _ if !node.is_named() => None,
        "number" | "integer" | "float" | "number_literal" | "int_literal" | "float_literal"
        | "real_literal" => Some(LiteralKind::Number),
        kind if kind.ends_with("integer_literal") || kind.ends_with("floating_point_literal") => {
            Some(LiteralKind::Number)
        }
        "string"
        | "template_string"
        | "system_lib_string"
        | "interpolated_string_expression"
        | "heredoc_body"
        | "char_literal"
        | "character_literal"
        | "rune_literal"
        | "regex" => Some(LiteralKind::Text),
        kind => kind.ends_with("string_literal").then_some(LiteralKind::Text),
    }
}

fn leaf_kind(node: Node, word: &str) -> Kind {
    let is_name = match node.kind() {
        "type_identifier" | "statement_identifier" | "namespace_identifier" | "package_identifier" => false,
        "constant" | "instance_variable" | "class_variable" | "global_variable" => true,
        kind => kind.ends_with("identifier") || kind.ends_with("identifier_pattern"),
    };
    match word.bytes().next() {
        _ if is_name && !RESERVED_NAMES.contains(&word) => Kind::Name,
        Some(first) if is_word(first) => Kind::Keyword,
        _ => Kind::Punctuation,
    }
}

/// Whether the child in this field is bound to a value: it is the target of an assignment, a declaration or a loop, or
/// part of a pattern that is such a target.
fn binds(parent: Parent, field: Option<&str>) -> bool {
    let target = match parent.node.kind() {
        "assignment"
        | "assignment_expression"
        | "assignment_statement"
        | "short_var_declaration"
        | "range_clause"
        | "for_statement"
        | "for_in_statement"
        | "for_in_clause"
        | "foreach_statement" => "left",
        "let_declaration" | "let_condition" | "for_expression" | "for" => "pattern",
        "variable_declarator" | "var_spec" | "enhanced_for_statement" | "named_expression" => "name",
        "for_range_loop" => "declarator",
        kind => {
            let is_list = kind.ends_with("pattern") || kind.ends_with("_list") && kind != "argument_list";
            return parent.is_bound && is_list && !matches!(field, Some("type" | "right" | "key"));
        }
    };
    field == Some(target)
}

/// Whether a node's value is the result of a Rust function, or of a closure without a block.
fn is_result_of(parent: Parent, node: Node, field: Option<&str>) -> bool {
    match parent.node.kind() {
        "function_item" => field == Some("body"),
        "arrow_function" => field == Some("body") && node.kind() != "statement_block",
        _ if !parent.is_result || !node.is_named() => false,
        "block" => {
            let ends_in_semicolon =
                || node.child(node.child_count().saturating_sub(1) as _).is_some_and(|it| it.kind() == ";");
            let mut later = std::iter::successors(node.next_named_sibling(), Node::next_named_sibling);
            !ends_in_semicolon() && later.all(|it| it.is_extra())
        }
        "if_expression" => field != Some("condition"),
        "match_expression" => field == Some("body"),
        "match_arm" => field == Some("value"),
        kind => forwards_result(kind),
    }
}

/// Whether a node of this kind takes its value from one of its children.
fn forwards_result(kind: &str) -> bool {
    matches!(
        kind,
        "block"
            | "expression_statement"
            | "if_expression"
            | "else_clause"
            | "match_expression"
            | "match_block"
            | "match_arm"
    )
}

/// Splits lexed code into words, numbers and punctuation. Strings are omitted.
pub(super) fn of_lexed(lexed: &Lexed) -> Vec<Token> {
    let code = lexed.bare_code();
    let (mut tokens, mut at, mut line) = (Vec::new(), 0, 0);
    while let Some(&first) = code.get(at) {
        let rest = &code[at..];
        let length = match is_word(first) {
            true => rest.iter().take_while(|&&byte| is_word(byte)).count(),
            false => 1 + usize::from(TWO_BYTE_OPERATORS.iter().any(|sign| rest.starts_with(*sign))),
        };
        let kind = match first {
            b'0'..=b'9' => Kind::Literal(LiteralKind::Number),
            _ if !is_word(first) => Kind::Punctuation,
            _ if KEYWORD_SET.contains(&rest[..length]) => Kind::Keyword,
            _ => Kind::Name,
        };
        if !first.is_ascii_whitespace() {
            tokens.push(Token::new(at..at + length, line, kind));
        }
        line += usize::from(first == b'\n');
        at += length;
    }
    tokens
}
