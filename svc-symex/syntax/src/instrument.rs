//! Adds calls that record a file's statements and comparisons. Every line keeps its number.

use std::ops::Range;

use inquest_source::Language;

use crate::code::{Code, File};
use crate::rust_probes;

const COMPARISONS: [&str; 8] = ["==", "!=", "===", "!==", "<", "<=", ">", ">="];
/// A long `switch` is a lookup table, and its later cases are of little use to a solver.
const MAX_CASES: usize = 48;
/// The statements of JavaScript whose bodies need no braces.
const BARE_BODIES: [&str; 6] =
    ["do_statement", "else_clause", "for_in_statement", "for_statement", "if_statement", "while_statement"];

/// The templates of a language's probes. `$n` is a site's number, and `$a` and `$b` are a comparison's operands.
#[derive(Clone, Copy)]
pub struct Probes {
    /// A call that records that a site ran.
    pub hit: &'static str,
    /// The text to insert before a comparison. A closing parenthesis is inserted after the comparison. With `None`,
    /// comparisons are not recorded.
    pub comparison: Option<&'static str>,
    /// A statement to insert before a `switch`, once for each case.
    pub case: &'static str,
    /// Whether `(a, b)` is an expression.
    pub has_comma_operator: bool,
}

/// An instrumented location. A comparison has three sites: less, equal and greater.
#[derive(Clone, Debug)]
pub struct Site {
    /// The site's start and end, each as a line counted from 1 and a column counted from 0.
    pub span: Range<(u32, u32)>,
    /// For a statement, the range from the start of its function to the end of its block.
    pub scope: Option<Range<(u32, u32)>>,
}

struct Instrumenter<'s> {
    probes: Probes,
    sites: &'s mut Vec<Site>,
    /// Each insertion's byte offset, its order among the insertions at that offset, and its text.
    insertions: Vec<(usize, isize, String)>,
}

/// Returns the instrumented text, and appends the file's sites to `sites`. A site's number is its index there.
pub fn instrument(file: &File, probes: Probes, sites: &mut Vec<Site>) -> String {
    let mut instrumenter = Instrumenter { probes, sites, insertions: Vec::new() };
    file.walk(|code, field, ancestors| {
        let is_function = |it: &&Code| {
            it.is(it.grammar().definitions) && it.field("parameters").or(it.field("parameter")).is_some()
        };
        let function = ancestors.iter().rev().find(is_function);
        if let Some((function, parent)) = function.zip(ancestors.last()).filter(|_| code.node.is_named()) {
            match code.language() {
                Language::Rust => instrumenter.visit_rust(code, field, *parent, *function),
                _ => instrumenter.visit(code, field, *parent, *function),
            }
        }
        // Constants are not executed, and code with a syntax error cannot be instrumented.
        !code.node.is_error()
            && (code.language() != Language::Rust || rust_probes::may_hold_probes(code, field))
            && !code.is(&["const_declaration", "enum_declaration", "template_string", "type_annotation"])
    });
    let (mut insertions, mut text, mut copied) = (instrumenter.insertions, String::new(), 0);
    insertions.sort_by_key(|(at, order, _)| (*at, *order));
    for (at, _, inserted) in insertions {
        text.extend([&file.text()[copied..at], &inserted]);
        copied = at;
    }
    text + &file.text()[copied..]
}

impl Instrumenter<'_> {
    fn visit(&mut self, code: Code, field: &str, parent: Code, function: Code) {
        let is_listed = (parent.is(parent.grammar().blocks)
            && !parent.is(&["class_body", "field_declaration_list"]))
            || (parent.is(&["switch_case", "switch_default"]) && field == "body");
        let is_bare = parent.is(&BARE_BODIES)
            && (["body", "consequence"].contains(&field) || parent.kind() == "else_clause")
            && code.kind().ends_with("_statement");
        if code.node.is_extra() || code.node.has_error() {
            return;
        }
        if (is_listed && can_follow_probe(code)) || is_bare {
            let hit = self.hit(code, Some(span(function).start..span(parent).end));
            let (open, close) = if is_bare { ("{", "}") } else { ("", "") };
            let cases = self.cases(code);
            self.wrap(code, format!("{open}{hit};{cases}"), close);
        } else if self.probes.has_comma_operator && is_branch(code, field, parent) {
            let hit = self.hit(code, (parent == function).then(|| span(function)));
            self.wrap(code, format!("({hit},"), ")");
        }
        self.comparison(code);
    }

    fn visit_rust(&mut self, code: Code, field: &str, parent: Code, function: Code) {
        let scope = Some(span(function).start..span(parent).end);
        if code.node.is_extra() || code.node.has_error() {
            return;
        }
        if parent.kind() == "block" && rust_probes::is_statement(code) {
            let probes = format!("{};{}", self.hit(code, scope), self.cases(code));
            self.wrap(code.attributes().last().unwrap_or(code), probes, "");
        } else if rust_probes::is_bare_body(code, field, parent) {
            let hit = self.hit(code, scope);
            self.wrap(code, format!("{{{hit};"), "}");
        }
        self.comparison(code);
    }

    fn comparison(&mut self, code: Code) {
        let sides = code.field("left").zip(code.field("right")).filter(|_| code.has_operator(&COMPARISONS));
        if let Some(opening) =
            sides.zip(self.probes.comparison).and_then(|(sides, it)| self.compare(it, code, sides))
        {
            self.wrap(code, opening, ")");
        }
    }

    fn hit(&mut self, code: Code, scope: Option<Range<(u32, u32)>>) -> String {
        self.sites.push(Site { span: span(code), scope });
        self.probes.hit.replace("$n", &(self.sites.len() - 1).to_string())
    }

    /// Writes the probe for a comparison. The probe evaluates the operands a second time, so this returns `None` if
    /// they may have side effects.
    fn compare(&mut self, template: &str, code: Code, (left, right): (Code, Code)) -> Option<String> {
        let (start, rest) =
            template.split_once("$a").filter(|_| is_pure_operand(left) && is_pure_operand(right))?;
        let (middle, rest) = rest.split_once("$b")?;
        let start = start.replace("$n", &self.sites.len().to_string());
        self.sites.extend(vec![Site { span: span(code), scope: None }; 3]);
        Some(format!("{start}{}{middle}{}{rest}", left.text(), right.text()))
    }

    fn cases(&mut self, code: Code) -> String {
        let code = code.unwrapped();
        let is_switch = code.is(&["expression_switch_statement", "match_expression", "switch_statement"])
            && code.field("initializer").is_none();
        let Some(subject) = code.field("value").filter(|_| is_switch && self.probes.comparison.is_some())
        else {
            return String::new();
        };
        let values = code
            .field("body")
            .unwrap_or(code)
            .children()
            .into_iter()
            .filter_map(|case| case.any_field(&["pattern", "value"]));
        let values = values.flat_map(|it| match it.kind() {
            "expression_list" => it.children(),
            "match_pattern" => rust_probes::alternatives(it),
            _ => vec![it],
        });
        let literals =
            values.filter(|it| it.kind().contains("literal") || it.is(&["number", "string"])).take(MAX_CASES);
        let template = self.probes.case;
        literals.filter_map(|value| self.compare(template, code, (subject.unwrapped(), value))).collect()
    }

    /// Inserts text around a node. Later insertions nest inside earlier ones.
    fn wrap(&mut self, code: Code, open: String, close: &str) {
        let order = self.insertions.len() as isize + 1;
        self.insertions
            .extend([(code.bytes().start, order, open), (code.bytes().end, -order, close.to_owned())]);
    }
}

fn span(code: Code) -> Range<(u32, u32)> {
    let location = |point: tree_sitter::Point| (point.row as u32 + 1, point.column as u32);
    location(code.node.start_position())..location(code.node.end_position())
}

/// Whether a probe may precede a statement. A directive such as `'use strict'` and a call of `super` must come first.
fn can_follow_probe(statement: Code) -> bool {
    let is_declaration = statement.is(statement.grammar().definitions);
    !is_declaration && statement.unwrapped().kind() != "string" && !statement.text().starts_with("super(")
}

/// Whether an expression may be skipped when the statement around it runs.
fn is_branch(code: Code, field: &str, parent: Code) -> bool {
    match (parent.kind(), field) {
        // Wrapping an anonymous function would change the name that it gets from its context.
        _ if code.is(code.grammar().definitions) => false,
        ("arrow_function", "body") => code.kind() != "statement_block",
        ("ternary_expression", "consequence" | "alternative") => true,
        ("binary_expression", "right") => parent.has_operator(&["&&", "||", "??"]),
        _ => false,
    }
}

/// Whether an expression is short, only reads variables, and may be a string or a number.
fn is_pure_operand(code: Code) -> bool {
    let is_short = !code.text().contains('\n') && code.text().len() < 100;
    if code.language() == Language::Rust {
        return is_short && rust_probes::only_reads(code);
    }
    // Only the built-in `len` and `string` are pure. The project may have methods with those names.
    let only_reads = |callee: Code| match callee.member() {
        Some((_, method)) => {
            ["charAt", "charCodeAt"].contains(&method.text()) && method.kind() == "property_identifier"
        }
        None => ["len", "string"].contains(&callee.text()) && callee.grammar().arguments == "argument_list",
    };
    let grammar = code.grammar();
    let is_harmless = |part: Code| match part.kind() {
        _ if part.is_call() => part.callee().is_some_and(only_reads),
        "unary_expression" => part.has_operator(&["-", "typeof"]),
        "binary_expression" => part.has_operator(&["+", "-", "*", "%", "&"]),
        // A constant that is too large for an integer cannot be passed to a probe.
        "int_literal" => part.text().len() < 10,
        "index_expression"
        | "member_expression"
        | "parenthesized_expression"
        | "rune_literal"
        | "selector_expression"
        | "slice_expression"
        | "subscript_expression"
        | "this"
        | "escape_sequence" => true,
        kind => {
            (kind.ends_with("identifier") && !part.text().starts_with("Max"))
                || kind.contains("string_") && kind != "template_string"
                || kind == grammar.arguments
                || part.is(grammar.texts)
                || part.is(grammar.numbers)
        }
    };
    is_short && code.descendants().all(is_harmless)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROBES: Probes = Probes {
        hit: "h($n)",
        comparison: Some("(c($n, $a, $b),"),
        case: "c($n, $a, $b);",
        has_comma_operator: true,
    };

    fn instrumented(text: &str) -> String {
        instrument(&File::parse(Language::JavaScript, text.to_owned()).unwrap(), PROBES, &mut Vec::new())
    }

    #[test]
    fn probes_nest_and_leave_directives_and_lines_alone() {
        let text = "start()\nfunction f(a) {\n'use strict'\nif (a.b === '$n') return a ? 1 : 2\nelse g()\n}";
        let expected = "start()\nfunction f(a) {\n'use strict'\nh(0);if ((c(1, a.b, '$n'),a.b === '$n')) \
            {h(4);return a ? (h(5),1) : (h(6),2)}\nelse {h(7);g()}\n}";
        assert_eq!(instrumented(text), expected);
    }

    #[test]
    fn rust_keeps_its_attributes_constants_and_assertions_as_they_are() {
        let text = "const fn k() -> u8 { 1 }\nfn f(a: u8) -> u8 { #[cfg(x)] g(); assert!(a < 2); match a { 7 => 1, _ => { a } } }";
        let probes = Probes { has_comma_operator: false, ..PROBES };
        let expected = "const fn k() -> u8 { 1 }\nfn f(a: u8) -> u8 { h(0);#[cfg(x)] g(); h(1);assert!(a < 2); \
            h(2);c(3, a, 7);match a { 7 => {h(6);1}, _ => { h(7);a } } }";
        assert_eq!(
            instrument(&File::parse(Language::Rust, text.to_owned()).unwrap(), probes, &mut Vec::new()),
            expected
        );
    }

    #[test]
    fn a_side_with_an_effect_is_never_evaluated_twice() {
        for side in ["next()", "a.len()", "string()", "i++", "(a = b)", "a[i++]", "await a", "delete a.b"] {
            assert!(
                !instrumented(&format!("async function f() {{ return {side} < 3 }}")).contains("c("),
                "{side}"
            );
        }
    }
}
