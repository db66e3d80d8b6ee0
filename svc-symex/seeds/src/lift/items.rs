//! Divides a file into items that can be kept or dropped separately, and finds the items that are tests.

use std::collections::HashSet;
use std::ops::Range;

use super::rewrite::{self, Edit, Parameter};
use super::syntax::{Span, Syntax, is_macro};

pub(super) const FUZZ_TARGET: &str = "LLVMFuzzerTestOneInput";
pub(super) const FUZZ_SETUP: &str = "LLVMFuzzerInitialize";
/// A function with this many bare blocks is a list of tests.
const MIN_BLOCKS: usize = 4;
/// The headers of test frameworks, which a driver does not include.
const FRAMEWORKS: [&str; 12] = [
    "acutest",
    "boost/test",
    "catch",
    "check.h",
    "cmocka",
    "criterion",
    "cunit",
    "doctest",
    "gmock",
    "gtest",
    "munit",
    "unity",
];

/// A directive, a declaration or a function.
#[derive(Clone, Default)]
pub(super) struct Item {
    pub bytes: Range<usize>,
    /// The name of the function that the item defines.
    pub name: Option<String>,
    /// The names that the item uses. Empty for a prototype.
    pub mentions: HashSet<String>,
    pub edits: Vec<Edit>,
    /// The item's assertions, each of which can be dropped separately.
    pub assertions: Vec<Range<usize>>,
    pub entry: Option<Entry>,
    pub is_dropped: bool,
}

/// A test that can be run by itself.
#[derive(Clone)]
pub(super) struct Entry {
    /// The command-line argument that selects the entry.
    pub name: String,
    /// The name of the function that runs the entry, and the edit that defines that function after the test.
    pub function: String,
    pub definition: Edit,
    pub input_kind: InputKind,
    /// The byte offset at which each statement of the test's body ends.
    pub statement_ends: Vec<usize>,
    pub parameters: Vec<Parameter>,
    /// The entry's relevance to the report.
    pub score: f64,
}

/// How an entry receives its input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InputKind {
    Literals,
    /// The entry is a `main`, with its own arguments and standard input.
    Arguments,
    /// The entry is a libFuzzer target.
    Bytes,
}

struct Reader<'a> {
    syntax: &'a Syntax<'a>,
    /// The functions that the file defines.
    own: HashSet<&'a str>,
    file_name: &'a str,
    unit: usize,
}

/// Returns the items of a file, in order. `file_name` and `unit` make its entries' names unique among all files.
pub(super) fn read(syntax: &Syntax, file_name: &str, unit: usize) -> Vec<Item> {
    let own = syntax
        .spans
        .iter()
        .filter_map(|span| syntax.function_name(span))
        .filter(|it| !is_macro(it))
        .collect();
    let (reader, mut items) = (Reader { syntax, own, file_name, unit }, Vec::new());
    for span in &syntax.spans {
        let blocks = span.function.map(|(_, body)| syntax.bare_blocks(body)).unwrap_or_default();
        if blocks.len() < MIN_BLOCKS {
            items.push(reader.item(span));
            continue;
        }
        let returns_nothing =
            syntax.words(span.tokens.clone()).take(2).any(|it| it == "void" || is_macro(it));
        let gap = |bytes| Item { bytes, is_dropped: true, ..Item::default() };
        let mut at = span.bytes.start;
        for block in &blocks {
            items.extend([gap(at..block.bytes.start), reader.block(block, returns_nothing)]);
            at = block.bytes.end;
        }
        items.push(Item { name: syntax.function_name(span).map(str::to_owned), ..gap(at..span.bytes.end) });
    }
    // A table that lists the tests would keep all of them in the driver.
    let tests = items.iter().filter(|it| it.entry.is_some()).filter_map(|it| it.name.clone());
    let tests: HashSet<String> = tests.chain(["END_TEST".to_owned()]).collect();
    for item in items.iter_mut().filter(|item| item.name.is_none()) {
        item.is_dropped |= !item.mentions.is_disjoint(&tests);
    }
    items
}

impl Item {
    pub(super) fn new(syntax: &Syntax, span: &Span) -> Self {
        let name = syntax.function_name(span).map(str::to_owned);
        let is_prototype = syntax.before(span.tokens.end, 2) == ")"
            && syntax.before(span.tokens.end, 1) == ";"
            && span.tokens.clone().all(|at| syntax.text(at) != "=");
        let mentions =
            syntax.words(span.tokens.clone()).filter(|_| !is_prototype).map(str::to_owned).collect();
        Self { bytes: span.bytes.clone(), name, mentions, ..Self::default() }
    }
}

impl Reader<'_> {
    /// Converts a span into an item. A function is an entry if it needs no arguments, or is `main` or a libFuzzer
    /// target.
    fn item(&self, span: &Span) -> Item {
        let (syntax, mut item) = (self.syntax, Item::new(self.syntax, span));
        let Some((parameters, body)) = span.function else {
            let directive = syntax.source[span.bytes.clone()].to_lowercase();
            item.is_dropped =
                span.tokens.is_empty() && FRAMEWORKS.iter().any(|name| directive.contains(name));
            // A fixture's methods have assertions too.
            self.disable_assertions(&mut item, span.tokens.clone());
            return item;
        };
        let (name, new_name) = (syntax.before(parameters, 1), self.new_name(span));
        let (heading, own_name) =
            (span.bytes.start..syntax.tokens[body].bytes.start, syntax.bytes(parameters - 1..parameters));
        let commas = (parameters..body).filter(|at| syntax.text(*at) == ",").count();
        let is_free = syntax.before(parameters, 2) != "::" && syntax.text(span.tokens.start) != "template";
        if name == FUZZ_TARGET {
            let set_up = if self.own.contains(FUZZ_SETUP) {
                format!("{FUZZ_SETUP}(&argc, &argv); ")
            } else {
                String::new()
            };
            let call = format!(
                "{set_up}size_t size; char *data = inquest_read(stdin, 0, &size); {new_name}((const uint8_t *)data, size);"
            );
            item.rename(own_name, &new_name, &new_name);
            item.entry = Some(Entry { parameters: Vec::new(), ..self.entry(body, InputKind::Bytes, &call) });
            return item;
        }
        self.disable_assertions(&mut item, body..span.tokens.end);
        let (input_kind, call) = if name == "TEST_F" {
            let fixture = syntax.text(parameters + 1);
            let class = format!(
                "struct {new_name} : {fixture} {{ void test(); void run() {{ SetUp(); test(); TearDown(); }} }};"
            );
            item.rename(heading, &format!("{class} void {new_name}::test() "), &new_name);
            (InputKind::Literals, format!("{new_name}().run();"))
        } else if is_macro(name) && parameters == span.tokens.start + 1 {
            item.rename(heading, &format!("static void {new_name}(void) "), &new_name);
            (InputKind::Literals, format!("{new_name}();"))
        } else if name == "main" {
            let cast = if syntax.source[heading].contains("const") { "(const char **)" } else { "" };
            let arguments = ["argc - 1".to_owned(), format!("{cast}argv + 1"), format!("{cast}argv + argc")];
            item.rename(own_name, &new_name, &new_name);
            item.edits.push(self.closing(body, "return 0; }"));
            (
                InputKind::Arguments,
                format!("{new_name}({});", arguments[..[0, 2, 3][commas.min(2)]].join(", ")),
            )
        } else {
            match (syntax.text(parameters + 1), syntax.text(parameters + 2)) {
                (")", _) | ("void", ")") if is_free => (InputKind::Literals, format!("{name}();")),
                // cmocka gives each test a pointer to its state.
                ("void", "*") if commas == 0 && syntax.text(parameters + 3) == "*" => {
                    (InputKind::Literals, format!("{name}(0);"))
                }
                _ => return item,
            }
        };
        item.entry = Some(self.entry(body, input_kind, &call));
        item
    }

    /// Turns a bare block of a longer function into a function of its own.
    fn block(&self, span: &Span, returns_nothing: bool) -> Item {
        let (mut item, new_name, body) =
            (Item::new(self.syntax, span), self.new_name(span), span.tokens.start);
        let (kind, end) = if returns_nothing { ("void", "}") } else { ("int", "return 0; }") };
        self.disable_assertions(&mut item, span.tokens.clone());
        item.rename(
            span.bytes.start..span.bytes.start,
            &format!("static {kind} {new_name}(void) "),
            &new_name,
        );
        item.edits.push(self.closing(body, end));
        item.entry = Some(self.entry(body, InputKind::Literals, &format!("{new_name}();")));
        item
    }

    fn disable_assertions(&self, item: &mut Item, tokens: Range<usize>) {
        item.edits = rewrite::assertion_edits(self.syntax, tokens, &self.own);
        item.assertions = rewrite::disabled_statements(self.syntax, &item.edits);
    }

    fn entry(&self, body: usize, input_kind: InputKind, call: &str) -> Entry {
        let line = 1 + self.syntax.source[..self.syntax.tokens[body].bytes.start].matches('\n').count();
        let parameters = rewrite::lift_literals(self.syntax, body, &self.own);
        let function = format!("inquest_entry_{}_{body}", self.unit);
        let end = self.syntax.tokens[self.syntax.tokens[body].partner].bytes.end;
        let definition =
            Edit { bytes: end..end, text: format!(" INQUEST_ENTRY({function}) INQUEST_RUN({call})") };
        let statement_ends = self.syntax.statement_ends(body);
        Entry {
            name: format!("{}:{line}", self.file_name),
            statement_ends,
            function,
            definition,
            input_kind,
            parameters,
            score: 0.0,
        }
    }

    fn new_name(&self, span: &Span) -> String {
        format!("inquest_test_{}_{}", self.unit, span.tokens.start)
    }

    fn closing(&self, body: usize, text: &str) -> Edit {
        Edit {
            bytes: self.syntax.tokens[self.syntax.tokens[body].partner].bytes.clone(),
            text: text.to_owned(),
        }
    }
}

impl Item {
    /// Drops the smallest part that may have caused a compiler error: a lifted literal, or else an assertion, or else
    /// the whole item.
    pub(super) fn drop_rejected(&mut self, is_rejected: impl Fn(&Range<usize>) -> bool) {
        let is_affected = |it: &mut Parameter| {
            it.edits.iter().any(|edit| !edit.bytes.is_empty() && is_rejected(&edit.bytes))
        };
        if self.entry.as_mut().is_some_and(|entry| entry.parameters.extract_if(.., is_affected).count() > 0) {
            return;
        }
        let assertions: Vec<_> = self.assertions.extract_if(.., |it| is_rejected(it)).collect();
        self.is_dropped = assertions.is_empty();
        for bytes in assertions {
            self.edits.retain(|edit| !bytes.contains(&edit.bytes.start));
            self.edits.push(Edit { bytes, text: "(void)0".to_owned() });
        }
    }

    fn rename(&mut self, bytes: Range<usize>, text: &str, name: &str) {
        self.edits.push(Edit { bytes, text: text.to_owned() });
        self.name = Some(name.to_owned());
    }
}
