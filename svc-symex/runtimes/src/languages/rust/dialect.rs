//! Reads and writes Rust literals, and turns a script into a Rust test.

use std::collections::BTreeSet;

use inquest_source::Language;
use inquest_symex_calls::{Dialect, ProjectAnalysis, Script, TargetFailure};

use super::header::{Header, Placement};
use crate::quoting::{name_parts, names_in, quoted, unescaped};

pub(super) const TEST_FILE: &str = "reproducer.rs";
/// The key in the table of imports for the helper function of a test that starts a program.
pub(super) const HELPER_KEY: &str = "run()";

pub(crate) struct Rust;

impl Dialect for Rust {
    fn language(&self) -> Language {
        Language::Rust
    }

    fn is_compiled(&self) -> bool {
        true
    }

    /// Returns `None` for a byte string that is not UTF-8.
    fn text_of(&self, literal: &str) -> Option<String> {
        let plain = literal.trim_start_matches('b');
        if let Some(raw) = plain.strip_prefix('r') {
            return Some(raw.trim_matches('#').strip_prefix('"')?.strip_suffix('"')?.replace("\r\n", "\n"));
        }
        let quote = plain.chars().next().filter(|it| "'\"".contains(*it))?;
        let normalized = regex!(r"\\\r?\n\s*|\\.").replace_all(
            plain.strip_prefix(quote)?.strip_suffix(quote)?,
            |found: &regex::Captures| match &found[0] {
                "\\0" => "\\x00".to_owned(),
                escape if escape.contains('\n') => String::new(),
                escape => escape.to_owned(),
            },
        );
        let text = unescaped(&normalized)?;
        match plain.len() == literal.len() {
            true => Some(text),
            false => String::from_utf8(text.chars().map(|it| it as u8).collect()).ok(),
        }
    }

    fn literal(&self, text: &str, like: &str) -> String {
        match like.starts_with('b') {
            true => format!("b\"{}\"", text.as_bytes().escape_ascii()),
            false => quoted(text, '"', |code| format!("\\u{{{code:x}}}")),
        }
    }

    fn empty_statement(&self) -> &'static str {
        ""
    }

    fn conversions(&self) -> &'static [&'static str] {
        &["&{}", "Some({})", "None", "{}.repeat(100)", "{}.into()", "-{}"]
    }

    fn type_names(&self) -> &'static [&'static str] {
        &[]
    }

    fn is_test(&self, path: &str) -> bool {
        path == TEST_FILE || regex!(r"(^|/)(benches|examples|fuzz|tests?)/|(^|/|_)tests?\.rs$").is_match(path)
    }

    fn write_test(
        &self,
        script: &Script,
        analysis: &ProjectAnalysis,
        target_failure: &TargetFailure,
    ) -> (String, u32) {
        // Drop a final `unwrap` or `expect`: an error returned by the last call is not a failure at any commit.
        let body =
            regex!(r#"\.(?:unwrap\(\)|unwrap_err\(\)|expect\("[^"]*"\));\n$"#).replace(&script.text, ";\n");
        let helper = analysis.imports.get(HELPER_KEY).map_or("", String::as_str);
        let declared: Vec<&str> = script.snippet.declared.iter().map(|name| script.at(name)).collect();
        let mut imports = BTreeSet::new();
        for code in [helper, &body] {
            for (name, follows_dot) in names_in(code) {
                let follows_path = code[..name.as_ptr().addr() - code.as_ptr().addr()].ends_with("::");
                imports.extend(match follows_dot || follows_path {
                    true => analysis.imports.get(&format!(".{name}")),
                    false => analysis.imports.get(name).filter(|_| {
                        !declared.contains(&name)
                            || name.starts_with(char::is_lowercase) && code.contains(&format!("{name}("))
                    }),
                });
            }
        }
        let is_inside = matches!(Header::of(&analysis.set_up).placement, Placement::Unit(_));
        let imports: String = is_inside
            .then_some("use super::*;")
            .into_iter()
            .chain(imports.into_iter().map(String::as_str))
            .flat_map(|line| [line, "\n"])
            .collect();
        let name: String =
            name_parts(&target_failure.entry().function).map(|word| word.to_lowercase() + "_").collect();
        let opening = if script.snippet.awaits { "#[tokio::test]\nasync fn" } else { "#[test]\nfn" };
        let start = format!(
            "{imports}{}{helper}{opening} {}does_not_panic() {{\n",
            if imports.is_empty() { "" } else { "\n" },
            name.trim_start_matches(|it: char| it.is_ascii_digit())
        );
        let (first_line, test) = (
            analysis.set_up.lines().count() + start.lines().count() + 1,
            format!("{start}{}}}\n", indented(&body)),
        );
        match is_inside {
            true => (
                format!("{}#[cfg(test)]\nmod reproducer {{\n{}}}\n", analysis.set_up, indented(&test)),
                first_line as u32 + 2,
            ),
            false => (format!("{}{test}", analysis.set_up), first_line as u32),
        }
    }
}

fn indented(text: &str) -> String {
    text.lines().flat_map(|line| [if line.is_empty() { "" } else { "    " }, line, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn raw_strings_byte_strings_and_continued_lines_are_read() {
        for (literal, text) in
            [("r#\"a\\\"\"#", "a\\\""), ("b\"\\xc3\\xa9\\0\"", "é\0"), ("\"a\\\n    b\\\\0\"", "ab\\0")]
        {
            assert_eq!(Rust.text_of(literal).as_deref(), Some(text));
            assert_eq!(Rust.text_of(&Rust.literal(text, literal)).as_deref(), Some(text));
        }
    }
}
