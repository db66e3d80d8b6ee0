//! How tests are written for node:test, Jest, Vitest, Mocha and tape. TypeScript tests become JavaScript scripts.

use std::collections::BTreeMap;

use super::conventions::{Conventions, Role};
use super::extractor::{Example, scripts};
use super::scope::{Meaning, Scope};
use crate::bindings::parameters_of;
use crate::code::{Code, File};

const TESTS: [&str; 8] = ["context", "describe", "it", "specify", "suite", "tap", "tape", "test"];
const SET_UPS: [&str; 4] = ["before", "beforeAll", "beforeEach", "setup"];
const IGNORED: [&str; 8] =
    ["after", "afterAll", "afterEach", "expectTypeOf", "jest", "sinon", "teardown", "vi"];
const ASSERTERS: [&str; 6] = ["assert", "chai", "console", "expect", "should", "t"];
/// The modules that export only assertions.
const ASSERTION_MODULES: [&str; 6] = ["assert", "assert/strict", "chai", "should", "uvu/assert", "expect.js"];
/// Global objects whose functions only convert or inspect a test's results.
const TRANSPARENT: [&str; 7] = ["Array", "Boolean", "JSON", "Math", "Number", "Object", "String"];
/// Node kinds that matter only to TypeScript's type checker.
const TYPE_SYNTAX: [&str; 14] = [
    "accessibility_modifier",
    "ambient_declaration",
    "asserts_annotation",
    "function_signature",
    "implements_clause",
    "index_signature",
    "interface_declaration",
    "method_signature",
    "override_modifier",
    "readonly",
    "type_alias_declaration",
    "type_annotation",
    "type_arguments",
    "type_parameters",
];

/// The module and export that an imported name refers to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Import {
    pub module: String,
    /// The export: `default` for a default import, and `None` for the whole module.
    pub export: Option<String>,
}

/// A file of tests or an example.
pub struct JavaScriptFile<'a> {
    pub file: &'a File,
    /// The script's name for each name that the file imports, and for `__dirname`.
    pub renamed: &'a BTreeMap<String, String>,
    /// Rewrites a string, or a template without substitutions, as an ordinary string literal if possible.
    pub quote: &'a dyn Fn(&str) -> Option<String>,
    /// Writes the literal with which a script refers to a module that the file loads.
    pub module: &'a dyn Fn(&str) -> String,
}

struct JavaScriptConventions<'a, 'j> {
    file: &'j JavaScriptFile<'a>,
    /// The names that were imported from an assertion module.
    asserters: Vec<&'a str>,
}

impl JavaScriptFile<'_> {
    /// The names that a file imports or requires at its top level.
    pub fn imports(file: &File) -> Vec<(&str, Import)> {
        file.root().children().into_iter().flat_map(imports_of).collect()
    }

    pub fn examples(&self) -> Vec<Example> {
        let is_assertion_module =
            |it: &(_, Import)| ASSERTION_MODULES.contains(&it.1.module.trim_start_matches("node:"));
        let asserters =
            Self::imports(self.file).into_iter().filter(is_assertion_module).map(|it| it.0).collect();
        let statements = self.file.root().children().into_iter().filter(|it| imports_of(*it).is_empty());
        let statements = statements.filter_map(|it| {
            if it.kind() == "export_statement" { it.field("declaration") } else { Some(it) }
        });
        scripts(&JavaScriptConventions { file: self, asserters }, &[], &statements.collect::<Vec<_>>())
    }
}

fn imports_of(statement: Code<'_>) -> Vec<(&str, Import)> {
    let import = |module: Code, export: Option<&str>| Import {
        module: module.text().trim_matches(['"', '\'']).to_owned(),
        export: export.map(str::to_owned),
    };
    if let Some(module) = statement.field("source").filter(|_| statement.kind() == "import_statement") {
        let named = statement.descendants().filter_map(|part| match (part.kind(), part.parent()?.kind()) {
            ("identifier", "import_clause") => Some((part.text(), import(module, Some("default")))),
            ("identifier", "namespace_import") => Some((part.text(), import(module, None))),
            ("import_specifier", _) => Some((
                part.any_field(&["alias", "name"])?.text(),
                import(module, Some(part.field("name")?.text())),
            )),
            _ => None,
        });
        return named.collect();
    }
    let required =
        statement.children().into_iter().filter(|it| it.kind() == "variable_declarator").filter_map(
            |declarator| {
                let (pattern, value) = (declarator.field("name")?, declarator.field("value")?.unwrapped());
                let (call, export) =
                    value.member().map_or((value, None), |(call, name)| (call, Some(name.text())));
                let module = call
                    .arguments()
                    .pop()
                    .filter(|it| it.kind() == "string" && call.callee().map(Code::text) == Some("require"))?;
                Some(match pattern.kind() {
                    "identifier" => vec![(pattern.text(), import(module, export))],
                    _ => {
                        let name =
                            |part: Code<'_>| import(module, Some(part.field("key").unwrap_or(part).text()));
                        pattern
                            .children()
                            .into_iter()
                            .map(|part| (part.field("value").unwrap_or(part).text(), name(part)))
                            .collect()
                    }
                })
            },
        );
    required.flatten().collect()
}

fn is_function(code: &Code) -> bool {
    code.is(&["arrow_function", "function_expression"])
}

impl<'f> JavaScriptConventions<'_, '_> {
    fn call_role(&self, code: Code<'f>, scope: &Scope<'f>) -> Option<Role<'f>> {
        let (head, name, arguments) =
            (code.head().text(), code.called_name().map_or("", Code::text), code.arguments());
        let (is_handle, is_global) = (scope.is_handle(head), scope.get(head).is_none());
        let function = arguments.iter().copied().rfind(is_function);
        let is_among =
            |names: &[&str]| (is_global && names.contains(&head)) || (is_handle && names.contains(&name));
        if is_among(&SET_UPS) || is_among(&IGNORED) {
            return Some(Role::Parts(
                function.and_then(|it| it.field("body")).filter(|_| is_among(&SET_UPS)).into_iter().collect(),
            ));
        }
        if let Some(function) = function.filter(|_| is_among(&TESTS)) {
            let is_each =
                |it: &Code| it.called_name().is_some_and(|name| ["each", "for"].contains(&name.text()));
            let table = code.callee().filter(is_each).map(|each| each.arguments().pop().unwrap_or(each));
            return Some(Role::Test {
                title: arguments.first().filter(|it| it.kind() == "string").map_or("", |it| it.text()),
                function,
                table,
            });
        }
        let links = code.chain();
        if let Some(should) = links.iter().filter_map(|it| it.member()).find(|it| it.1.text() == "should") {
            return Some(Role::Assertion { before: None, expressions: vec![should.0] });
        }
        if is_handle || (is_global && (ASSERTERS.contains(&head) || self.asserters.contains(&head))) {
            return Some(Role::Assertion {
                before: None,
                expressions: links.into_iter().flat_map(Code::arguments).collect(),
            });
        }
        let function = function.filter(|_| name == "forEach")?;
        let table = if arguments.len() == 2 && arguments[1] == function {
            arguments[0]
        } else {
            code.callee()?.field("object")?
        };
        let parameters = parameters_of(function);
        Some(loop_over(
            table,
            parameters.first().copied(),
            parameters.get(1).copied(),
            function.field("body")?,
        ))
    }
}

fn loop_over<'f>(
    table: Code<'f>,
    entry: Option<Code<'f>>,
    key: Option<Code<'f>>,
    body: Code<'f>,
) -> Role<'f> {
    let (inner, parts) =
        (table.arguments().pop().unwrap_or(table), entry.map(Code::children).unwrap_or_default());
    match table.callee().map_or("", Code::text) {
        "Object.entries" => {
            Role::Loop { table: inner, key: parts.first().copied(), entry: parts.get(1).copied(), body }
        }
        "Object.keys" => Role::Loop { table: inner, key: entry, entry: None, body },
        "Object.values" => Role::Loop { table: inner, key, entry, body },
        _ => Role::Loop { table, key, entry, body },
    }
}

impl<'f> Conventions<'f> for JavaScriptConventions<'_, '_> {
    fn role(&self, statement: Code<'f>, scope: &Scope<'f>) -> Role<'f> {
        let has_tests = || {
            statement
                .descendants()
                .any(|it| it.is_call() && matches!(self.call_role(it, scope), Some(Role::Test { .. })))
        };
        let code = if statement.kind() == "return_statement" {
            statement.first().unwrap_or(statement)
        } else {
            statement
        }
        .unwrapped();
        match (statement.kind(), statement.field("right").zip(statement.field("body"))) {
            ("for_in_statement", Some((table, body))) if statement.has_operator(&["of"]) => {
                loop_over(table, statement.field("left"), None, body)
            }
            ("for_in_statement", Some((table, body))) => {
                Role::Loop { table, key: statement.field("left"), entry: None, body }
            }
            ("statement_block", _) => Role::Parts(vec![statement]),
            ("try_statement", _) => Role::Parts(statement.fields("body")),
            ("for_statement" | "if_statement", _) if has_tests() => {
                Role::Parts(statement.any_field(&["body", "consequence"]).into_iter().collect())
            }
            ("import_statement" | "throw_statement", _) => Role::Parts(Vec::new()),
            _ if code.kind() == "string" || code.text().starts_with("this.") && code.is_call() => {
                Role::Parts(Vec::new())
            }
            _ if code.is_call() || code.member().is_some() => {
                self.call_role(code, scope).unwrap_or(Role::Plain)
            }
            _ => Role::Plain,
        }
    }

    fn is_transparent(&self, call: Code<'f>) -> bool {
        TRANSPARENT.contains(&call.head().text()) || call.head().text() == "expect"
    }

    fn rewrite(&self, code: Code<'f>, print: &mut dyn FnMut(Code<'f>) -> String) -> Option<String> {
        let is_optional_mark =
            || code.parent().is_some_and(|it| it.is(&["optional_parameter", "public_field_definition"]));
        let is_loaded = || {
            let call = code.parent().and_then(Code::parent).and_then(Code::callee);
            call.is_some_and(|callee| ["import", "require"].contains(&callee.text()))
        };
        match code.kind() {
            kind if TYPE_SYNTAX.contains(&kind) => Some(String::new()),
            "?" | "!" if is_optional_mark() => Some(String::new()),
            "as_expression" | "non_null_expression" | "satisfies_expression" => Some(print(code.first()?)),
            "type_assertion" => Some(print(code.children().pop()?)),
            "string" if code.node.is_named() && is_loaded() => {
                Some((self.file.module)(code.text().trim_matches(['"', '\''])))
            }
            // A tagged template is kept, because the tag function receives its raw text.
            "template_string" if code.parent().is_none_or(|it| it.field("arguments") != Some(code)) => {
                (self.file.quote)(code.text())
            }
            _ => None,
        }
    }

    fn rename(&self, name: &str) -> Option<String> {
        self.file.renamed.get(name).cloned()
    }

    fn parameter(&self, _: Code<'f>) -> Meaning<'f> {
        Meaning::Handle
    }

    fn missing(&self, _: Option<&str>) -> String {
        "undefined".to_owned()
    }

    fn terminator(&self) -> &'static str {
        ";"
    }
}

#[cfg(test)]
mod tests {
    use inquest_source::Language;

    use super::*;

    fn scripts_of(text: &str) -> Vec<String> {
        let file = &File::parse(Language::TypeScript, text.to_owned()).unwrap();
        let file = JavaScriptFile {
            file,
            renamed: &BTreeMap::new(),
            quote: &|_| None,
            module: &|it| format!("'{it}'"),
        };
        file.examples().into_iter().map(|it| it.script).collect()
    }

    #[test]
    fn each_framework_gives_the_same_script() {
        for test in [
            "test('a', () => { assert.equal(total([1], 'x'), 2) })",
            "describe('a', () => { it('b', function () { expect(total([1] as number[], 'x')).to.equal(2) }) })",
            "test('a', (t) => { t.test('b', (st) => { st.deepEqual(total([1], 'x'), 2); st.end() }) })",
            "test.each([[[1], 'x']])('a', (items: number[], kind) => { expect(total(items, kind)!).toBe(2) })",
            "for (const { items, kind } of [{ items: [1], kind: 'x' }]) it('a', () => { total(items, kind).should.equal(2) })",
            "function check(kind) { assert.throws(() => total([1], kind)) }\nit('a', () => check('x'))",
        ] {
            assert_eq!(scripts_of(test), ["total([1], 'x');\n"], "{test}");
        }
    }

    #[test]
    fn a_script_includes_its_hook_and_omits_unneeded_steps() {
        let test = "describe('a', () => {\nlet cart: Cart\nconst unused = 1\nbeforeEach(() => { cart = new Cart<Item>() })\n\
            it('b', async () => {\ncart.add(1) // a pen\nexpect(await cart.total()).toBe(1)\n})\n})";
        let last = "let cart;\ncart = new Cart();\ncart.add(1);\nawait cart.total();\n";
        assert!(scripts_of(test).contains(&last.to_owned()), "{:#?}", scripts_of(test));
    }
}
