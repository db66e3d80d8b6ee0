//! Walks the statements of tests and extracts scripts from them, in any language.

use std::collections::BTreeMap;

use super::conventions::{Conventions, Role};
use super::print;
use super::scope::{Meaning, Scope, Value};
use super::steps::{Step, Steps};
use crate::bindings::{assigned_by, bound_by, is_assignment, parameters_of, targets};
use crate::code::Code;

/// The limit on the entries of one table that are unrolled.
const MAX_ENTRIES: usize = 150;
/// The limit on the statements that one call of [`scripts`] examines.
const MAX_STATEMENTS: usize = 30_000;
/// The limit on the nesting of tests, tables and helpers. It also stops recursive helpers.
const MAX_DEPTH: usize = 8;

/// A script that was extracted from a test.
pub struct Example {
    /// The names of the tests that enclose the script.
    pub title: String,
    pub script: String,
    /// The script's index among the scripts from the same test.
    pub position: usize,
}

struct Extractor<'f, 'c> {
    conventions: &'c dyn Conventions<'f>,
    steps: Steps,
    titles: Vec<&'f str>,
    examples: Vec<Example>,
    /// The number of scripts extracted from each test so far.
    counts: BTreeMap<String, usize>,
    statements: usize,
}

/// Extracts scripts from statements. `shared` are declarations that any statement may use, in any order.
pub(super) fn scripts<'f>(
    conventions: &dyn Conventions<'f>,
    shared: &[Code<'f>],
    statements: &[Code<'f>],
) -> Vec<Example> {
    let (steps, titles, examples, counts) = Default::default();
    let mut extractor = Extractor { conventions, steps, titles, examples, counts, statements: 0 };
    let mut scope = Scope::default();
    shared.iter().for_each(|declaration| scope.share(*declaration));
    for declaration in shared {
        let step = extractor.step(*declaration, &scope, false);
        let implemented = declaration.field("type").filter(|_| declaration.kind() == "impl_item");
        let receiver = declaration.field("receiver").or(implemented).into_iter().flat_map(Code::descendants);
        let receiver = receiver.filter(|it| it.kind() == "type_identifier").take(1);
        extractor.steps.share(bound_by(*declaration).into_iter().chain(receiver).map(Code::text), step);
    }
    extractor.block(statements, &mut scope);
    extractor.examples
}

impl<'f> Extractor<'f, '_> {
    fn block(&mut self, statements: &[Code<'f>], scope: &mut Scope<'f>) {
        // A function may be used before its declaration.
        let (functions, others): (Vec<Code>, Vec<Code>) = statements.iter().partition(|it| {
            (it.kind().ends_with("function_declaration") || it.kind() == "function_item")
                && matches!(self.conventions.role(**it, scope), Role::Plain)
        });
        for statement in functions.into_iter().chain(others) {
            self.statements += 1;
            if self.statements < MAX_STATEMENTS && !statement.node.has_error() {
                self.statement(statement, scope);
            }
        }
    }

    fn statement(&mut self, statement: Code<'f>, scope: &mut Scope<'f>) {
        match self.conventions.role(statement, scope) {
            Role::Test { title, function, table: None } => {
                self.nested(title, function.field("body"), scope, |it, scope| {
                    for pattern in parameters_of(function) {
                        targets(pattern)
                            .into_iter()
                            .for_each(|name| scope.bind(name.text(), it.parameter(pattern)));
                    }
                })
            }
            Role::Test { title, function, table: Some(table) } => {
                for (_, entry) in scope.entries(table).into_iter().take(MAX_ENTRIES) {
                    self.nested(title, function.field("body"), scope, |_, scope| {
                        scope.spread(function, entry)
                    });
                }
            }
            Role::Parts(parts) => parts.into_iter().for_each(|part| self.block(&part.statements(), scope)),
            Role::Assertion { before, expressions } => {
                before.into_iter().for_each(|before| self.statement(before, scope));
                let is_awaited = statement.text().starts_with("await ");
                for value in expressions.into_iter().flat_map(|it| scope.calls_in(it, self.conventions)) {
                    self.add_asserted_call(value, is_awaited);
                }
            }
            Role::Loop { table, key, entry, body }
                if self.contains_assertions(body, scope, 0) || scope.is_table(table) =>
            {
                for (its_key, its_entry) in scope.entries(table).into_iter().take(MAX_ENTRIES) {
                    self.nested("", Some(body), scope, |_, scope| {
                        key.into_iter().for_each(|key| scope.destructure(key, its_key.clone()));
                        entry.into_iter().for_each(|entry| scope.destructure(entry, its_entry.clone()));
                    });
                }
            }
            Role::Loop { .. } | Role::Plain => self.plain_statement(statement, scope),
        }
    }

    fn plain_statement(&mut self, statement: Code<'f>, scope: &mut Scope<'f>) {
        if let Some(helper) = self.helper(statement, scope, 0) {
            let arguments = statement.unwrapped().arguments().into_iter().map(|it| scope.meaning_of(it));
            let mut arguments = arguments.collect::<Vec<_>>().into_iter();
            return self.nested("", helper.field("body"), scope, |it, scope| {
                for pattern in parameters_of(helper) {
                    let missing = || Meaning::Text(it.missing(None));
                    scope.destructure(pattern, arguments.next().unwrap_or_else(missing));
                }
            });
        }
        // A test's handle is often wrapped and stored in a variable, as in `is := assert.New(t)`.
        let value = assigned_by(statement).map(Code::unwrapped);
        if value.is_some_and(|it| {
            it.is_call() && matches!(self.conventions.role(it, scope), Role::Assertion { .. })
        }) && value
            .is_some_and(|it| it.arguments().iter().any(|argument| scope.is_handle(argument.text())))
        {
            return bound_by(statement).into_iter().for_each(|name| scope.bind(name.text(), Meaning::Handle));
        }
        let step = self.step(statement, scope, false);
        let is_constant =
            statement.is(&["const_declaration", "const_item", "static_item"]) && scope.substitute(statement);
        if !is_constant {
            scope.declare(statement);
            let runs = !value.unwrap_or(statement).is(statement.grammar().definitions);
            self.push(step, runs && statement.descendants().any(Code::is_call));
        }
    }

    /// Adds a call from inside an assertion. For a closure, which an assertion such as `throws` calls, adds its body.
    fn add_asserted_call(&mut self, Value { code, mut scope, .. }: Value<'f>, is_awaited: bool) {
        if !code.is_call() && code.is(code.grammar().definitions) {
            return self.nested("", code.field("body"), &scope, |_, _| {});
        }
        if self.helper(code, &scope, 0).is_some() {
            return self.plain_statement(code, &mut scope);
        }
        let mut step = self.step(code, &scope, true);
        if is_awaited && !step.text.starts_with("await ") {
            step.text.insert_str(0, "await ");
        }
        self.push(step, true);
    }

    /// Returns the test helper that a statement calls, if the statement is only that call and the helper contains
    /// assertions or tests.
    fn helper(&self, statement: Code<'f>, scope: &Scope<'f>, depth: usize) -> Option<Code<'f>> {
        let call = Some(statement.unwrapped()).filter(|call| call.receiver().is_none())?;
        let callee = call.callee().filter(|callee| callee.kind() == "identifier")?;
        let function = scope.resolve(callee)?.code;
        let mut inner = scope.clone();
        for (pattern, argument) in parameters_of(function).into_iter().zip(statement.unwrapped().arguments())
        {
            inner.bind(
                pattern.text(),
                if scope.is_handle(argument.text()) { Meaning::Handle } else { Meaning::Unknown },
            );
        }
        self.contains_assertions(function.field("body")?, &inner, depth + 1).then_some(function)
    }

    /// Whether code contains assertions or tests, directly or in its helpers.
    fn contains_assertions(&self, body: Code<'f>, scope: &Scope<'f>, depth: usize) -> bool {
        const MAX_HELPER_DEPTH: usize = 2;
        body.descendants().filter(|it| it.is_call()).any(|call| {
            matches!(self.conventions.role(call, scope), Role::Test { .. } | Role::Assertion { .. })
                || (depth < MAX_HELPER_DEPTH && self.helper(call, scope, depth).is_some())
        })
    }

    /// Extracts scripts from a nested body, whose steps and names are discarded afterwards.
    fn nested(
        &mut self,
        title: &'f str,
        body: Option<Code<'f>>,
        scope: &Scope<'f>,
        bind: impl FnOnce(&dyn Conventions<'f>, &mut Scope<'f>),
    ) {
        let Some(body) = body.filter(|_| self.titles.len() < MAX_DEPTH) else { return };
        let (mut scope, start) = (scope.clone(), self.steps.open());
        bind(self.conventions, &mut scope);
        self.titles.push(title);
        self.block(&body.statements(), &mut scope);
        self.add_example(self.steps.whole());
        self.titles.pop();
        self.steps.close(start);
    }

    fn step(&self, code: Code<'f>, scope: &Scope<'f>, is_assertion: bool) -> Step {
        let code = if code.kind() == "return_statement" { code.first().unwrap_or(code) } else { code };
        let printed = print::print(self.conventions, code, scope);
        let is_expression = assigned_by(code).is_some() || code.is_call();
        let needs_end = !printed.text.ends_with(';') && (!printed.text.ends_with('}') || is_expression);
        let derives: String = code
            .attributes()
            .map(Code::text)
            .filter(|it| it.starts_with("#[derive"))
            .flat_map(|it| [it, "\n"])
            .collect();
        let value = assigned_by(code).map(Code::unwrapped);
        let names = |names: Vec<Code>| names.into_iter().map(|name| name.text().to_owned()).collect();
        Step {
            text: derives + &printed.text + if needs_end { self.conventions.terminator() } else { "" },
            binds: names(bound_by(code)),
            uses: printed.names,
            borrows: names(
                code.descendants()
                    .filter(|it| it.has_operator(&["&"]) || it.text().starts_with("&mut "))
                    .filter_map(|it| it.any_field(&["operand", "value"]))
                    .collect(),
            ),
            is_declaration: !is_assignment(code),
            is_constant: value.is_some_and(|it| it.is(it.grammar().texts) || it.is(it.grammar().numbers)),
            is_assertion,
            is_field: code.kind() == "field_declaration",
        }
    }

    fn push(&mut self, step: Step, is_example: bool) {
        if !step.text.trim_matches([';', ' ']).is_empty() && !step.text.starts_with("return") {
            self.steps.push(step);
            if is_example {
                self.add_example(self.steps.slice_of_last());
            }
        }
    }

    fn add_example(&mut self, script: Option<String>) {
        if let Some(script) = script {
            let title = self.titles.join(" ").trim().to_owned();
            let count = self.counts.entry(title.clone()).or_default();
            self.examples.push(Example { title, script, position: *count });
            *count += 1;
        }
    }
}
