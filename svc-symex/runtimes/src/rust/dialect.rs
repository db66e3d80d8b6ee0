//! How the search's scripts and tests are written in Rust.

use std::collections::BTreeSet;

use inquest_manifest::{join, split};
use inquest_proto::v1::{RegressionFile, TestCommand};
use inquest_source::Language;
use inquest_stacktrace::Format;
use inquest_symex_calls::{Aim, Dialect, Runner, Script, Survey};

use super::heading::{Heading, Place};
use super::programs;
use super::toolchain::RustToolchain;
use crate::probed::{Probed, provided};
use crate::quoting::{name_parts, names_in, quoted, unescaped};
use crate::{ConcolicEngine, Error, Scripting, Setting, Workspace, quote};

pub(super) const TEST_FILE: &str = "reproducer.rs";

pub(crate) struct Rust;

impl Scripting for Rust {
    fn format(&self) -> Format {
        Format::Rust
    }

    fn test_file(&self) -> &'static str {
        TEST_FILE
    }

    fn framework(&self, test: &str) -> (&'static str, TestCommand) {
        let heading = Heading::of(test);
        let cargo = format!("{} cargo test {}", heading.variables("DEV"), heading.options());
        let (path, command) = match &heading.place {
            Place::Outside(package) => (
                join(package, &format!("tests/{TEST_FILE}")),
                format!("cd {} && {cargo} --test reproducer", quote(format!("./{package}"))),
            ),
            Place::Inside(file) => {
                let [directory, name] = [split(file).0, split(file).1].map(|it| quote(format!("./{it}")));
                let targets = "$([ -f \"$(dirname \"$(cargo locate-project --message-format plain)\")/src/lib.rs\" ] && echo --lib) --bins";
                (
                    join(split(file).0, &format!("{TEST_FILE}.txt")),
                    format!(
                        "cd {directory} && cat {TEST_FILE}.txt >>{name} && {cargo} {targets} reproducer::"
                    ),
                )
            }
        };
        ("cargo test", TestCommand { command, files: [(path, test.into())].into(), ..TestCommand::default() })
    }

    fn regression_test(&self, test: &str, id: &str, _: &Workspace) -> RegressionFile {
        match Heading::of(test).place {
            Place::Outside(package) => RegressionFile {
                path: join(&package, &format!("tests/regression_{id}.rs")),
                text: test.to_owned(),
            },
            Place::Inside(path) => {
                let module = test.split_once("#[cfg(test)]\nmod reproducer {").map_or(test, |(_, body)| body);
                RegressionFile { path, text: format!("\n#[cfg(test)]\nmod regression_{id} {{{module}") }
            }
        }
    }

    fn start<'a>(
        &self,
        workspace: Workspace,
        setting: Setting<'a>,
        engine: Option<Box<dyn ConcolicEngine + 'a>>,
    ) -> Result<Box<dyn Runner + 'a>, Error> {
        let mut artifact = provided(workspace, setting, "cargo", false)?;
        let toolchain = RustToolchain::new(&mut artifact, setting, engine)?;
        Ok(Box::new(Probed::new(artifact, toolchain)))
    }
}

impl Dialect for Rust {
    fn language(&self) -> Language {
        Language::Rust
    }

    fn is_compiled(&self) -> bool {
        true
    }

    /// A string of bytes has a text only if it is UTF-8.
    fn text_of(&self, literal: &str) -> Option<String> {
        let plain = literal.trim_start_matches('b');
        if let Some(raw) = plain.strip_prefix('r') {
            return Some(raw.trim_matches('#').strip_prefix('"')?.strip_suffix('"')?.replace("\r\n", "\n"));
        }
        let quote = plain.chars().next().filter(|it| "'\"".contains(*it))?;
        let usual = regex!(r"\\\r?\n\s*|\\.").replace_all(
            plain.strip_prefix(quote)?.strip_suffix(quote)?,
            |found: &regex::Captures| match &found[0] {
                "\\0" => "\\x00".to_owned(),
                escape if escape.contains('\n') => String::new(),
                escape => escape.to_owned(),
            },
        );
        let text = unescaped(&usual)?;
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

    fn write_test(&self, script: &Script, survey: &Survey, aim: &Aim) -> (String, u32) {
        // An error that the last call returns is no failure, at any commit.
        let body =
            regex!(r#"\.(?:unwrap\(\)|unwrap_err\(\)|expect\("[^"]*"\));\n$"#).replace(&script.text, ";\n");
        let helper = survey.imports.get(programs::HELPER_KEY).map_or("", String::as_str);
        let declared: Vec<&str> = script.snippet.declared.iter().map(|name| script.at(name)).collect();
        let mut imports = BTreeSet::new();
        for code in [helper, &body] {
            for (name, follows_dot) in names_in(code) {
                let follows_path = code[..name.as_ptr().addr() - code.as_ptr().addr()].ends_with("::");
                imports.extend(match follows_dot || follows_path {
                    true => survey.imports.get(&format!(".{name}")),
                    false => survey.imports.get(name).filter(|_| {
                        !declared.contains(&name)
                            || name.starts_with(char::is_lowercase) && code.contains(&format!("{name}("))
                    }),
                });
            }
        }
        let is_inside = matches!(Heading::of(&survey.set_up).place, Place::Inside(_));
        let imports: String = is_inside
            .then_some("use super::*;")
            .into_iter()
            .chain(imports.into_iter().map(String::as_str))
            .flat_map(|line| [line, "\n"])
            .collect();
        let name: String = name_parts(&aim.entry().function).map(|word| word.to_lowercase() + "_").collect();
        let opening = if script.snippet.awaits { "#[tokio::test]\nasync fn" } else { "#[test]\nfn" };
        let start = format!(
            "{imports}{}{helper}{opening} {}does_not_panic() {{\n",
            if imports.is_empty() { "" } else { "\n" },
            name.trim_start_matches(|it: char| it.is_ascii_digit())
        );
        let (first_line, test) = (
            survey.set_up.lines().count() + start.lines().count() + 1,
            format!("{start}{}}}\n", indented(&body)),
        );
        match is_inside {
            true => (
                format!("{}#[cfg(test)]\nmod reproducer {{\n{}}}\n", survey.set_up, indented(&test)),
                first_line as u32 + 2,
            ),
            false => (format!("{}{test}", survey.set_up), first_line as u32),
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
