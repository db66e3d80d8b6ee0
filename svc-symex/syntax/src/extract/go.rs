//! How tests, examples and fuzz targets are written in Go.

use std::collections::{BTreeMap, BTreeSet};

use super::conventions::{Conventions, Role};
use super::extractor::{Example, scripts};
use super::scope::{Meaning, Scope};
use crate::code::{Code, File};

const TEST_PREFIXES: [&str; 3] = ["Example", "Fuzz", "Test"];
/// The packages whose functions assert or print.
const ASSERTERS: [&str; 7] = ["assert", "gomega", "is", "log", "qt", "require", "tt"];
/// The packages whose functions only compare, convert or format a test's results.
const TRANSPARENT_PACKAGES: [&str; 7] = ["bytes", "cmp", "errors", "fmt", "math", "reflect", "strings"];
const TRANSPARENT_FUNCTIONS: [&str; 8] = ["cap", "float64", "int", "int64", "len", "make", "new", "string"];

/// The test files of one directory.
pub struct GoPackage<'a> {
    pub files: &'a [File],
    /// The qualified form of each name that the package declares, if the script is outside the package.
    pub qualified: &'a BTreeMap<String, String>,
    /// The names under which the files import the package that the script is in.
    pub own_names: &'a BTreeSet<String>,
    /// Rewrites a raw string as an ordinary string literal.
    pub quote: &'a dyn Fn(&str) -> String,
    /// Writes a sample value of a type.
    pub sample: &'a dyn Fn(&str) -> String,
}

/// The alias, if any, and the path of each import.
pub fn go_imports(file: &File) -> Vec<(Option<&str>, &str)> {
    let declarations = file.root().children().into_iter().filter(|it| it.kind() == "import_declaration");
    let specs = declarations.flat_map(Code::descendants).filter(|it| it.kind() == "import_spec");
    specs
        .filter_map(|it| {
            Some((it.field("name").map(Code::text), it.field("path")?.text().trim_matches(['"', '`'])))
        })
        .collect()
}

impl GoPackage<'_> {
    pub fn examples(&self) -> Vec<Example> {
        let all = self.files.iter().flat_map(|file| file.root().children());
        let declarations =
            all.filter(|it| it.kind().ends_with("_declaration") && it.kind() != "import_declaration");
        let (tests, shared): (Vec<Code>, Vec<Code>) = declarations.partition(|it| is_test(*it));
        let shared: Vec<Code> =
            shared.into_iter().filter(|it| !name_of(*it).starts_with("Benchmark")).collect();
        scripts(self, &shared, &tests)
    }
}

fn name_of(declaration: Code<'_>) -> &str {
    declaration.field("name").map_or("", Code::text)
}

fn is_test(declaration: Code) -> bool {
    let name = name_of(declaration);
    declaration.kind().ends_with("_declaration")
        && name != "TestMain"
        && TEST_PREFIXES.iter().any(|it| name.starts_with(it))
}

fn is_assertion(call: Code, scope: &Scope) -> bool {
    let (head, name) = (call.head().text(), call.called_name().map_or("", Code::text));
    let is_package = scope.get(head).is_none();
    call.is_call()
        && ((scope.is_handle(head) && name != "TempDir")
            || (is_package && ASSERTERS.contains(&head) && head != name)
            || (is_package && ["Expect", "So"].contains(&head))
            || (is_package
                && ["fmt", "panic", "println"].contains(&head)
                && (head == name || name.starts_with("Print"))))
}

impl<'f> Conventions<'f> for GoPackage<'_> {
    fn role(&self, statement: Code<'f>, scope: &Scope<'f>) -> Role<'f> {
        let call = statement.unwrapped();
        let asserts = |it: Code<'f>| it.descendants().any(|it| is_assertion(it, scope));
        let function = call.arguments().pop().filter(|it| it.kind() == "func_literal");
        match statement.kind() {
            _ if is_test(statement) => {
                Role::Test { title: name_of(statement), function: statement, table: None }
            }
            // Several frameworks take a test or a group of tests as a closure.
            _ if let Some(function) = function.filter(|it| asserts(*it) && !is_assertion(call, scope)) => {
                let title = call
                    .arguments()
                    .first()
                    .filter(|it| it.is(it.grammar().texts))
                    .map_or("", |it| it.text());
                Role::Test { title, function, table: None }
            }
            _ if is_assertion(call, scope) => match (function, call.called_name().map(Code::text)) {
                (Some(function), Some("Run" | "Fuzz")) => Role::Test { title: "", function, table: None },
                (_, Some("Cleanup" | "Skip" | "Skipf")) => Role::Parts(Vec::new()),
                _ => Role::Assertion {
                    before: None,
                    expressions: call.chain().into_iter().flat_map(Code::arguments).collect(),
                },
            },
            "if_statement" | "expression_switch_statement" if asserts(statement) => {
                let expressions = statement.any_field(&["condition", "value"]).into_iter().collect();
                Role::Assertion { before: statement.field("initializer"), expressions }
            }
            "defer_statement" if statement.descendants().any(|it| it.text() == "recover") => {
                Role::Parts(Vec::new())
            }
            "block" => Role::Parts(vec![statement]),
            // A loop's variable is often copied for a closure, as in `tc := tc`.
            "short_var_declaration"
                if statement.field("left").map(Code::text) == statement.field("right").map(Code::text) =>
            {
                Role::Parts(Vec::new())
            }
            "for_statement" => {
                let clause = statement.first().filter(|it| it.kind() == "range_clause");
                let names = clause.and_then(|it| it.field("left")).map(Code::children).unwrap_or_default();
                match clause.and_then(|it| it.field("right")).zip(statement.field("body")) {
                    Some((table, body)) => {
                        Role::Loop { table, key: names.first().copied(), entry: names.get(1).copied(), body }
                    }
                    None => Role::Plain,
                }
            }
            _ => Role::Plain,
        }
    }

    fn is_transparent(&self, call: Code<'f>) -> bool {
        let callee = call.callee().map_or("", Code::text);
        TRANSPARENT_FUNCTIONS.contains(&callee)
            || callee
                .split_once('.')
                .is_some_and(|(package, name)| TRANSPARENT_PACKAGES.contains(&package) && !name.contains('('))
    }

    fn rewrite(&self, code: Code<'f>, print: &mut dyn FnMut(Code<'f>) -> String) -> Option<String> {
        let (package, name) = code.member().or(code.field("package").zip(code.field("name"))).unzip();
        match code.kind() {
            _ if package.is_some_and(|it| self.own_names.contains(it.text())) => {
                name.map(|it| it.text().to_owned())
            }
            // The name after the dot belongs to another package, so it is not renamed.
            "qualified_type" => Some(format!("{}.{}", print(package?), name?.text())),
            "raw_string_literal" if code.text().contains(['\n', '\t']) => Some((self.quote)(code.text())),
            _ => None,
        }
    }

    fn rename(&self, name: &str) -> Option<String> {
        self.qualified.get(name).cloned()
    }

    fn parameter(&self, pattern: Code<'f>) -> Meaning<'f> {
        match pattern.parent().and_then(|it| it.field("type")).map_or("", Code::text) {
            annotation if annotation.contains("testing.") || annotation.ends_with(".C") => Meaning::Handle,
            annotation => Meaning::Text((self.sample)(annotation)),
        }
    }

    fn missing(&self, annotation: Option<&str>) -> String {
        match annotation.unwrap_or("any") {
            "string" => "\"\"".to_owned(),
            "bool" => "false".to_owned(),
            "int" => "0".to_owned(),
            it if ["*", "[]", "any", "error", "func", "interface", "map["]
                .iter()
                .any(|start| it.starts_with(start)) =>
            {
                "nil".to_owned()
            }
            other => format!("*new({})", self.rename(other).as_deref().unwrap_or(other)),
        }
    }

    fn terminator(&self) -> &'static str {
        ""
    }
}

#[cfg(test)]
mod tests {
    use inquest_source::Language;

    use super::*;

    fn scripts_of(text: &str) -> Vec<String> {
        let package = GoPackage {
            files: &[File::parse(Language::Go, format!("package cart\n{text}")).unwrap()],
            qualified: &["Total", "Cart"].map(|name| (name.to_owned(), format!("cart.{name}"))).into(),
            own_names: &BTreeSet::new(),
            quote: &|raw| format!("{:?}", raw.trim_matches('`')),
            sample: &|_| "1".to_owned(),
        };
        package.examples().into_iter().map(|it| it.script).collect()
    }

    #[test]
    fn a_table_is_unrolled_with_zero_values_for_omitted_fields() {
        let test = "func TestTotal(t *testing.T) {\n\
            cases := []struct{ code string; count int }{{\"pen\", 2}, {code: `a\nb`}}\n\
            for _, tc := range cases { t.Run(tc.code, func(t *testing.T) {\n\
            if got := Total(tc.code, tc.count); got != 3 { t.Errorf(\"got %d\", got) } }) } }";
        assert_eq!(
            scripts_of(test),
            ["got := cart.Total(\"pen\", 2)\n", "got := cart.Total(\"a\\nb\", 0)\n"]
        );
    }

    #[test]
    fn a_helper_is_inlined_and_a_script_includes_its_dependencies() {
        let test = "type item struct{ Total int }\n\
            func check(t *testing.T, c Cart) {\n\tif c.Sum() != 1 { t.Fatal() }\n}\n\
            func TestSum(t *testing.T) {\nother := 1\nvar c Cart\nc.Add(item{Total: 2})\ncheck(t, c)\n}";
        let last = "type item struct{ Total int }\nvar c cart.Cart\nc.Add(item{Total: 2})\nc.Sum()\n";
        assert!(scripts_of(test).contains(&last.to_owned()), "{:#?}", scripts_of(test));
    }
}
