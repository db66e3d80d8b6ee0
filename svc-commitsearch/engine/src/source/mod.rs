//! What a source file means, as far as a lexer can tell: its code without layout, and its functions.
//!
//! The rest of the engine knows languages only through [`Source`].

mod canonical;
mod lexer;
mod outline;

use std::ops::Range;

use lexer::Language;

/// One version of a text file. Lines count from 0.
pub(crate) struct Source {
    /// The code without comments and without the white space that means nothing.
    code: Vec<u8>,
    /// Where each line starts in `code`, and then its length.
    starts: Vec<usize>,
    functions: Vec<Function>,
}

/// A named function or method.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) lines: Range<usize>,
}

impl Source {
    pub(crate) fn new(path: &str, text: &[u8]) -> Source {
        let (language, text) = (Language::of(path), without_mark(text));
        let classes = lexer::classify(language, text);
        let (code, starts) = canonical::reduce(language, text, &classes);
        Source { code, starts, functions: outline::functions(language, text, &classes) }
    }

    pub(crate) fn code(&self) -> &[u8] {
        &self.code
    }

    pub(crate) fn line_count(&self) -> usize {
        self.starts.len() - 1
    }

    /// The code of some lines, equal for lines that differ only in layout and comments.
    pub(crate) fn code_of(&self, lines: Range<usize>) -> &[u8] {
        &self.code[self.starts[lines.start]..self.starts[lines.end]]
    }

    /// The code of one line. It is empty for a blank line or a comment.
    pub(crate) fn line(&self, line: usize) -> &[u8] {
        self.code_of(line..line + 1).trim_ascii()
    }

    /// Where a line's code lies in the file's code.
    pub(crate) fn span(&self, line: usize) -> Range<usize> {
        self.starts[line]..self.starts[line + 1]
    }

    /// The line that holds this byte of the file's code.
    pub(crate) fn line_at(&self, offset: usize) -> usize {
        self.starts.partition_point(|&start| start <= offset).clamp(1, self.line_count().max(1)) - 1
    }

    /// The words on a line that a parenthesis follows.
    pub(crate) fn calls_on(&self, line: usize) -> impl Iterator<Item = &str> {
        let before_parentheses =
            self.line(line).split_inclusive(|&byte| byte == b'(').filter_map(|part| part.strip_suffix(b"("));
        let words = before_parentheses.filter_map(|part| part.rsplit(|&byte| !is_word(byte)).next());
        words.filter_map(|word| str::from_utf8(word).ok()).filter(|word| !word.is_empty())
    }

    pub(crate) fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// The smallest function that holds the line.
    pub(crate) fn function_at(&self, line: usize) -> Option<&Function> {
        let holders = self.functions.iter().filter(|function| function.lines.contains(&line));
        holders.min_by_key(|function| function.lines.len())
    }

    pub(crate) fn function_named(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.name == name)
    }
}

/// The functions of a file, for less work than a whole [`Source`].
pub(crate) fn functions(path: &str, text: &[u8]) -> Vec<Function> {
    let (language, text) = (Language::of(path), without_mark(text));
    if !language.has_functions() {
        return Vec::new();
    }
    outline::functions(language, text, &lexer::classify(language, text))
}

pub(crate) fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80
}

fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}
