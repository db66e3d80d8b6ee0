//! Parses a file into its functions, statements and literals.

mod definitions;
mod statement;
mod tokens;

use std::ops::Range;

pub use definitions::Definition;
pub use statement::{Name, Statement};
pub use tokens::LiteralKind;
use tokens::{Kind, Token};

use crate::{Language, Lexed};

/// The maximum size of a file to parse. A larger file is generated or is data, and only the lexer reads it.
const MAX_PARSED_BYTES: usize = 2 << 20;

/// One version of a source file. Any text is accepted: if the parser finds errors or the language has no grammar, the
/// lexer's rougher results are used instead.
#[derive(Debug)]
pub struct ParsedFile {
    text: String,
    /// The tokens in source order, without comments.
    tokens: Vec<Token>,
    /// The functions, sorted by their first line.
    functions: Vec<Definition>,
}

/// A string, a character or a number in the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Literal<'a> {
    pub kind: LiteralKind,
    /// The literal as written, with its quotes, escapes and suffix.
    pub text: &'a str,
    pub line: usize,
}

impl ParsedFile {
    /// Parses a text. `path` determines the language.
    pub fn new(path: &str, text: &str) -> Self {
        let language =
            Language::of(path, text.as_bytes()).filter(|it| !it.has_keys() && text.len() <= MAX_PARSED_BYTES);
        let tree = language.and_then(|language| language.parse(text.as_bytes()));
        let (mut tokens, mut functions) = match language.zip(tree.as_ref()) {
            Some((language, tree)) => {
                (tokens::of_tree(tree, text), definitions::of_tree(language, tree, text))
            }
            None => (tokens::of_lexed(&Lexed::new(path, text.as_bytes())), Vec::new()),
        };
        // Macros and conditional compilation defeat the parser more often than they defeat the lexer.
        if tree.is_none_or(|tree| tree.root_node().has_error()) {
            definitions::repair(&mut functions, Lexed::new(path, text.as_bytes()).functions(), &tokens, text);
        }
        functions.sort_by_key(|function| function.lines.start);
        for heading in functions.iter().filter(|it| !it.name.is_empty()).map(|it| &it.heading) {
            let first = tokens.partition_point(|token| token.bytes.start < heading.start);
            let inside = tokens[first..].iter_mut().take_while(|token| token.bytes.start < heading.end);
            inside.for_each(|token| token.is_in_heading = true);
        }
        Self { text: text.to_owned(), tokens, functions }
    }

    /// Returns every function, method and closure, sorted by first line.
    pub fn functions(&self) -> &[Definition] {
        &self.functions
    }

    /// Returns the functions and closures that contain a line, innermost first.
    pub fn functions_at(&self, line: usize) -> impl Iterator<Item = &Definition> {
        let started = self.functions.partition_point(|function| function.lines.start <= line);
        self.functions[..started].iter().rev().filter(move |function| function.lines.contains(&line))
    }

    /// Returns what the code on one line does. A function's heading does nothing.
    pub fn statement(&self, line: usize) -> Statement<'_> {
        Statement::of(self.tokens_on(line..line + 1), &self.text)
    }

    /// Returns the literals that start on some lines, in order. Docstrings are included, and comments are not.
    pub fn literals(&self, lines: Range<usize>) -> impl Iterator<Item = Literal<'_>> {
        self.tokens_on(lines).iter().filter_map(|token| match token.kind {
            Kind::Literal(kind) => Some(Literal { kind, text: token.text(&self.text), line: token.line }),
            _ => None,
        })
    }

    /// Returns each token's byte range, and its kind if it is a literal. Comments, macro bodies and template arguments
    /// have no tokens.
    pub fn spans(&self) -> impl Iterator<Item = (Range<usize>, Option<LiteralKind>)> {
        self.tokens.iter().map(|token| match token.kind {
            Kind::Literal(kind) => (token.bytes.clone(), Some(kind)),
            _ => (token.bytes.clone(), None),
        })
    }

    fn tokens_on(&self, lines: Range<usize>) -> &[Token] {
        let rest = &self.tokens[self.tokens.partition_point(|token| token.line < lines.start)..];
        &rest[..rest.partition_point(|token| token.line < lines.end)]
    }
}

/// Returns the variables that a file declares in its first column, as in `static int depth = 0;`. It uses only the
/// lexer, so it is cheap enough for every file of a program.
pub fn globals<'a>(path: &str, text: &'a str) -> Vec<&'a str> {
    let tokens = tokens::of_lexed(&Lexed::new(path, text.as_bytes()));
    let declared = |line: &[Token]| {
        let start = line[0].bytes.start;
        let is_in_first_column = start == 0 || text.as_bytes()[start - 1] == b'\n';
        let first = line[0].text(text);
        let is_other = ["typedef", "import", "package", "use", "mod", "type", "using"].contains(&first);
        if !is_in_first_column || is_other || !matches!(line[0].kind, Kind::Name | Kind::Keyword) {
            return None;
        }
        // In Go the name comes before its type.
        let name = if first == "var" {
            line.get(1)
        } else {
            let end =
                line.iter().position(|it| matches!(it.text(text), "=" | ";" | ":" | "[" | "(" | "{"))?;
            let ends_declaration = match line[end].text(text) {
                "(" | "{" => false,
                ":" => line.iter().any(|token| token.text(text) == "="),
                _ => true,
            };
            line[..end].last().filter(|_| ends_declaration)
        };
        name.filter(|name| name.kind == Kind::Name).map(|name| name.text(text))
    };
    tokens.chunk_by(|a, b| a.line == b.line).filter_map(declared).collect()
}
