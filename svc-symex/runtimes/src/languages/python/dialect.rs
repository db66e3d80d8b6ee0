//! Reads and writes Python literals, and turns a script into a Python test file.

use std::collections::BTreeSet;

use inquest_manifest::split;
use inquest_source::Language;
use inquest_symex_calls::{Dialect, ProjectAnalysis, Script, TargetFailure};

use crate::quoting::{name_parts, quoted, short_escape, unescaped};

pub(super) const TEST_FILE: &str = "test_reproducer.py";
/// The start of the test function. Everything before it in a test file is imports and set-up.
pub(super) const TEST_PREFIX: &str = "def test_";

pub(crate) struct Python;

impl Dialect for Python {
    fn language(&self) -> Language {
        Language::Python
    }

    fn text_of(&self, literal: &str) -> Option<String> {
        let plain = literal.strip_prefix('b').unwrap_or(literal);
        let quote = plain.chars().next().filter(|it| "'\"".contains(*it))?;
        let inside = plain.strip_prefix(quote)?.strip_suffix(quote).filter(|it| !it.starts_with(quote))?;
        unescaped(inside)
    }

    fn literal(&self, text: &str, like: &str) -> String {
        let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
        if like.starts_with('b') {
            let bytes: Vec<u8> = text.chars().map(|letter| u8::try_from(letter).unwrap_or(u8::MAX)).collect();
            let escaped =
                |byte: &u8| if *byte == b'"' { "\"".to_owned() } else { byte.escape_ascii().to_string() };
            return format!("b'{}'", bytes.iter().map(escaped).collect::<String>());
        }
        quoted(text, quote, |code| short_escape(code).unwrap_or_else(|| format!("\\U{code:08x}")))
    }

    fn keyword_argument(&self, name: &str, value: &str) -> Option<String> {
        Some(format!("{name}={value}"))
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

    fn write_test(
        &self,
        script: &Script,
        analysis: &ProjectAnalysis,
        target_failure: &TargetFailure,
    ) -> (String, u32) {
        let mut imports = BTreeSet::new();
        for name in script.free_names().into_iter().chain(script.snippet.awaits.then_some("asyncio")) {
            let prefix = format!("{name}.");
            let submodules =
                analysis.imports.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&prefix));
            let mut used =
                submodules.filter(|(key, _)| script.text.contains(*key)).map(|(_, it)| it).peekable();
            // Importing a submodule imports its package too.
            match used.peek() {
                Some(_) => imports.extend(used),
                None => imports.extend(analysis.imports.get(name)),
            }
        }
        let (plain, named): (Vec<&String>, Vec<&String>) =
            imports.into_iter().partition(|it| it.starts_with("import "));
        let imports: String = plain.into_iter().chain(named).flat_map(|line| [line, "\n"]).collect();
        let parts: Vec<&str> = [&analysis.set_up, &imports]
            .into_iter()
            .map(String::as_str)
            .filter(|it| !it.is_empty())
            .collect();
        let kind = target_failure.exception().kind.rsplit('.').next().unwrap_or_default();
        let name = snake_case(&format!("{} does not raise {kind}", target_failure.entry().function));
        let mut test = format!(
            "{}{}{TEST_PREFIX}{name}():\n",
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

fn snake_case(text: &str) -> String {
    name_parts(text).map(str::to_ascii_lowercase).collect::<Vec<_>>().join("_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_stay_bytes_and_a_string_with_code_has_no_text() {
        assert_eq!(Python.literal("é\"'", "b''"), r#"b'\xe9"\''"#);
        assert_eq!(Python.text_of("f'{x}'"), None);
    }
}
