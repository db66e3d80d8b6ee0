//! Determines what one line of code reads, writes and calls.

use super::tokens::{Kind, LiteralKind, Token};

const BRANCH_WORDS: [&str; 19] = [
    "if",
    "elif",
    "elsif",
    "unless",
    "while",
    "until",
    "for",
    "foreach",
    "switch",
    "match",
    "assert",
    "?",
    "&&",
    "||",
    "??",
    "and",
    "or",
    "assert_eq",
    "assert_ne",
];
/// Control-flow keywords. A line with one of them can be faulty even if it names no variable.
const JUMP_WORDS: [&str; 6] = ["return", "break", "continue", "goto", "raise", "next"];
const ASSIGNMENTS: [&str; 16] =
    ["=", ":=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", "//=", "||=", "&&=", "??="];
const MEMBER_OPERATORS: [&str; 4] = [".", "->", "?.", "&."];
/// The maximum number of tokens analyzed on a line. A longer line is generated or minified.
const MAX_TOKENS: usize = 256;

/// What the code on one line does. A statement that spans several lines has one of these for each.
#[derive(Debug, Default)]
pub struct Statement<'a> {
    /// The variables and fields that the line names, including those that it sets.
    pub uses: Vec<Name<'a>>,
    /// The variables and fields that the line assigns, increments, decrements, frees or passes by address.
    pub sets: Vec<Name<'a>>,
    /// The functions and macros that the line calls, without their classes or modules.
    pub calls: Vec<&'a str>,
    pub branches: bool,
    pub returns: bool,
    /// Whether the line names a variable, calls a function or jumps. A brace or a function's heading does none of
    /// these.
    pub has_logic: bool,
}

/// A variable or a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name<'a> {
    pub text: &'a str,
    pub is_field: bool,
}

impl Name<'_> {
    /// Whether the name is in capitals, which by convention marks a constant in all supported languages.
    pub fn is_constant(self) -> bool {
        self.text.len() > 1 && !self.text.contains(char::is_lowercase)
    }
}

impl<'a> Statement<'a> {
    /// Describes a line whose text is not available, and which may therefore do anything.
    pub fn unknown() -> Self {
        Self { has_logic: true, ..Self::default() }
    }

    pub(super) fn of(line: &[Token], file: &'a str) -> Self {
        let line = &line[..line.len().min(MAX_TOKENS)];
        let returns_value = line.iter().any(|token| token.starts_result);
        let is_code = |token: &&Token| !token.is_in_heading && token.kind != Kind::Literal(LiteralKind::Text);
        let tokens: Vec<&Token> = line.iter().filter(is_code).collect();
        let words: Vec<&str> = tokens.iter().map(|token| token.text(file)).collect();
        // A variable may be named `match` or `next` in a language where these are not keywords.
        let has = |wanted: &[&str]| {
            let is_special =
                |token: &Token, word: &str| token.kind != Kind::Name || word.starts_with("assert_");
            tokens.iter().zip(&words).any(|(token, word)| is_special(token, word) && wanted.contains(word))
        };
        let mut statement = Self {
            branches: has(&BRANCH_WORDS),
            returns: returns_value || has(&["return"]),
            ..Self::default()
        };
        for (index, token) in tokens.iter().enumerate().filter(|(_, token)| token.kind == Kind::Name) {
            let (before, text, after) = (&words[..index], words[index], &words[index + 1..]);
            let is_member = before.last().is_some_and(|sign| MEMBER_OPERATORS.contains(sign));
            let name = Name { text, is_field: is_member || text.starts_with('@') };
            match after {
                ["(", ..] | ["!", "(" | "[" | "{", ..] => statement.calls.push(text),
                ["::", ..] => {}
                _ if before.last() == Some(&"goto") => {}
                // A name that is followed by another name is a type.
                _ if tokens.get(index + 1).is_some_and(|next| next.kind == Kind::Name) => {}
                _ => {
                    if token.is_bound || is_written(before, after) {
                        statement.sets.push(name);
                    }
                    statement.uses.push(name);
                }
            }
        }
        statement.has_logic = !statement.uses.is_empty()
            || !statement.calls.is_empty()
            || statement.returns
            || has(&JUMP_WORDS);
        statement
    }
}

/// Whether the name between these tokens is assigned, incremented, decremented, freed or passed by address. Using
/// tokens works even inside a macro's arguments and where the parser found an error.
fn is_written(before: &[&str], after: &[&str]) -> bool {
    let mut depth = 0usize;
    let past_subscripts = after.iter().find(|&&token| {
        let inside = depth > 0 || token == "[";
        depth = (depth + usize::from(token == "[")).saturating_sub(usize::from(token == "]"));
        !inside
    });
    let next = past_subscripts.copied().unwrap_or_default();
    if MEMBER_OPERATORS.contains(&next) {
        return false;
    }
    let mut path_start = before;
    while let [rest @ .., _, "." | "->"] = path_start {
        path_start = rest;
    }
    ASSIGNMENTS.contains(&next)
        || matches!(next, "++" | "--")
        || matches!(
            path_start,
            [.., "++" | "--" | "delete" | "del"]
                | [.., "(" | ",", "&"]
                | [.., "&", "mut"]
                | [.., "free", "("]
        )
}
