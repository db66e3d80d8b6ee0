//! How the search's scripts and tests are written in Python.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::atomic::AtomicBool;

use inquest_manifest::split;
use inquest_proto::v1::{Manifest, Trace};
use inquest_source::Language;
use inquest_stacktrace::Format;
use inquest_symex_calls::{Aim, Dialect, Runner, Script, Survey};

use super::agent::Agent;
use crate::{Error, Scripting, Workspace};

pub(super) const TEST_FILE: &str = "test_reproducer.py";
/// What comes before this in a test's file only imports and sets up.
pub(super) const TEST_HEADING: &str = "def test_";
const ESCAPES: [(char, char); 6] =
    [('\n', 'n'), ('\t', 't'), ('\r', 'r'), ('\\', '\\'), ('\'', '\''), ('"', '"')];

pub(crate) struct Python;

impl Scripting for Python {
    fn format(&self) -> Format {
        Format::Python
    }

    fn test_file(&self) -> &'static str {
        TEST_FILE
    }

    fn framework(&self) -> (&'static str, &'static str) {
        (
            "pytest",
            "python3 -c 'import pytest' 2>/dev/null || exit 127; python3 -m pytest -q test_reproducer.py",
        )
    }

    fn start(
        &self,
        workspace: Workspace,
        manifest: &Manifest,
        report: Option<&Trace>,
        cancel: &AtomicBool,
    ) -> Result<Box<dyn Runner>, Error> {
        Ok(Box::new(Agent::start(workspace, manifest, report, cancel)?))
    }
}

impl Dialect for Python {
    fn language(&self) -> Language {
        Language::Python
    }

    fn text_of(&self, literal: &str) -> Option<String> {
        let quoted = literal.strip_prefix('b').unwrap_or(literal);
        let quote = quoted.chars().next().filter(|it| "'\"".contains(*it))?;
        let inside = quoted.strip_prefix(quote)?.strip_suffix(quote).filter(|it| !it.starts_with(quote))?;
        let (mut text, mut rest) = (String::new(), inside);
        while let Some((plain, escape)) = rest.split_once('\\') {
            let letter = escape.chars().next()?;
            let digits =
                [('x', 2), ('u', 4), ('U', 8)].into_iter().find(|it| it.0 == letter).map_or(0, |it| it.1);
            let meant = match digits {
                0 => ESCAPES.iter().find(|it| it.1 == letter)?.0,
                _ => char::from_u32(u32::from_str_radix(escape.get(1..=digits)?, 16).ok()?)?,
            };
            text += plain;
            text.push(meant);
            rest = &escape[1 + digits..];
        }
        Some(text + rest)
    }

    fn literal(&self, text: &str, like: &str) -> String {
        let is_bytes = like.starts_with('b');
        let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
        let mut literal = format!("{}{quote}", if is_bytes { "b" } else { "" });
        for letter in text.chars() {
            let escape =
                ESCAPES.iter().find(|it| it.0 == letter && (letter == quote || !"'\"".contains(letter)));
            // Marks that change the direction of text, and the like, must not hide in a test.
            let _ = match (escape, u32::from(letter)) {
                (Some((_, escape)), _) => write!(literal, "\\{escape}"),
                (None, 0x20..0x7f) => write!(literal, "{letter}"),
                (None, _) if letter.is_alphanumeric() && !is_bytes => write!(literal, "{letter}"),
                (None, code) if code <= 0xff || is_bytes => write!(literal, "\\x{:02x}", code.min(0xff)),
                (None, code @ ..=0xffff) => write!(literal, "\\u{code:04x}"),
                (None, code) => write!(literal, "\\U{code:08x}"),
            };
        }
        literal.push(quote);
        literal
    }

    fn keyword_argument(&self, name: &str, value: &str) -> String {
        format!("{name}={value}")
    }

    fn empty_statement(&self) -> &'static str {
        "pass\n"
    }

    fn conversions(&self) -> &'static [&'static str] {
        &[
            "[{}]",
            "({},)",
            "list({})",
            "tuple({})",
            "iter({})",
            "str({})",
            "{'a': {}}",
            "set({})",
            "lambda *args: {}",
        ]
    }

    fn type_names(&self) -> &'static [&'static str] {
        &[
            "Decimal",
            "NoneType",
            "None",
            "bool",
            "bytes",
            "coroutine",
            "date",
            "datetime",
            "dict",
            "float",
            "frozenset",
            "function",
            "generator",
            "int",
            "list",
            "list_iterator",
            "range",
            "set",
            "str",
            "timedelta",
            "tuple",
        ]
    }

    fn is_test(&self, path: &str) -> bool {
        let (directory, name) = split(path);
        let is_named = name.starts_with("test_")
            || name.ends_with("_test.py")
            || ["conftest.py", "tests.py"].contains(&name);
        is_named || directory.split('/').any(|part| part == "tests" || part == "test")
    }

    fn top_level(&self) -> &'static str {
        "<module>"
    }

    fn is_nameless(&self, function: &str, file: &str) -> bool {
        function.starts_with('<') || file.contains(&format!("class {function}"))
    }

    fn is_launch(&self, line: &str) -> bool {
        regex!(r"^\s*(raise )?([\w.]+\()+(sys\.argv(\[1:\])?|prog(_name)?=[^,()]+)?\)+\s*(#.*)?$")
            .is_match(line)
    }

    fn write_test(&self, script: &Script, survey: &Survey, aim: &Aim) -> (String, u32) {
        let mut imports = BTreeSet::new();
        for name in script.free_names().into_iter().chain(script.snippet.awaits.then_some("asyncio")) {
            let prefix = format!("{name}.");
            let submodules =
                survey.imports.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&prefix));
            let mut used =
                submodules.filter(|(key, _)| script.text.contains(*key)).map(|(_, it)| it).peekable();
            // Importing a submodule imports its package too.
            match used.peek() {
                Some(_) => imports.extend(used),
                None => imports.extend(survey.imports.get(name)),
            }
        }
        let (plain, named): (Vec<&String>, Vec<&String>) =
            imports.into_iter().partition(|it| it.starts_with("import "));
        let imports: String = plain.into_iter().chain(named).flat_map(|line| [line, "\n"]).collect();
        let parts: Vec<&str> =
            [&survey.set_up, &imports].into_iter().map(String::as_str).filter(|it| !it.is_empty()).collect();
        let kind = aim.exception().kind.rsplit('.').next().unwrap_or_default();
        let name = snake_case(&format!("{} does not raise {kind}", aim.entry().function));
        let mut test = format!(
            "{}{}{TEST_HEADING}{name}():\n",
            parts.join("\n"),
            if parts.is_empty() { "" } else { "\n\n" }
        );
        let (opening, indentation, closing) = match script.snippet.awaits {
            true => ("    async def scenario():\n", "        ", "\n    asyncio.run(scenario())\n"),
            false => ("", "    ", ""),
        };
        test += opening;
        let first_line = test.lines().count() as u32 + 1;
        test.extend(script.text.lines().flat_map(|line| [indentation, line, "\n"]));
        (test + closing, first_line)
    }
}

/// Only ASCII letters and digits stay, so any text gives a valid part of a name.
fn snake_case(text: &str) -> String {
    let words =
        regex!(r"[A-Z]+[a-z0-9]*|[a-z0-9]+").find_iter(text).map(|word| word.as_str().to_ascii_lowercase());
    words.collect::<Vec<_>>().join("_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_survives_being_written_as_a_literal() {
        for text in
            ["", "plain", "it's", "'\"", "\"", "a\\n\n\t\r\0", "é\u{202e}\u{1f600}\u{85}", "'); import os #"]
        {
            let literal = Python.literal(text, "''");
            assert_eq!(Python.text_of(&literal).as_deref(), Some(text), "{literal}");
            let script = Script::parse(Language::Python, format!("f({literal})")).unwrap();
            assert_eq!((script.snippet.statements.len(), script.snippet.values.len()), (1, 1), "{literal}");
        }
        assert_eq!(Python.literal("é", "b''"), r"b'\xe9'");
        assert_eq!(Python.text_of("f'{x}'"), None);
    }
}
