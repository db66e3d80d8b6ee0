//! Prints a piece of a test for use in a script: without comments and assertions, and with table entries substituted.

use super::conventions::{Conventions, Role};
use super::scope::{Meaning, Scope, Value};
use crate::bindings::declared_by;
use crate::code::Code;

/// Table entries may refer to each other, so substitution needs limits.
const MAX_NODES: usize = 20_000;
const MAX_SUBSTITUTIONS: usize = 6;
const TAB: &str = "    ";
/// The placeholder for a value that is known only at run time. The search replaces it with the project's texts.
const UNKNOWN: &str = "\"a\"";

pub(super) struct Printed {
    pub text: String,
    /// The names that the text uses and does not declare, in order.
    pub names: Vec<String>,
}

struct Printer<'f, 'c> {
    conventions: &'c dyn Conventions<'f>,
    names: Vec<String>,
    nodes: usize,
    substitutions: usize,
}

/// The piece of code that is being printed.
struct Piece<'f, 's> {
    scope: &'s Scope<'f>,
    /// The names that the piece declares, each with the byte offset at which it comes into scope.
    locals: Vec<(&'f str, usize)>,
    /// The indentation of the first line, which is removed from every line.
    indentation: usize,
}

pub(super) fn print<'f>(conventions: &dyn Conventions<'f>, code: Code<'f>, scope: &Scope<'f>) -> Printed {
    let mut printer = Printer { conventions, names: Vec::new(), nodes: 0, substitutions: 0 };
    let text = printer.piece(code, scope);
    let lines: Vec<&str> =
        text.trim_start().lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    Printed { text: lines.join("\n"), names: printer.names }
}

impl<'f> Printer<'f, '_> {
    fn piece(&mut self, code: Code<'f>, scope: &Scope<'f>) -> String {
        let before = &code.file.text()[..code.bytes().start];
        let line = &before[before.rfind('\n').map_or(0, |at| at + 1)..];
        // The assigned value is evaluated before the new names come into scope.
        let is_late = |it: Code| it.is(&["let_declaration", "short_var_declaration"]);
        let declarations = code.descendants().take(MAX_NODES);
        let locals = declarations.flat_map(|it| {
            declared_by(it).into_iter().flat_map(move |name| match is_late(it) {
                true => vec![(name.text(), it.bytes().end)],
                false => vec![(name.text(), name.bytes().start)],
            })
        });
        self.code(code, &Piece { scope, locals: locals.collect(), indentation: width(line) })
    }

    fn code(&mut self, code: Code<'f>, piece: &Piece<'f, '_>) -> String {
        self.nodes += 1;
        if code.node.is_extra() || self.nodes > MAX_NODES {
            return String::new();
        }
        let (head, conventions) = (code.head(), self.conventions);
        let is_declared = || {
            std::iter::successors(head.parent(), |it| it.parent())
                .take(3)
                .any(|it| declared_by(it).contains(&head))
        };
        let is_local =
            piece.locals.iter().any(|(name, from)| *name == head.text() && *from <= head.bytes().start);
        let is_free = head.is(head.grammar().names) && !is_local && !head.is_key() && !is_declared();
        let is_shorthand = code.kind() == "shorthand_property_identifier"
            || (is_free && code.parent().is_some_and(|it| it.kind() == "shorthand_field_initializer"));
        let key_prefix = if is_shorthand { format!("{}: ", code.text()) } else { String::new() };
        if let Some(meaning) = piece.scope.substitution(code).filter(|_| is_free) {
            return key_prefix + &self.meaning(meaning, code);
        }
        if code == head && is_free {
            let renamed =
                piece.scope.get(code.text()).is_none().then(|| conventions.rename(code.text())).flatten();
            self.names.push(
                renamed.as_deref().unwrap_or(code.text()).split('.').next().unwrap_or_default().to_owned(),
            );
            return renamed
                .filter(|new| new != code.text())
                .map_or_else(|| code.text().to_owned(), |new| key_prefix + &new);
        }
        if let Some(text) = conventions.rewrite(code, &mut |inner| self.code(inner, piece)) {
            return text;
        }
        if code.is_collection() || code.is(&[code.grammar().arguments]) {
            let items: Vec<String> = code.children().into_iter().map(|item| self.code(item, piece)).collect();
            let (brackets, padding) =
                (code.text(), if code.kind() == "object" && !items.is_empty() { " " } else { "" });
            return format!(
                "{}{padding}{}{padding}{}",
                &brackets[..1],
                items.join(", "),
                &brackets[brackets.len() - 1..]
            );
        }
        if code.node.child_count() == 0 || code.is(code.grammar().texts) {
            return code.text().to_owned();
        }
        let (mut text, mut copied, is_block) =
            (String::new(), code.bytes().start, code.is(code.grammar().blocks));
        for child in code.tokens().into_iter().filter(|it| !it.text().trim().is_empty()) {
            let gap = &code.file.text()[copied..child.bytes().start];
            match gap.rsplit_once('\n') {
                Some((_, line)) => {
                    text += &format!("\n{:1$}", "", width(line).saturating_sub(piece.indentation))
                }
                None => text += if gap.trim().is_empty() { &" "[..gap.len().min(1)] } else { gap },
            }
            text += &if is_block && child.node.is_named() {
                self.statement(child, piece)
            } else {
                self.code(child, piece)
            };
            copied = child.bytes().end;
        }
        text
    }

    /// Prints a statement inside a function or a branch.
    fn statement(&mut self, statement: Code<'f>, piece: &Piece<'f, '_>) -> String {
        // A helper's parameter may be a handle too.
        let mut scope = piece.scope.clone();
        piece
            .locals
            .iter()
            .filter(|(name, _)| ["t", "tb"].contains(name))
            .for_each(|it| scope.bind(it.0, Meaning::Handle));
        match self.conventions.role(statement, &scope) {
            Role::Test { .. } => String::new(),
            Role::Assertion { before, expressions } => {
                let calls = expressions.into_iter().flat_map(|it| piece.scope.calls_in(it, self.conventions));
                let is_here = |it: &Code| it.is_call() && statement.bytes().contains(&it.bytes().start);
                let calls: Vec<Code> = calls.map(|it| it.code).filter(is_here).collect();
                let line =
                    statement.file.text()[..statement.bytes().start].rsplit('\n').next().unwrap_or_default();
                let end = self.conventions.terminator();
                let parts: Vec<String> =
                    before.into_iter().chain(calls).map(|it| self.code(it, piece) + end).collect();
                parts.join(&format!("\n{:1$}", "", width(line).saturating_sub(piece.indentation)))
            }
            _ => self.code(statement, piece),
        }
    }

    fn meaning(&mut self, meaning: Meaning<'f>, site: Code<'f>) -> String {
        match meaning {
            Meaning::Value(value) if self.substitutions < MAX_SUBSTITUTIONS => {
                self.substitutions += 1;
                let text = self.value(&value);
                self.substitutions -= 1;
                let is_operand = site
                    .parent()
                    .is_some_and(|it| it.kind().contains("_expression") || it.field("object") == Some(site));
                let is_compound = value.code.field("operator").is_some()
                    || value.code.is(&[
                        "arrow_function",
                        "cast_expression",
                        "closure_expression",
                        "range_expression",
                        "reference_expression",
                    ]);
                if is_operand && is_compound { format!("({text})") } else { text }
            }
            Meaning::Text(text) => text,
            Meaning::Missing(annotation) => self.conventions.missing(annotation),
            Meaning::Handle => "t".to_owned(),
            Meaning::Value(_) | Meaning::Variable(_) | Meaning::Unknown => UNKNOWN.to_owned(),
        }
    }

    fn value(&mut self, value: &Value<'f>) -> String {
        let implied = value.implied_type.filter(|_| value.code.kind() == "literal_value");
        let implied = implied.map(|it| self.piece(it, &value.scope)).unwrap_or_default();
        implied.strip_prefix('*').map_or(implied.clone(), |it| format!("&{it}"))
            + &self.piece(value.code, &value.scope)
    }
}

/// How far a line is indented.
fn width(line: &str) -> usize {
    line.chars().take_while(|it| it.is_whitespace()).map(|it| if it == '\t' { TAB.len() } else { 1 }).sum()
}
