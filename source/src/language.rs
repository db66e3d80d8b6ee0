//! The supported languages, their tree-sitter grammars, and the meaning of their nodes.

use std::cell::RefCell;
use std::ops::ControlFlow;

use bstr::ByteSlice;
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use crate::Construct;

/// Limits the parser's work. It calls the progress callback every hundred steps, and only pathological text needs this
/// many calls.
const MAX_CALLBACKS_PER_KILOBYTE: usize = 100;

/// A language that has a grammar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cpp,
    CSharp,
    Go,
    Java,
    JavaScript,
    Kotlin,
    Python,
    Ruby,
    Rust,
    TypeScript,
    Tsx,
    Json,
    Toml,
    Yaml,
}

thread_local! {
    static PARSER: RefCell<Parser> = RefCell::new(Parser::new());
}

/// Parses a text. Returns `None` if that takes too many steps.
pub(crate) fn parse(grammar: &tree_sitter::Language, text: &[u8]) -> Option<Tree> {
    let mut callbacks = 0..(1 + text.len() / 1024) * MAX_CALLBACKS_PER_KILOBYTE;
    let mut should_continue =
        |_: &ParseState| callbacks.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()));
    PARSER.with_borrow_mut(|parser| {
        parser.set_language(grammar).ok()?;
        let options = ParseOptions::new().progress_callback(&mut should_continue);
        parser.parse_with_options(&mut |at, _| text.get(at..).unwrap_or_default(), None, Some(options))
    })
}

impl Language {
    /// Detects a file's language from its extension. The text only decides whether a `.h` file is C or C++.
    pub fn of(path: &str, text: &[u8]) -> Option<Language> {
        Some(match &*path.rsplit_once('.')?.1.to_ascii_lowercase() {
            "h" if ["::", "namespace ", "class ", "template"].iter().any(|it| text.contains_str(it)) => {
                Self::Cpp
            }
            "c" | "h" => Self::C,
            "cc" | "cpp" | "cxx" | "c++" | "hh" | "hpp" | "hxx" | "inl" => Self::Cpp,
            "cs" => Self::CSharp,
            "go" => Self::Go,
            "java" => Self::Java,
            "js" | "jsx" | "mjs" | "cjs" => Self::JavaScript,
            "kt" => Self::Kotlin,
            "py" | "pyi" => Self::Python,
            "rb" | "rake" => Self::Ruby,
            "rs" => Self::Rust,
            "ts" | "mts" | "cts" => Self::TypeScript,
            "tsx" => Self::Tsx,
            "json" | "jsonc" => Self::Json,
            "toml" => Self::Toml,
            "yaml" | "yml" => Self::Yaml,
            _ => return None,
        })
    }

    pub(crate) fn has_keys(self) -> bool {
        matches!(self, Self::Json | Self::Toml | Self::Yaml)
    }

    /// Parses a text. Returns `None` if that takes too many steps, or if the text is nested too deeply for the grammar.
    pub fn parse(self, text: &[u8]) -> Option<Tree> {
        let is_too_deep =
            text.split(|byte| b"\r\n".contains(byte)).any(|line| self.may_overflow_scanner(line));
        if is_too_deep { None } else { parse(&self.grammar(), text) }
    }

    /// Whether a line could crash the grammar's scanner. Three scanners store their open constructs in a 1 KiB buffer,
    /// and abort the process when it overflows. Each limit here is below the smallest input that can fill the buffer.
    fn may_overflow_scanner(self, line: &[u8]) -> bool {
        let margin = |signs: &[u8]| -> usize {
            line.iter().take_while(|it| signs.contains(it)).map(|it| if *it == b'\t' { 8 } else { 1 }).sum()
        };
        match self {
            Self::Yaml => margin(b" \t-?:") > 124,
            Self::Python => margin(b" \t") > 380,
            Self::Ruby => line.find("<<").is_some_and(|heredoc| line.len() - heredoc > 600),
            _ => false,
        }
    }

    /// Classifies a node, and returns the child that names it. For a loop the child is the body, and the name is the
    /// text outside the body.
    pub(crate) fn construct_of<'a>(self, node: Node<'a>) -> Option<(Construct, Node<'a>)> {
        let field = |names: &[&str]| names.iter().find_map(|name| node.child_by_field_name(name));
        let (construct, part) = match node.kind() {
            "pair" | "block_mapping_pair" | "flow_pair" | "table" | "table_array_element"
                if self.has_keys() =>
            {
                (Construct::Key, field(&["key"]).or_else(|| node.named_child(0)))
            }
            _ if self.has_keys() => return None,
            "class_specifier" | "struct_specifier" | "union_specifier" | "enum_specifier" => {
                (Construct::Class, field(&["body"]).and(field(&["name"])))
            }
            "class_declaration"
            | "abstract_class_declaration"
            | "interface_declaration"
            | "enum_declaration"
            | "struct_declaration"
            | "record_declaration"
            | "object_declaration"
            | "class_definition"
            | "class"
            | "module"
            | "struct_item"
            | "enum_item"
            | "trait_item"
            | "type_spec" => (Construct::Class, field(&["name"])),
            "impl_item" => {
                (Construct::Class, field(&["type"]).map(|it| it.child_by_field_name("type").unwrap_or(it)))
            }
            "function_definition"
            | "function_declaration"
            | "generator_function_declaration"
            | "function_item"
            | "method_declaration"
            | "constructor_declaration"
            | "method_definition"
            | "method"
            | "singleton_method"
            | "local_function_statement" => {
                (Construct::Method, field(&["name"]).or_else(|| declared_name(node)))
            }
            "variable_declarator" | "public_field_definition" | "field_definition" => {
                let is_function =
                    |value: &Node| matches!(value.kind(), "arrow_function" | "function_expression");
                (Construct::Method, field(&["value"]).filter(is_function).and(field(&["name", "property"])))
            }
            "if_statement"
            | "if_expression"
            | "elif_clause"
            | "if"
            | "elsif"
            | "unless"
            | "if_modifier"
            | "unless_modifier"
            | "conditional_expression"
            | "ternary_expression"
            | "conditional"
            | "switch_statement"
            | "switch_expression"
            | "expression_switch_statement"
            | "match_expression"
            | "match_statement"
            | "case"
            | "preproc_if" => {
                let is_pythons_ternary = self == Self::Python && node.kind() == "conditional_expression";
                let part = if is_pythons_ternary {
                    node.named_child(1)
                } else {
                    field(&["condition", "value", "subject"])
                };
                (Construct::Condition, part)
            }
            "for_statement"
            | "while_statement"
            | "do_statement"
            | "for_range_loop"
            | "enhanced_for_statement"
            | "foreach_statement"
            | "for_in_statement"
            | "for_expression"
            | "while_expression"
            | "loop_expression"
            | "while"
            | "until"
            | "for"
            | "while_modifier"
            | "until_modifier" => (Construct::Loop, field(&["body"])),
            "call_expression"
            | "call"
            | "invocation_expression"
            | "method_invocation"
            | "macro_invocation"
            | "new_expression"
            | "object_creation_expression" => {
                let callee = field(&["function", "method", "name", "macro", "constructor", "type"]);
                let callee = callee.or_else(|| node.named_child(0).filter(|_| self == Self::Kotlin));
                // A called member is recorded when the member's own node is visited.
                (Construct::Reference, callee.filter(|callee| member(*callee).is_none()))
            }
            _ => (Construct::Reference, member(node)),
        };
        Some((construct, part?))
    }

    fn grammar(self) -> tree_sitter::Language {
        tree_sitter::Language::new(match self {
            Self::C => tree_sitter_c::LANGUAGE,
            Self::Cpp => tree_sitter_cpp::LANGUAGE,
            Self::CSharp => tree_sitter_c_sharp::LANGUAGE,
            Self::Go => tree_sitter_go::LANGUAGE,
            Self::Kotlin => tree_sitter_kotlin_ng::LANGUAGE,
            Self::Java => tree_sitter_java::LANGUAGE,
            Self::JavaScript => tree_sitter_javascript::LANGUAGE,
            Self::Python => tree_sitter_python::LANGUAGE,
            Self::Ruby => tree_sitter_ruby::LANGUAGE,
            Self::Rust => tree_sitter_rust::LANGUAGE,
            Self::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
            Self::Tsx => tree_sitter_typescript::LANGUAGE_TSX,
            Self::Json => tree_sitter_json::LANGUAGE,
            Self::Toml => tree_sitter_toml_ng::LANGUAGE,
            Self::Yaml => tree_sitter_yaml::LANGUAGE,
        })
    }
}

fn member(node: Node) -> Option<Node> {
    node.child_by_field_name(match node.kind() {
        "navigation_expression" => return node.named_children(&mut node.walk()).last(),
        "field_expression" | "selector_expression" | "field_access" => "field",
        "member_expression" => "property",
        "member_access_expression" => "name",
        "attribute" => "attribute",
        _ => return None,
    })
}

/// Finds the name of a C or C++ function, which is nested inside pointer and parameter declarators.
fn declared_name(function: Node) -> Option<Node> {
    let inner = |node: &Node<'_>| node.kind().ends_with("declarator");
    let mut node = function.child_by_field_name("declarator")?;
    while inner(&node) {
        node = node.child_by_field_name("declarator").or_else(|| node.named_child(0))?;
    }
    Some(node)
}
