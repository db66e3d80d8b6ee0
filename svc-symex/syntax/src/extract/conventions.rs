//! The interface through which each language describes how its tests are written.

use super::scope::{Meaning, Scope, Value};
use crate::bindings::parameters_of;
use crate::code::Code;

/// The purpose of a statement in a test.
pub(crate) enum Role<'f> {
    /// A test or a group of tests. With a table, its function is called with each entry.
    Test {
        title: &'f str,
        function: Code<'f>,
        table: Option<Code<'f>>,
    },
    /// A statement of which only these parts matter, such as the body of a hook.
    Parts(Vec<Code<'f>>),
    /// An assertion. Only the calls in `expressions` matter, and `before` runs first.
    Assertion {
        before: Option<Code<'f>>,
        expressions: Vec<Code<'f>>,
    },
    Loop {
        table: Code<'f>,
        key: Option<Code<'f>>,
        entry: Option<Code<'f>>,
        body: Code<'f>,
    },
    Plain,
}

/// How the tests of a language are written.
pub(crate) trait Conventions<'f> {
    fn role(&self, statement: Code<'f>, scope: &Scope<'f>) -> Role<'f>;

    /// Whether a call only compares, converts or prints its arguments.
    fn is_transparent(&self, call: Code<'f>) -> bool;

    /// Returns the text that replaces a node in a script, or `None` to keep the node. `print` writes any other node.
    fn rewrite(&self, code: Code<'f>, print: &mut dyn FnMut(Code<'f>) -> String) -> Option<String>;

    /// Returns the script's name for something that the test does not declare, or `None` to keep the name.
    fn rename(&self, name: &str) -> Option<String>;

    /// The meaning of a test function's parameter.
    fn parameter(&self, pattern: Code<'f>) -> Meaning<'f>;

    /// The default value of a member that a table entry omits. `annotation` is its type, if known.
    fn missing(&self, annotation: Option<&str>) -> String;

    /// The text that ends a statement.
    fn terminator(&self) -> &'static str;
}

impl<'f> Scope<'f> {
    /// The outermost calls and closures in an argument of an assertion.
    pub(super) fn calls_in(&self, expression: Code<'f>, conventions: &dyn Conventions<'f>) -> Vec<Value<'f>> {
        let code = expression.unwrapped();
        let is_closure = |code: Code| code.is(code.grammar().definitions) && code.field("body").is_some();
        let inside =
            |parts: Vec<Code<'f>>| parts.into_iter().flat_map(|it| self.calls_in(it, conventions)).collect();
        match self.substitution(code) {
            Some(Meaning::Value(value)) if value.code != code => {
                value.scope.calls_in(value.code, conventions)
            }
            _ if code.is_call() && conventions.is_transparent(code) => {
                inside(code.receiver().into_iter().chain(code.arguments()).collect())
            }
            _ if code.is_call() && expression.kind() == "await_expression" => vec![self.value(expression)],
            _ if code.is_call() || is_closure(code) => vec![self.value(code)],
            _ if code.kind() == "identifier" => {
                let is_called_bare = |it: &Value| is_closure(it.code) && parameters_of(it.code).is_empty();
                self.resolve(code).filter(is_called_bare).into_iter().collect()
            }
            _ => inside(code.children()),
        }
    }
}
