//! How tests are written in Java, for JUnit 3 to 5 and TestNG.

use super::conventions::{Conventions, Role};
use super::extractor::{Example, scripts};
use super::scope::{Meaning, Scope};
use crate::code::{Code, File};

/// Name prefixes of the methods that assert, print or serve only the test framework.
const ASSERTERS: [&str; 7] = ["assert", "assume", "catchThrowable", "expect", "fail", "print", "verify"];
/// The classes whose methods only convert or collect a test's results.
const TRANSPARENT_CLASSES: [&str; 8] =
    ["Arrays", "Collections", "Integer", "List", "Long", "Math", "Objects", "String"];
const TRANSPARENT_METHODS: [&str; 6] = ["equalTo", "getClass", "getMessage", "is", "not", "trim"];
/// A helper class that is longer than this is not copied into a script.
const MAX_HELPER_BYTES: usize = 2500;

/// A file of tests.
pub struct JavaClass<'a> {
    pub file: &'a File,
    /// The other test files that this file refers to.
    pub others: &'a [&'a File],
    /// Rewrites a text block as an ordinary string literal.
    pub quote: &'a dyn Fn(&str) -> String,
    /// Writes a sample value of a type.
    pub sample: &'a dyn Fn(&str) -> String,
}

/// What each import names, such as `java.util.List` or `static shop.Cart.*`.
pub fn java_imports(file: &File) -> Vec<&str> {
    let imports = file.root().children().into_iter().filter(|it| it.kind() == "import_declaration");
    imports.map(|it| it.text().trim_start_matches("import").trim_end_matches(';').trim()).collect()
}

fn types_of(file: &File) -> impl Iterator<Item = Code<'_>> {
    file.root().children().into_iter().filter(|it| it.is(it.grammar().definitions))
}

fn members_of(class: Code) -> Vec<Code> {
    class.field("body").map(Code::children).unwrap_or_default()
}

fn name_of(declaration: Code<'_>) -> &str {
    declaration.field("name").map_or("", Code::text)
}

fn annotations(declaration: Code<'_>) -> impl Iterator<Item = &str> {
    let modifiers = declaration.first().filter(|it| it.kind() == "modifiers");
    modifiers.map(Code::children).unwrap_or_default().into_iter().map(name_of)
}

fn is_test(member: Code) -> bool {
    let is_junit_3 = name_of(member).starts_with("test") && member.text().starts_with("public void");
    member.is(&["class_declaration", "method_declaration"])
        && (is_junit_3 || annotations(member).any(|it| it.ends_with("Test") || it == "Nested"))
}

fn is_set_up(member: Code) -> bool {
    member.kind() == "method_declaration"
        && (name_of(member) == "setUp" || annotations(member).any(|it| it.starts_with("Before")))
}

fn is_type(member: Code) -> bool {
    member.is(member.grammar().definitions) && !member.is(&["constructor_declaration", "method_declaration"])
}

fn is_assertion(call: Code, scope: &Scope) -> bool {
    let asserts = |link: Code| {
        let name = link.called_name().map_or("", Code::text);
        // The test's own helpers are inlined instead, and a method called on a variable is production code.
        let is_declared = scope.get(link.head().text()).is_some();
        let is_product_method = name.starts_with("print") && link.head().text() != "System";
        !is_declared && !is_product_method && ASSERTERS.iter().any(|it| name.starts_with(it))
    };
    call.chain().into_iter().find(|link| link.is_call()).is_some_and(asserts)
}

impl JavaClass<'_> {
    pub fn examples(&self) -> Vec<Example> {
        let Some(class) = types_of(self.file).find(|it| members_of(*it).into_iter().any(is_test)) else {
            return Vec::new();
        };
        let others: Vec<Code> = self
            .others
            .iter()
            .flat_map(|file| types_of(file))
            .chain(types_of(self.file).filter(|it| *it != class))
            .collect();
        let base = |class: &Code| {
            let name = class.field("superclass")?.text().trim_start_matches("extends").trim();
            others.iter().copied().find(|it| name_of(*it) == name)
        };
        let lineage: Vec<Code> = std::iter::successors(Some(class), base).take(others.len() + 1).collect();
        let (mut shared, mut set_ups) = (Vec::<Code>::new(), Vec::new());
        for class in &lineage {
            let members = members_of(*class).into_iter().filter(|it| !is_test(*it));
            let (own_set_ups, mut own): (Vec<Code>, Vec<Code>) = members.partition(|it| is_set_up(*it));
            let is_overridden = |member: &Code| shared.iter().any(|it| name_of(*it) == name_of(*member));
            own.retain(|it| {
                it.kind() == "field_declaration" || (it.field("body").is_some() && !is_overridden(it))
            });
            shared.extend(own);
            set_ups.splice(0..0, own_set_ups);
        }
        for other in others.iter().filter(|it| !lineage.contains(it)) {
            let nested = members_of(*other).into_iter().filter(|it| is_type(*it));
            for member in nested.chain([*other]).filter(|it| it.text().len() <= MAX_HELPER_BYTES) {
                shared
                    .extend(Some(member).filter(|_| shared.iter().all(|it| name_of(*it) != name_of(member))));
            }
        }
        // Among overloads, the last one is used as the helper. The overload with the fewest parameters is usually
        // right.
        shared
            .sort_by_key(|it| std::cmp::Reverse(it.field("parameters").map_or(0, |it| it.children().len())));
        let tests = members_of(class).into_iter().filter(|it| is_test(*it));
        scripts(self, &shared, &set_ups.into_iter().chain(tests).collect::<Vec<_>>())
    }

    fn is_test_class(&self, name: &str) -> bool {
        self.others.iter().flat_map(|file| types_of(file)).any(|it| name_of(it) == name)
    }
}

impl<'f> Conventions<'f> for JavaClass<'_> {
    fn role(&self, statement: Code<'f>, scope: &Scope<'f>) -> Role<'f> {
        let call = statement.unwrapped();
        let asserts = || statement.descendants().any(|it| it.is_call() && is_assertion(it, scope));
        let is_member = statement.parent().is_some_and(|it| it.kind() == "class_body");
        match statement.kind() {
            _ if is_member && is_test(statement) => {
                Role::Test { title: name_of(statement), function: statement, table: None }
            }
            _ if is_member && is_set_up(statement) => {
                Role::Parts(statement.field("body").into_iter().collect())
            }
            _ if call.head().text() == "super"
                && call.called_name().is_some_and(|it| it.text() == "setUp") =>
            {
                Role::Parts(Vec::new())
            }
            _ if call.is_call() && is_assertion(call, scope) => Role::Assertion {
                before: None,
                expressions: call.chain().into_iter().flat_map(Code::arguments).collect(),
            },
            // An assertion's result is the exception that it caught.
            "local_variable_declaration"
                if let Some(value) = crate::bindings::assigned_by(statement)
                    .filter(|it| it.is_call() && is_assertion(*it, scope)) =>
            {
                Role::Assertion { before: None, expressions: value.arguments() }
            }
            "assert_statement" => Role::Assertion { before: None, expressions: statement.children() },
            "if_statement" if asserts() => {
                Role::Assertion { before: None, expressions: statement.fields("condition") }
            }
            "block" => Role::Parts(vec![statement]),
            "try_statement" | "try_with_resources_statement" => {
                let resources = statement.field("resources").map(Code::children).unwrap_or_default();
                Role::Parts(resources.into_iter().chain(statement.field("body")).collect())
            }
            "enhanced_for_statement" => match statement.field("value").zip(statement.field("body")) {
                Some((table, body)) => Role::Loop { table, key: None, entry: statement.field("name"), body },
                None => Role::Plain,
            },
            _ => Role::Plain,
        }
    }

    fn is_transparent(&self, call: Code<'f>) -> bool {
        let class = call.receiver().map_or("", Code::text);
        TRANSPARENT_CLASSES.contains(&class)
            || self.is_test_class(class)
            || call.called_name().is_some_and(|it| TRANSPARENT_METHODS.contains(&it.text()))
    }

    fn rewrite(&self, code: Code<'f>, print: &mut dyn FnMut(Code<'f>) -> String) -> Option<String> {
        match code.kind() {
            // A member of a test class becomes a local declaration in a script, where most modifiers are invalid.
            "modifiers" if code.parent().is_some_and(is_outermost) => {
                let kept =
                    code.tokens().into_iter().filter(|it| it.node.is_named() || it.text() == "abstract");
                let kept = kept.filter(|_| code.parent().is_some_and(is_type));
                Some(kept.map(print).collect::<Vec<_>>().join(" "))
            }
            "scoped_type_identifier" if code.first().is_some_and(|it| self.is_test_class(it.text())) => {
                code.children().pop().map(print)
            }
            "string_literal" if code.text().starts_with("\"\"\"") => Some((self.quote)(code.text())),
            // Concatenated literals are joined, so that the search sees a long input as one string.
            "binary_expression" => {
                let is_piece = |it: Code| {
                    it.has_operator(&["+"])
                        || it.kind().starts_with("string_")
                        || it.kind() == "escape_sequence"
                };
                let pieces = code.descendants().filter(|it| it.kind() == "string_literal");
                let inside = pieces.map(|it| it.text().get(1..it.text().len() - 1).unwrap_or_default());
                code.descendants().all(is_piece).then(|| format!("\"{}\"", inside.collect::<String>()))
            }
            _ => None,
        }
    }

    fn rename(&self, _: &str) -> Option<String> {
        None
    }

    fn parameter(&self, pattern: Code<'f>) -> Meaning<'f> {
        Meaning::Text((self.sample)(pattern.parent().and_then(|it| it.field("type")).map_or("", Code::text)))
    }

    fn missing(&self, _: Option<&str>) -> String {
        "null".to_owned()
    }

    fn terminator(&self) -> &'static str {
        ";"
    }
}

/// Whether a declaration is a top-level type, a type nested in one, or a member of a top-level test class.
fn is_outermost(declaration: Code) -> bool {
    let Some(class) = declaration.parent().filter(|it| it.kind() == "class_body").and_then(Code::parent)
    else {
        return declaration.parent().is_some_and(|it| it.kind() == "program");
    };
    let has_tests = || name_of(class).contains("Test") || members_of(class).into_iter().any(is_test);
    class.parent().is_some_and(|it| it.kind() == "program") && (is_type(declaration) || has_tests())
}

#[cfg(test)]
mod tests {
    use inquest_source::Language;

    use super::*;

    fn scripts_of(text: &str, other: &str) -> Vec<String> {
        let [file, other] = [text, other].map(|it| File::parse(Language::Java, it.to_owned()).unwrap());
        let class =
            JavaClass { file: &file, others: &[&other], quote: &str::to_owned, sample: &|_| "1".to_owned() };
        class.examples().into_iter().map(|it| it.script).collect()
    }

    #[test]
    fn fields_and_set_up_come_before_the_calls_inside_assertions() {
        let test = "class CartTest {\nprivate Cart cart;\n@BeforeEach void start() { cart = new Cart(); }\n\
            @Test void total() { for (String total : new String[] {\"a\" + \"b\"}) { assertThat(cart.total(total)).isEqualTo(2); } }\n\
            @Test void refuses() { Exception e = assertThrows(Exception.class, () -> cart.add(null)); } }";
        let start = "Cart cart;\ncart = new Cart();\n";
        let calls = ["", "cart.total(\"ab\");\n", "cart.add(null);\n"];
        assert_eq!(scripts_of(test, ""), calls.map(|call| format!("{start}{call}")));
    }

    #[test]
    fn a_helper_of_the_base_class_is_inlined() {
        let base = "abstract class BaseTest {\nabstract String render(String text);\n\
            void assertRendering(String text, String html) { assertEquals(html, render(text)); } }";
        let test = "class PageTest extends BaseTest {\nprivate static final Page PAGE = new Page();\n\
            @Override String render(String text) { return PAGE.render(text); }\n\
            @Test public void bold() { assertRendering(\"*a*\", \"<b>a</b>\"); } }";
        let expected = "Page PAGE = new Page();\nString render(String text) { return PAGE.render(text); }\nrender(\"*a*\");\n";
        assert_eq!(scripts_of(test, base), [expected]);
    }
}
