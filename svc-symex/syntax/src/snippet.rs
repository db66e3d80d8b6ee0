//! Finds the parts of a script that a search can change: statements, lists of arguments or members, and values.

use std::ops::Range;

use inquest_source::Language;

use crate::bindings::{assigned_by, bound_by, declared_by};
use crate::code::{Code, File};
use crate::grammar::{CALLEE_FIELDS, MEMBER_FIELDS, RECEIVER_FIELDS};

/// The structure of a script. Every range is a byte range of the script's text.
#[derive(Clone, Debug, Default)]
pub struct Snippet {
    /// The statements that have lines to themselves, at every depth, ordered by their start.
    pub statements: Vec<StatementSpan>,
    pub lists: Vec<ListSpan>,
    /// The expressions that can be replaced.
    pub values: Vec<ValueSpan>,
    /// Every unqualified use of the name of a variable, a function or a module.
    pub names: Vec<Range<usize>>,
    /// The names that are declared at any depth, including parameters.
    pub declared: Vec<Range<usize>>,
    /// Whether something is awaited outside the functions that the snippet defines.
    pub awaits: bool,
}

#[derive(Clone, Debug)]
pub struct StatementSpan {
    /// The whole lines of the statement.
    pub bytes: Range<usize>,
    pub indentation: usize,
    /// The names that the statement assigns or defines.
    pub binds: Vec<Range<usize>>,
    /// The assigned value, or the expression of an expression statement.
    pub value: Option<Range<usize>>,
    /// The whole lines of the statement's first block.
    pub body: Option<Range<usize>>,
    pub is_definition: bool,
    pub is_in_definition: bool,
    /// Whether the statement declares a field of a structure.
    pub is_field: bool,
}

/// The arguments of a call, or the members of a collection.
#[derive(Clone, Debug)]
pub struct ListSpan {
    /// The range between the brackets.
    pub inside: Range<usize>,
    pub items: Vec<ItemSpan>,
    pub call: Option<CallSpan>,
}

#[derive(Clone, Debug)]
pub struct CallSpan {
    pub bytes: Range<usize>,
    /// The last name in the callee, such as the `c` of `a.b.c()`.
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
    /// A type, in languages with explicit types.
    Type,
    Other,
}

impl Snippet {
    /// Returns `None` if the text has a syntax error.
    pub fn parse(language: Language, text: &str) -> Option<Self> {
        let file = File::parse(language, text.to_owned()).filter(|file| !file.root().node.has_error())?;
        let mut snippet = Self::default();
        file.walk(|code, field, ancestors| {
            let is_definition = |it: &Code| it.is(it.grammar().definitions);
            if code.node.is_named() {
                snippet.add(code, field, ancestors);
            }
            let is_async_clause = code.kind() == "async" && !ancestors.last().is_some_and(is_definition);
            snippet.awaits |=
                (code.kind() == "await" || is_async_clause) && !ancestors.iter().any(is_definition);
            true
        });
        Some(snippet)
    }

    /// Returns a copy with all ranges adjusted, for a text in which the literal that ended at `end` ends at `new_end`.
    pub fn resized(&self, end: usize, new_end: usize) -> Self {
        let mut moved = self.clone();
        let statements = moved.statements.iter_mut().flat_map(|it| {
            [&mut it.bytes].into_iter().chain(&mut it.binds).chain(&mut it.value).chain(&mut it.body)
        });
        let lists = moved.lists.iter_mut().flat_map(|list| {
            let items = list
                .items
                .iter_mut()
                .flat_map(|it| [&mut it.bytes, &mut it.value].into_iter().chain(&mut it.key));
            let call = list
                .call
                .iter_mut()
                .flat_map(|it| [&mut it.bytes, &mut it.name].into_iter().chain(&mut it.receiver));
            items.chain(call).chain([&mut list.inside])
        });
        let others = moved
            .values
            .iter_mut()
            .map(|it| &mut it.bytes)
            .chain(&mut moved.names)
            .chain(&mut moved.declared);
        for offset in statements
            .chain(lists)
            .chain(others)
            .flat_map(|it| [&mut it.start, &mut it.end])
            .filter(|it| **it >= end)
        {
            *offset = *offset - end + new_end;
        }
        moved
    }

    fn add<'f>(&mut self, code: Code<'f>, field: &str, ancestors: &[Code<'f>]) {
        let (Some(&parent), grammar) = (ancestors.last(), code.grammar()) else { return };
        if parent.is(grammar.blocks) {
            self.statements.extend(statement(code, ancestors));
        }
        self.declared.extend(declared_by(code).into_iter().map(Code::bytes));
        // A name in one of these fields is a declaration or a member's name, not the use of a variable.
        let is_naming = field == "name" || MEMBER_FIELDS.contains(&field);
        let may_be_key = parent.is(&["literal_element", "method_reference", "scoped_type_identifier"]);
        let is_key = may_be_key && code.is(grammar.names) && code.is_key();
        if code.is(grammar.names) && !is_naming && !is_key {
            self.names.push(code.bytes());
        }
        let is_call = code.kind() == grammar.arguments && field == "arguments";
        if is_call || code.is_collection() {
            self.lists.push(list(code, is_call.then_some(parent)));
        }
        let is_listed_target = parent.kind() == "expression_list"
            && ancestors.iter().rev().nth(1).and_then(|it| it.field("left")) == Some(parent);
        let is_target = is_listed_target
            || field == "pattern"
            || parent.kind().ends_with("_pattern")
            || (field == "left" && !parent.kind().starts_with("binary_"));
        let is_part = is_naming
            || ["macro", "parameter", "parameters", "path", "type"].contains(&field)
            || (parent.kind() == "field_expression" && code.kind() == "identifier")
            || CALLEE_FIELDS.contains(&field)
            || (RECEIVER_FIELDS.contains(&field) && parent.kind() != "unary_expression");
        let is_whole_statement = parent.is(grammar.blocks) || parent.kind() == "expression_statement";
        let kind = match code.kind() {
            _ if is_target
                || field == "length"
                || is_key
                || is_whole_statement
                || ancestors.iter().any(|it| it.is(grammar.fixed)) =>
            {
                return;
            }
            // A call's result is a replaceable value even if a method is called on it.
            _ if code.is_call() => ValueKind::Other,
            _ if code.is(grammar.types) && !is_naming && has_free_type(code, ancestors) => ValueKind::Type,
            _ if code.is(grammar.texts) => ValueKind::Text,
            _ if is_part => return,
            _ if code.is(grammar.numbers) => ValueKind::Number,
            "identifier" => ValueKind::Name,
            _ if code.is(grammar.compounds) || (code.is(grammar.collections) && field != "body") => {
                ValueKind::Other
            }
            _ => return,
        };
        self.values.push(ValueSpan { bytes: code.bytes(), kind });
    }
}

/// Whether a different type might compile here. In Java, that is true only of types that are used through reflection.
fn has_free_type(code: Code, ancestors: &[Code]) -> bool {
    code.language() != Language::Java
        || ancestors.iter().rev().take(3).any(|it| it.is(&["class_literal", "field_declaration"]))
}

/// Returns `None` for a statement that shares a line with other code.
fn statement(code: Code, ancestors: &[Code]) -> Option<StatementSpan> {
    let (text, definitions) = (code.file.text(), code.grammar().definitions);
    let bytes = own_lines(text, code.bytes())?;
    let (inner, is_field) = (code.field("definition").unwrap_or(code), code.kind() == "field_declaration");
    // In Rust, a loop or a condition is an expression.
    let block = inner
        .unwrapped()
        .any_field(&["body", "consequence"])
        .filter(|it| it.kind() == "block" || it.is(it.grammar().blocks));
    let statements = block.map(Code::statements).unwrap_or_default();
    let body =
        statements.first().zip(statements.last()).map(|(first, last)| first.bytes().start..last.bytes().end);
    let expression = match code.kind() {
        "expression_statement" => code.first(),
        kind => (!kind.contains('_') && kind != "block").then_some(code),
    };
    Some(StatementSpan {
        indentation: code.bytes().start - bytes.start,
        bytes,
        binds: bound_by(code).into_iter().filter(|name| name.text() != "_").map(Code::bytes).collect(),
        value: assigned_by(code).or(expression).map(Code::bytes),
        body: body.and_then(|body| own_lines(text, body)),
        is_definition: inner.is(definitions),
        is_in_definition: is_field || ancestors.iter().any(|it| it.is(definitions)),
        is_field,
    })
}

fn list(code: Code, call: Option<Code>) -> ListSpan {
    let item = |item: Code| {
        let (key, value) = item.pair().map_or((None, item), |(key, value)| (Some(key.bytes()), value));
        ItemSpan { bytes: item.bytes(), key, value: value.bytes() }
    };
    let call = call.and_then(|call| {
        let receiver = call.receiver().map(Code::bytes);
        Some(CallSpan { bytes: call.bytes(), name: call.called_name()?.bytes(), receiver })
    });
    let inside = code.bytes().start + 1..code.bytes().end - 1;
    ListSpan { inside, items: code.children().into_iter().map(item).collect(), call }
}

/// The whole lines of some code, if nothing else is on them.
fn own_lines(text: &str, bytes: Range<usize>) -> Option<Range<usize>> {
    let lines = whole_lines(text, bytes.clone());
    let (before, after) = (&text[lines.start..bytes.start], text.get(bytes.end..lines.end)?);
    (before.trim().is_empty() && after.trim().is_empty()).then_some(lines)
}

fn whole_lines(text: &str, bytes: Range<usize>) -> Range<usize> {
    let last = bytes.end.saturating_sub(1).max(bytes.start);
    let end =
        text.as_bytes()[last..].iter().position(|byte| *byte == b'\n').map_or(text.len(), |at| last + at + 1);
    text[..bytes.start].rfind('\n').map_or(0, |at| at + 1)..end
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resizing_a_literal_gives_what_parsing_again_would() {
        let text =
            |literal: &str| format!("const a = f({{ b: {literal} }}, 1);\nif (a) {{\n  a.g('c', a);\n}}\n");
        let parsed = |literal: &str| Snippet::parse(Language::JavaScript, &text(literal)).unwrap();
        let start = text("''").find('\'').unwrap();
        for literal in ["''", "'much longer'"] {
            let resized = parsed("'pen'").resized(start + 5, start + literal.len());
            assert_eq!(format!("{resized:?}"), format!("{:?}", parsed(literal)));
        }
    }
}
