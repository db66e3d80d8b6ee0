//! Reads and writes JavaScript literals, and turns a script into a JavaScript test file.

use std::collections::BTreeSet;

use inquest_manifest::split;
use inquest_source::Language;
use inquest_symex_calls::{Dialect, ProjectAnalysis, Script, TargetFailure};

use crate::quoting::{quoted, short_escape, unescaped};

pub(super) const TEST_FILE: &str = "reproducer.test.js";
const TEST_DIRECTORIES: [&str; 7] = ["__mocks__", "__tests__", "spec", "specs", "test", "tests", "e2e"];

pub(super) struct Framework {
    pub name: &'static str,
    /// The package that a project depends on if it uses the framework.
    pub package: &'static str,
    /// Whether a test imports the function `test` from the package. Otherwise `test` is a global.
    pub is_imported: bool,
    /// The program and the options that run one file.
    pub command: &'static str,
}

/// The supported test frameworks. The last is the default for a project that uses none of the others.
pub(super) const FRAMEWORKS: [Framework; 5] = [
    Framework { name: "Vitest", package: "vitest", is_imported: true, command: "vitest run" },
    Framework {
        name: "Jest",
        package: "jest",
        is_imported: false,
        command: "jest --coverage=false --runTestsByPath",
    },
    Framework {
        name: "Mocha",
        package: "mocha",
        is_imported: false,
        command: "mocha --fgrep 'does not throw'",
    },
    Framework { name: "tape", package: "tape", is_imported: true, command: "tape" },
    Framework { name: "node:test", package: "node:test", is_imported: true, command: "node --test" },
];

impl Framework {
    /// The first line of a test for this framework.
    pub(super) fn header(&self) -> String {
        format!("// A test for {}.\n", self.name)
    }

    pub(super) fn of(test: &str) -> &'static Self {
        FRAMEWORKS
            .iter()
            .find(|it| test.starts_with(&it.header()))
            .unwrap_or(&FRAMEWORKS[FRAMEWORKS.len() - 1])
    }
}

pub(crate) struct Node;

impl Dialect for Node {
    fn language(&self) -> Language {
        Language::JavaScript
    }

    fn text_of(&self, literal: &str) -> Option<String> {
        let quote = literal.chars().next().filter(|it| "'\"`".contains(*it))?;
        let inside = literal.strip_prefix(quote)?.strip_suffix(quote)?;
        (quote != '`' || !inside.contains("${")).then(|| unescaped(inside))?
    }

    fn literal(&self, text: &str, _: &str) -> String {
        let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
        quoted(text, quote, |code| short_escape(code).unwrap_or_else(|| format!("\\u{{{code:x}}}")))
    }

    fn member(&self, name: &str, value: &str) -> Option<String> {
        let key = match name {
            // As a plain key, this one would set the object's prototype.
            "__proto__" => "['__proto__']".to_owned(),
            _ if regex!(r"^[A-Za-z_$][0-9A-Za-z_$]*$").is_match(name) => name.to_owned(),
            _ => self.literal(name, ""),
        };
        Some(format!("{key}: {value}"))
    }

    fn empty_statement(&self) -> &'static str {
        ""
    }

    fn conversions(&self) -> &'static [&'static str] {
        &["[{}]", "[{}, null]", "{ a: {} }", "String({})", "() => ({})", "new Set([{}])", "Buffer.from({})"]
    }

    fn type_names(&self) -> &'static [&'static str] {
        &["bigint", "boolean", "function", "null", "number", "object", "string", "symbol", "undefined"]
    }

    fn is_test(&self, path: &str) -> bool {
        let (directory, name) = split(path);
        regex!(r"(^|[._-])(test|spec)s?(-d)?\.[cm]?[jt]sx?$").is_match(name)
            || directory.split('/').any(|part| TEST_DIRECTORIES.contains(&part))
    }

    fn write_test(
        &self,
        script: &Script,
        analysis: &ProjectAnalysis,
        target_failure: &TargetFailure,
    ) -> (String, u32) {
        let framework = Framework::of(&analysis.set_up);
        let imports: BTreeSet<_> =
            script.free_names().into_iter().filter_map(|name| analysis.imports.get(name)).collect();
        let mut test = analysis.set_up.clone();
        test.extend(imports.into_iter().flat_map(|line| [line, "\n"]));
        let subject = Some(&*target_failure.entry().function)
            .filter(|it| !["", "exports"].contains(it))
            .unwrap_or("the call");
        let title =
            self.literal(&format!("{subject} does not throw {}", target_failure.exception().kind), "");
        let (parameter, ending) = if framework.package == "tape" { ("t", "  t.end();\n") } else { ("", "") };
        let function = if framework.package == "mocha" { "it" } else { "test" };
        test += &format!(
            "\n{function}({title}, {}({parameter}) => {{\n",
            if script.snippet.awaits { "async " } else { "" }
        );
        let first_line = test.lines().count() as u32 + 1;
        test.extend(declared_once(script).lines().flat_map(|line| ["  ", line, "\n"]));
        (format!("{test}{ending}}});\n"), first_line)
    }
}

/// Replaces each redeclaration of a variable with an assignment. Mutations often introduce redeclarations.
fn declared_once(script: &Script) -> String {
    let (mut text, mut copied, mut declared) = (String::new(), 0, BTreeSet::new());
    for step in script.steps().filter(|step| step.indentation == 0) {
        let [name] = &step.binds[..] else { continue };
        let keyword = &script.text[step.bytes.start..name.start];
        if ["const ", "let ", "var "].contains(&keyword) {
            let binders =
                script.steps().filter(|it| it.binds.iter().any(|other| script.at(other) == script.at(name)));
            let new = match declared.insert(script.at(name)) {
                false => "",
                true if step.value.is_none() || binders.count() > 1 || keyword == "let " => "let ",
                true => keyword,
            };
            text.extend([&script.text[copied..step.bytes.start], new]);
            copied = name.start;
        }
    }
    text + &script.text[copied..]
}
