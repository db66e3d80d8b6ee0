//! Creates the edits that turn a test's literals into parameters, and its assertions into plain expressions.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use inquest_source::LiteralKind;

use super::syntax::{Syntax, is_macro, is_name};
use crate::literals::value_of;

/// Each literal needs a file, and an input can hold only a limited number of files.
const MAX_LITERALS: usize = 40;
/// Parts of the names of macros and functions that check a result.
const ASSERTING: [&str; 5] = ["assert", "check", "expect", "require", "verify"];
/// The macros with which Catch and doctest divide a test into sections.
const SECTIONS: [&str; 6] = ["GIVEN", "SECTION", "SUBCASE", "THEN", "WHEN", "AND_THEN"];
/// Name fragments of calls that do not go to the library. Their arguments are messages, expected values or the test's
/// own sizes.
const NON_LIBRARY_CALLS: [&str; 15] = [
    "alloc", "assert", "check", "cmp", "error", "exit", "expect", "fail", "fopen", "memcpy", "memset",
    "printf", "puts", "require", "sizeof",
];
/// Name fragments of calls that set up what later calls need.
const SET_UP_CALLS: [&str; 12] =
    ["begin", "create", "init", "load", "mem", "new", "open", "parse", "read", "setup", "start", "str"];
const KEYWORDS: [&str; 8] = ["catch", "delete", "for", "if", "return", "switch", "throw", "while"];
/// A number that follows a variable with one of these in its name is the size of a buffer.
const BUFFERS: [&str; 8] = ["buf", "byte", "content", "data", "out", "ptr", "str", "text"];

/// A replacement for a byte range of the file.
#[derive(Clone)]
pub(super) struct Edit {
    pub bytes: Range<usize>,
    pub text: String,
}

/// A literal that has become a parameter.
#[derive(Clone)]
pub(super) struct Parameter {
    /// The name of the file that holds the value.
    pub name: String,
    pub original: Vec<u8>,
    pub edits: Vec<Edit>,
}

/// Returns the edits that stop failed assertions from ending a test. A failed null check still ends it, because
/// continuing would misuse the library. `own` are the functions that the file defines.
pub(super) fn assertion_edits(syntax: &Syntax, tokens: Range<usize>, own: &HashSet<&str>) -> Vec<Edit> {
    let edit = |at: usize| {
        let (word, name) = (syntax.text(at), syntax.text(at).to_lowercase());
        if SECTIONS.contains(&word) && syntax.text(at + 1) == "(" {
            return Some(Edit { bytes: syntax.tokens[at].bytes.clone(), text: "INQUEST_SECTION".to_owned() });
        }
        let is_assertion = (is_macro(word) || name.starts_with("assert") || name.starts_with("ck_assert"))
            && ASSERTING.iter().any(|it| name.contains(it));
        if !is_assertion || own.contains(word) || syntax.text(at + 1) != "(" || syntax.text(at + 2) == ")" {
            return None;
        }
        let end = syntax.tokens[at + 1].partner;
        let is_about_null =
            matches!(syntax.before(end, 1), "NULL" | "nullptr") && syntax.before(end, 2) == "!=";
        let is_plain = end == at + 3 && !name.contains("false") && !name.contains("null");
        let text = if name.contains("throw") {
            "INQUEST_ATTEMPT"
        } else if is_about_null
            || is_plain
            || ["not_null", "notnull", "nonnull"].iter().any(|it| name.contains(it))
        {
            "INQUEST_REQUIRE"
        } else {
            "INQUEST_EVALUATE"
        };
        Some(Edit { bytes: syntax.tokens[at].bytes.clone(), text: text.to_owned() })
    };
    tokens.filter_map(edit).collect()
}

/// The assertions that these edits have turned into plain expressions. No later code depends on them.
pub(super) fn disabled_statements(syntax: &Syntax, edits: &[Edit]) -> Vec<Range<usize>> {
    let statement = |edit: &Edit| {
        let start = syntax.tokens.partition_point(|token| token.bytes.start < edit.bytes.start);
        let end = syntax.tokens.get(start + 1)?.partner + 1;
        (syntax.text(end) == ";").then(|| syntax.bytes(start..end))
    };
    edits
        .iter()
        .filter(|edit| matches!(&*edit.text, "INQUEST_EVALUATE" | "INQUEST_ATTEMPT"))
        .filter_map(statement)
        .collect()
}

/// Turns a test's literals into parameters. `body` is the index of the test's opening brace.
pub(super) fn lift_literals(syntax: &Syntax, body: usize, own: &HashSet<&str>) -> Vec<Parameter> {
    let mut lifter =
        Lifter { syntax, end: syntax.tokens[body].partner, found: Vec::new(), texts: HashMap::new() };
    // The names of the enclosing calls, each with the index of its closing parenthesis.
    let (mut calls, mut at) = (Vec::<(&str, usize)>::new(), body);
    while at < lifter.end && lifter.found.len() < MAX_LITERALS {
        while calls.pop_if(|(_, end)| *end <= at).is_some() {}
        if syntax.text(at) == "(" {
            calls.push((syntax.before(at, 1), syntax.tokens[at].partner));
        }
        let callee = calls.last().map(|(name, _)| *name);
        let is_foreign = |name: &str| {
            SECTIONS.contains(&name) || NON_LIBRARY_CALLS.iter().any(|it| name.to_lowercase().contains(it))
        };
        let is_wanted = callee.is_none_or(|name| own.contains(name) || !is_foreign(name));
        let length =
            syntax.tokens[at..].iter().take_while(|it| it.literal == Some(LiteralKind::Text)).count();
        if is_wanted && length > 0 {
            lifter.lift_text(at..at + length);
        } else if is_wanted && callee.is_some() && syntax.tokens[at].literal == Some(LiteralKind::Number) {
            lifter.lift_number(at);
        }
        at += length.max(1);
    }
    lifter.found.extend(optional_calls(syntax, body));
    lifter.found
}

/// Creates a parameter with which an input can skip statements that are only a call. Calls that look like set-up always
/// run, because skipping one would misuse the library.
fn optional_calls(syntax: &Syntax, body: usize) -> Option<Parameter> {
    let is_call = |at: &usize| {
        let statement =
            (*at..).map(|at| syntax.text(at)).take_while(|text| !matches!(*text, ";" | "{" | "}" | ""));
        let heading = statement.clone().take_while(|text| *text != "(").collect::<String>().to_lowercase();
        matches!(syntax.before(*at, 1), ";" | "{" | "}")
            && is_name(syntax.text(*at))
            && !is_macro(syntax.text(*at))
            && matches!(syntax.text(at + 1), "(" | "." | "->" | "<<")
            && !KEYWORDS.contains(&syntax.text(*at))
            && !SET_UP_CALLS.iter().chain(&NON_LIBRARY_CALLS).any(|it| heading.contains(it))
            && syntax.text(at + statement.clone().count()) == ";"
            && statement.clone().all(|text| text != "=")
    };
    // The clauses of a `for` also end with semicolons, so parentheses are skipped.
    let next = |at: &usize| Some(if syntax.text(*at) == "(" { syntax.tokens[*at].partner } else { *at } + 1);
    let starts =
        std::iter::successors(Some(body + 1), next).take_while(|at| *at < syntax.tokens[body].partner);
    let guard = |(number, at): (usize, usize)| {
        let start = syntax.tokens[at].bytes.start;
        Edit { bytes: start..start, text: format!("if (inquest_runs({number})) ") }
    };
    let edits: Vec<Edit> = starts.filter(is_call).take(MAX_LITERALS).enumerate().map(guard).collect();
    (!edits.is_empty()).then(|| Parameter {
        name: "calls".to_owned(),
        original: vec![b'y'; edits.len()],
        edits,
    })
}

struct Lifter<'a> {
    syntax: &'a Syntax<'a>,
    /// The index of the brace that ends the test.
    end: usize,
    found: Vec<Parameter>,
    /// Maps a lifted string's last token, or the variable that holds the string, to its parameter's index and an
    /// expression for its value.
    texts: HashMap<&'a str, (usize, String)>,
}

impl Lifter<'_> {
    fn lift_text(&mut self, tokens: Range<usize>) -> Option<()> {
        let (syntax, first) = (self.syntax, tokens.start);
        let pieces =
            tokens.clone().map(|at| value_of(syntax.text(at)).filter(|_| syntax.text(at).ends_with('"')));
        let original = pieces.collect::<Option<Vec<_>>>()?.concat();
        let stands_alone = matches!(syntax.before(first, 1), "(" | "," | "=" | "[" | "{" | "<<")
            && matches!(syntax.text(tokens.end), ")" | "," | ";" | "]" | "}" | "<<");
        if !stands_alone || original.contains(&0) {
            return None;
        }
        let (name, bytes) = (format!("text-{}", self.found.len() + 1), syntax.bytes(tokens.clone()));
        let lifted = format!("INQUEST_TEXT(\"{name}\", {})", &syntax.source[bytes.clone()]);
        let mut edits = vec![Edit { bytes, text: lifted.clone() }];
        let (mut key, mut expression) = (syntax.text(tokens.end - 1), lifted.replace('\n', " "));
        if syntax.before(first, 1) == "=" {
            let is_array = syntax.before(first, 2) == "]" && syntax.before(first, 3) == "[";
            let variable = first.checked_sub(if is_array { 4 } else { 2 })?;
            (key, expression) = (syntax.text(variable), format!("(const char *){}", syntax.text(variable)));
            let declaration =
                (0..variable).rev().take_while(|at| !matches!(syntax.text(*at), ";" | "{" | "}"));
            let statics = declaration.filter(|at| syntax.text(*at) == "static");
            edits.extend(statics.map(|at| Edit { bytes: syntax.bytes(at..at + 1), text: String::new() }));
            if is_array {
                edits[0].text.insert_str(0, "(char *)");
                edits.extend(self.array_as_pointer(variable));
            }
        }
        self.texts.insert(key, (self.found.len(), expression));
        self.found.push(Parameter { name, original, edits });
        Some(())
    }

    /// Turns an array that is initialised with a string into a pointer, and its `sizeof` into the string's length
    /// including the NUL.
    fn array_as_pointer(&self, variable: usize) -> Vec<Edit> {
        let (syntax, name) = (self.syntax, self.syntax.text(variable));
        let size_at = |at: usize| {
            let length = if syntax.text(at + 1) == "(" { 4 } else { 2 };
            let is_of_array = syntax.text(at) == "sizeof"
                && syntax.text(at + length / 2) == name
                && (length == 2 || syntax.text(at + 3) == ")");
            let text = || format!("(strlen((const char *){name}) + 1)");
            is_of_array.then(|| Edit { bytes: syntax.bytes(at..at + length), text: text() })
        };
        let declaration = Edit { bytes: syntax.bytes(variable..variable + 3), text: format!("*{name}") };
        [declaration].into_iter().chain((variable..self.end).filter_map(size_at)).collect()
    }

    fn lift_number(&mut self, at: usize) -> Option<()> {
        let syntax = self.syntax;
        let (number, bytes) = (syntax.text(at).parse::<i32>().ok()?, syntax.tokens[at].bytes.clone());
        let is_argument =
            matches!(syntax.before(at, 1), "(" | ",") && matches!(syntax.text(at + 1), ")" | ",");
        let before = if syntax.before(at, 1) == "," { syntax.before(at, 2) } else { "" };
        let is_buffer = is_name(before) && BUFFERS.iter().any(|it| before.to_lowercase().contains(it));
        if !is_argument {
            return None;
        } else if let Some((index, text)) = self.texts.get(before) {
            // A number after a lifted string may be that string's length, or the length of a prefix.
            let parameter = &mut self.found[*index];
            let text = match usize::try_from(number).ok()?.checked_sub(parameter.original.len()) {
                Some(beyond @ 0..=1) => format!("(strlen({text}) + {beyond})"),
                Some(_) => return None,
                None => format!("inquest_length({text}, {number})"),
            };
            parameter.edits.extend((number > 0).then_some(Edit { bytes, text }));
        } else if !before.ends_with('"') && !is_buffer {
            let name = format!("number-{}", self.found.len() + 1);
            let edit = Edit { bytes, text: format!("inquest_number(\"{name}\", \"{number}\")") };
            self.found.push(Parameter { name, original: number.to_string().into(), edits: vec![edit] });
        }
        Some(())
    }
}
