//! Reads and writes Java literals, and turns a script into a Java test class.

use std::collections::BTreeSet;

use inquest_source::Language;
use inquest_symex_calls::{Dialect, ProjectAnalysis, Script, TargetFailure};
use inquest_symex_syntax::StatementSpan;

use crate::instrumented::placement::{directory_of, placement_comment};
use crate::quoting::{name_parts, names_in, quoted, unescaped};

pub(super) const CLASS: &str = "ReproducerTest";
pub(super) const TEST_FILE: &str = "ReproducerTest.java";
/// The key in the table of imports for the line that imports the `@Test` annotation.
pub(super) const TEST_ANNOTATION: &str = "@Test";
const INDENT: &str = "    ";

pub(crate) struct Jvm;

/// The first lines of a test file in `directory`: the placement comment and the package declaration.
pub(super) fn header(directory: &str, package: &str) -> String {
    let is_plain = regex!(r"^[\w.]+$").is_match(package);
    placement_comment(directory) + &if is_plain { format!("package {package};\n\n") } else { String::new() }
}

pub(super) fn package_of(test: &str) -> &str {
    regex!(r"(?m)^package ([\w.]+);").captures(test).map_or("", |found| found.extract::<1>().1[0])
}

/// The directory of the module that a test belongs to.
pub(super) fn module_of(test: &str) -> &str {
    directory_of(test).split_once("src/test/java").map_or("", |(module, _)| module.trim_end_matches('/'))
}

impl Dialect for Jvm {
    fn language(&self) -> Language {
        Language::Java
    }

    fn is_compiled(&self) -> bool {
        true
    }

    fn text_of(&self, literal: &str) -> Option<String> {
        let quote = literal.chars().next().filter(|it| "'\"".contains(*it))?;
        let inside = literal.strip_prefix(quote)?.strip_suffix(quote)?;
        let escapes = regex!(r"\\u([dD][89abAB]\w\w)\\u([dD]\w\w\w)|\\([0-3]?[0-7]{1,2})|\\.");
        let normalized = escapes.replace_all(inside, |found: &regex::Captures| {
            let number = |group: usize, radix| {
                found.get(group).and_then(|it| u32::from_str_radix(it.as_str(), radix).ok())
            };
            let paired = number(1, 16)
                .zip(number(2, 16))
                .map(|(high, low)| 0x10000 + ((high & 0x3ff) << 10 | low & 0x3ff));
            let named = [("\\b", 8), ("\\f", 12), ("\\s", 32)]
                .into_iter()
                .find(|it| it.0 == &found[0])
                .map(|it| it.1);
            paired
                .or(number(3, 8))
                .or(named)
                .map_or_else(|| found[0].to_owned(), |code| format!("\\U{code:08x}"))
        });
        unescaped(&normalized)
    }

    /// Writes only ASCII, since a build may read its sources in any encoding.
    fn literal(&self, text: &str, _: &str) -> String {
        let escaped = |letter: char| {
            letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect::<String>()
        };
        let literal = quoted(text, '"', |code| char::from_u32(code).map(escaped).unwrap_or_default());
        if literal.is_ascii() {
            literal
        } else {
            literal.chars().map(|it| if it.is_ascii() { it.to_string() } else { escaped(it) }).collect()
        }
    }

    fn empty_statement(&self) -> &'static str {
        ""
    }

    fn conversions(&self) -> &'static [&'static str] {
        &["null", "null", "Arrays.asList({})", "new Object[] {{}}", "{}.toString()"]
    }

    fn type_names(&self) -> &'static [&'static str] {
        &[
            "ArrayList",
            "BigDecimal",
            "BigInteger",
            "Boolean",
            "Double",
            "HashMap",
            "Integer",
            "Long",
            "String",
        ]
    }

    fn is_test(&self, path: &str) -> bool {
        path == TEST_FILE || regex!(r"(^|/)src/(\w*[tT]est\w*|it|jmh)/|^tests?/").is_match(path)
    }

    fn write_test(
        &self,
        script: &Script,
        analysis: &ProjectAnalysis,
        target_failure: &TargetFailure,
    ) -> (String, u32) {
        let (members, body) = sections(script);
        let declared: Vec<&str> = script.snippet.declared.iter().map(|name| script.at(name)).collect();
        let free = names_in(&members)
            .chain(names_in(&body))
            .filter(|(name, follows_dot)| !follows_dot && !declared.contains(name));
        let imports: BTreeSet<&String> = free
            .map(|it| it.0)
            .chain([TEST_ANNOTATION])
            .filter_map(|name| analysis.imports.get(name))
            .collect();
        let imports: String = imports.into_iter().flat_map(|line| [line, "\n"]).collect();
        let public = if imports.contains("jupiter") { "" } else { "public " };
        let words = name_parts(&target_failure.entry().function).chain(["Does", "Not", "Throw"]);
        let name: String = words
            .enumerate()
            .map(|(at, word)| if at == 0 { word.to_lowercase() } else { word.to_owned() })
            .collect();
        let start = format!(
            "{}{imports}\n{public}class {CLASS} {{\n{}{INDENT}@Test\n{INDENT}{public}void {}() throws Exception {{\n",
            analysis.set_up,
            indented(&members, 1),
            name.trim_start_matches(|it: char| it.is_ascii_digit())
        );
        let first_line =
            (start.lines().count() + 1 + body.lines().count()).saturating_sub(script.text.lines().count());
        (format!("{start}{}{INDENT}}}\n}}\n", indented(&body, 2)), first_line as u32)
    }
}

/// Splits a script into class members and the body of the test method. Classes, methods and the variables that methods
/// use become members. It also fixes redeclared variables, which mutations introduce and Java rejects.
fn sections(script: &Script) -> (String, String) {
    let steps: Vec<&StatementSpan> = script.steps().filter(|step| step.indentation == 0).collect();
    let name_of = |step: &StatementSpan| step.binds.first().map(|name| script.at(name));
    let (mut is_member, mut used) = (vec![false; steps.len()], BTreeSet::new());
    let is_wanted = |step: &StatementSpan, used: &BTreeSet<&str>| {
        step.is_definition || (declares(step) && name_of(step).is_some_and(|it| used.contains(it)))
    };
    while let Some(at) = (0..steps.len()).find(|at| !is_member[*at] && is_wanted(steps[*at], &used)) {
        is_member[at] = true;
        // A nested class is static, so it cannot use the variables.
        used.extend(
            script
                .snippet
                .names
                .iter()
                .filter(|it| steps[at].bytes.contains(&it.start) && !is_class(script.at(&steps[at].bytes)))
                .map(|it| script.at(it)),
        );
    }
    let (mut members, mut body, mut seen, mut bare) =
        (String::new(), String::new(), BTreeSet::new(), Vec::new());
    for (step, is_member) in steps.iter().zip(is_member) {
        let (text, name) = (script.at(&step.bytes), name_of(step).unwrap_or_default());
        let is_new = !declares(step) || seen.insert(name);
        let from = |at: usize| &script.text[at..step.bytes.end];
        let is_read =
            script.snippet.names.iter().any(|it| it.start >= step.bytes.end && script.at(it) == name);
        let is_call = |value: &&std::ops::Range<usize>| {
            script
                .snippet
                .lists
                .iter()
                .any(|list| list.call.as_ref().is_some_and(|call| call.bytes == **value))
        };
        match step.value.as_ref() {
            _ if is_member && step.is_definition => members.extend([
                &*regex!(r"(?m)^((?:@\S+ )*)((?:abstract )?class )").replace(text, "${1}static $2"),
                "\n",
            ]),
            _ if is_member && is_new => members += text,
            // Move the declaration of a variable without an initial value to where it is first used.
            None if declares(step) && step.binds.len() == 1 => {
                bare.extend(is_new.then(|| (name, &script.text[step.bytes.start..step.binds[0].start])))
            }
            Some(value) if !step.binds.is_empty() && !is_read && !used.contains(name) && is_call(&value) => {
                body += from(value.start)
            }
            _ if !is_new => body += from(step.binds[0].start),
            _ => {
                let is_first = |it: &(&str, &str)| {
                    script
                        .snippet
                        .names
                        .iter()
                        .any(|name| step.bytes.contains(&name.start) && script.at(name) == it.0)
                };
                let (merged, apart): (Vec<_>, Vec<_>) =
                    bare.extract_if(.., |it| is_first(it)).partition(|it| it.0 == name);
                body.extend(apart.iter().map(|(name, kind)| format!("{kind}{name};\n")));
                body.extend(merged.iter().map(|it| it.1).chain([text]));
            }
        }
    }
    let gap = if members.is_empty() || members.ends_with("\n\n") { "" } else { "\n" };
    (members + gap, body)
}

/// Whether a statement declares a variable. In a declaration, a type precedes the name.
fn declares(step: &StatementSpan) -> bool {
    !step.is_definition
        && step.body.is_none()
        && step.binds.first().is_some_and(|name| name.start > step.bytes.start)
}

fn is_class(definition: &str) -> bool {
    regex!(r"(?m)^(?:@\S+ )*(?:abstract )?(?:class|enum|@?interface|record) ").is_match(definition)
}

fn indented(text: &str, depth: usize) -> String {
    text.lines()
        .map(|line| format!("{}{line}\n", INDENT.repeat(if line.is_empty() { 0 } else { depth })))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_fixed_where_the_compiler_would_reject_it() {
        let text = "class A {}\nPage page = new Page();\nString f() { return page.text(); }\nCart cart;\ncart = new Cart();\n\
            Cart cart = cart.copy();\nint total = cart.total(f());\n";
        let (members, body) = sections(&Script::parse(Language::Java, text.to_owned()).unwrap());
        assert_eq!(
            members,
            "static class A {}\n\nPage page = new Page();\nString f() { return page.text(); }\n\n"
        );
        assert_eq!(body, "Cart cart = new Cart();\ncart = cart.copy();\ncart.total(f());\n");
    }

    #[test]
    fn the_escapes_that_only_java_has_are_read() {
        assert_eq!(Jvm.text_of(r#""\0\101\f\\f\ud83d\ude00""#).unwrap(), "\0A\u{c}\\f\u{1f600}");
    }
}
