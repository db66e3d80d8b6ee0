//! How unit tests, integration tests and the examples in documentation are written in Rust.

use super::conventions::{Conventions, Role};
use super::extractor::{Example, scripts};
use super::scope::{Meaning, Scope};
use crate::code::{Code, File};

/// Calls that only wrap, unwrap or convert a test's results.
const TRANSPARENT: [&str; 16] = [
    "Err",
    "Ok",
    "Some",
    "as_ref",
    "as_str",
    "err",
    "expect",
    "into",
    "is_err",
    "is_none",
    "is_ok",
    "is_some",
    "ok",
    "unwrap",
    "unwrap_err",
    "vec!",
];
const FENCE: &str = "```";

/// A file that has tests.
pub struct RustFile<'a> {
    pub file: &'a File,
    /// The test files whose functions this file uses.
    pub helpers: &'a [&'a File],
    /// Whether the whole file is test code, and not only its `#[cfg(test)]` modules.
    pub is_test_code: bool,
    /// Returns the script's name for something that the tests do not declare, or `None` to keep the name.
    pub rename: &'a dyn Fn(&str) -> Option<String>,
    /// Rewrites any string literal as an ordinary one-line literal.
    pub quote: &'a dyn Fn(&str) -> String,
    /// Writes a sample value of a type.
    pub sample: &'a dyn Fn(&str) -> String,
}

/// Converts each example in a source file's documentation, or in a Markdown page, into a test file.
pub fn rust_documentation_tests(text: &str, is_markdown: bool) -> Vec<String> {
    let (mut found, mut open) = (Vec::new(), None::<(bool, String)>);
    for line in text.lines() {
        let comment = ["///", "//!"].iter().find_map(|start| line.trim_start().strip_prefix(start));
        let Some(line) = is_markdown.then_some(line).or(comment) else { continue };
        let line = line.strip_prefix(' ').filter(|_| !is_markdown).unwrap_or(line);
        match (line.trim_start().strip_prefix(FENCE), &mut open) {
            (Some(kind), None) => {
                let is_code =
                    kind.starts_with("rust") || (!is_markdown && ["", "should_panic"].contains(&kind));
                open = Some((is_code && !kind.contains("compile_fail"), String::new()));
            }
            (Some(_), Some((is_code, code))) => {
                match code.contains("fn main(") {
                    _ if !*is_code => {}
                    true => found.push(code.replacen("fn main(", "#[test] fn main(", 1)),
                    false => found.push(format!("#[test]\nfn example() {{\n{code}}}\n")),
                }
                open = None;
            }
            // A line that rustdoc hides is still part of the example.
            (None, Some(_)) if line.trim() == "#" => {}
            (None, Some((_, code))) => {
                code.extend([line.trim_start().strip_prefix("# ").unwrap_or(line), "\n"])
            }
            (None, None) => {}
        }
    }
    found
}

fn is_test(item: Code) -> bool {
    let marks = |attribute: Code| {
        let name = attribute.text().split(['(', ']']).next().unwrap_or_default();
        name.contains("test") || name.ends_with("quickcheck")
    };
    item.kind() == "function_item" && item.attributes().any(marks)
}

fn macro_name(code: Code<'_>) -> Option<&str> {
    code.field("macro").or_else(|| code.called_name().filter(|_| code.is_macro_call())).map(Code::text)
}

fn is_assertion(code: Code) -> bool {
    let starts = ["assert", "dbg", "debug_assert", "eprint", "panic", "print", "unreachable"];
    macro_name(code).is_some_and(|name| starts.iter().any(|start| name.starts_with(start)))
}

impl RustFile<'_> {
    pub fn examples(&self) -> Vec<Example> {
        let mut examples = Vec::new();
        let items = self.helpers.iter().flat_map(|file| file.root().children());
        let functions: Vec<Code> = items.filter(|it| it.kind() == "function_item" && !is_test(*it)).collect();
        self.add_module(self.file.root(), self.is_test_code, &functions, &mut examples);
        examples
    }

    fn add_module<'f>(
        &self,
        module: Code<'f>,
        is_test_code: bool,
        outer: &[Code<'f>],
        examples: &mut Vec<Example>,
    ) {
        let (tests, others): (Vec<Code>, Vec<Code>) =
            module.children().into_iter().partition(|it| is_test(*it));
        let is_shared = |it: &&Code| it.is(it.grammar().definitions) || it.is(&["const_item", "static_item"]);
        let own = others.iter().filter(is_shared).filter(|it| is_test_code || it.is_for_tests());
        let shared: Vec<Code> = outer.iter().chain(own).copied().collect();
        if !tests.is_empty() {
            examples.extend(scripts(self, &shared, &tests));
        }
        for inner in others.into_iter().filter(|it| it.kind() == "mod_item") {
            if let Some(body) = inner.field("body") {
                self.add_module(body, is_test_code || inner.is_for_tests(), &shared, examples);
            }
        }
    }
}

impl<'f> Conventions<'f> for RustFile<'_> {
    fn role(&self, statement: Code<'f>, _: &Scope<'f>) -> Role<'f> {
        let inner = statement.unwrapped();
        let asserts = || inner.descendants().any(is_assertion);
        match inner.kind() {
            _ if is_test(statement) => Role::Test {
                title: statement.field("name").map_or("", Code::text),
                function: statement,
                table: None,
            },
            _ if is_assertion(inner) => Role::Assertion { before: None, expressions: inner.arguments() },
            "attribute_item" if statement.parent().is_some_and(|it| it.kind() == "block") => {
                Role::Parts(Vec::new())
            }
            "extern_crate_declaration" | "inner_attribute_item" | "use_declaration" => {
                Role::Parts(Vec::new())
            }
            // This is how a test that uses `?` ends.
            "call_expression" if inner.text().starts_with("Ok") && inner.text().ends_with("(())") => {
                Role::Parts(Vec::new())
            }
            "if_expression" | "match_expression" if asserts() => {
                let subject = inner.any_field(&["condition", "value"]);
                Role::Assertion {
                    before: None,
                    expressions: subject
                        .map(|it| it.field("value").filter(|_| it.kind() == "let_condition").unwrap_or(it))
                        .into_iter()
                        .collect(),
                }
            }
            "block" if statement.parent().and_then(Code::parent).is_some_and(is_test) => {
                Role::Parts(vec![inner])
            }
            "for_expression" => match inner.field("value").zip(inner.field("body")) {
                // Only tables are unrolled. Any other iterator may run production code lazily, during the loop.
                Some((table, body))
                    if !table.descendants().any(|it| {
                        it.is_call()
                            && !it.is_macro_call()
                            && it.called_name().is_none_or(|it| !it.text().ends_with("iter"))
                    }) && table.kind() != "range_expression" =>
                {
                    Role::Loop { table, key: None, entry: inner.field("pattern"), body }
                }
                _ => Role::Plain,
            },
            _ => Role::Plain,
        }
    }

    fn is_transparent(&self, call: Code<'f>) -> bool {
        let converts_literal = call.receiver().is_some_and(|it| it.is(it.grammar().texts))
            && call.called_name().is_some_and(|it| it.text().starts_with("to_"));
        converts_literal
            || call.text().starts_with("String::from(")
            || call.called_name().is_some_and(|it| TRANSPARENT.contains(&it.text()))
    }

    fn rewrite(&self, code: Code<'f>, print: &mut dyn FnMut(Code<'f>) -> String) -> Option<String> {
        match code.kind() {
            "try_expression" if is_in_test(code) => Some(format!("{}.unwrap()", print(code.first()?))),
            "raw_string_literal" | "string_literal"
                if code.kind() != "string_literal" || code.text().contains('\n') =>
            {
                Some((self.quote)(code.text()))
            }
            "integer_literal" if code.text().bytes().all(|it| it.is_ascii_digit() || it == b'_') => {
                Some(code.text().replace('_', ""))
            }
            "crate" => (self.rename)("crate"),
            "scoped_identifier" | "scoped_type_identifier"
                if code.field("path").is_some_and(|it| it.kind() == "super") =>
            {
                let name = code.field("name")?.text();
                Some((self.rename)(name).unwrap_or_else(|| name.to_owned()))
            }
            "visibility_modifier" => Some(String::new()),
            _ => None,
        }
    }

    fn rename(&self, name: &str) -> Option<String> {
        (self.rename)(name)
    }

    fn parameter(&self, pattern: Code<'f>) -> Meaning<'f> {
        Meaning::Text((self.sample)(pattern.parent().and_then(|it| it.field("type")).map_or("", Code::text)))
    }

    fn missing(&self, _: Option<&str>) -> String {
        "Default::default()".to_owned()
    }

    fn terminator(&self) -> &'static str {
        ";"
    }
}

/// Whether the innermost function around a node is a test, or a helper that is inlined into a test.
fn is_in_test(code: Code) -> bool {
    let mut around = std::iter::successors(code.parent(), |it| it.parent());
    around
        .find(|it| it.is(it.grammar().definitions))
        .is_some_and(|it| is_test(it) || it.descendants().any(is_assertion))
}

#[cfg(test)]
mod tests {
    use inquest_source::Language;

    use super::*;

    fn scripts_of(text: &str, is_test_code: bool) -> Vec<String> {
        let file = &File::parse(Language::Rust, text.to_owned()).unwrap();
        let tests = RustFile {
            helpers: &[],
            file,
            is_test_code,
            rename: &|_| None,
            quote: &str::to_owned,
            sample: &|_| "1".to_owned(),
        };
        tests.examples().into_iter().map(|it| it.script).collect()
    }

    #[test]
    fn calls_inside_macros_are_found_and_a_table_is_unrolled() {
        let text = "pub fn total() {}\n#[cfg(test)]\nmod tests {\nuse super::*;\nconst CODE: &str = \"pen\";\n#[test]\nfn sums() {\n\
            for &(count, sum) in [(1_000, 2), (3, 4)].iter() { assert_eq!(total(vec![CODE], count).unwrap(), Some(sum)); } } }";
        assert_eq!(scripts_of(text, false), ["total(vec![\"pen\"], 1000);\n", "total(vec![\"pen\"], 3);\n"]);
    }

    #[test]
    fn an_example_in_documentation_has_its_hidden_lines() {
        let text = "/// ```text\n/// no code\n/// ```\n/// ```\n/// # use shop::Cart;\n/// # let mut cart = Cart::parse(\"a\")?;\n\
            /// cart.add(2);\n/// assert!(cart.total() > 1);\n/// # Ok::<(), Error>(())\n/// ```\npub struct Cart;";
        let [example] = &rust_documentation_tests(text, false)[..] else { panic!("it has one example") };
        let last = "let mut cart = Cart::parse(\"a\").unwrap();\ncart.add(2);\ncart.total();\n";
        assert_eq!(scripts_of(example, true).last().unwrap(), last);
    }

    #[test]
    fn a_raw_string_in_documentation_keeps_its_closing_delimiter() {
        let text = "/// ```\n/// #\n/// parse(\n///     r#\"a\"#\n/// );\n/// ```\npub fn parse() {}";
        let expected = "#[test]\nfn example() {\nparse(\n    r#\"a\"#\n);\n}\n";
        assert_eq!(rust_documentation_tests(text, false), [expected]);
    }
}
