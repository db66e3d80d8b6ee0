//! Analyzes a source file with only a lexer, to find its code without layout and its functions.
//!
//! [`Source`] computes both. [`Lexed`] is the cheaper first step.

mod canonical;
mod excerpt;
mod lexer;
mod messages;
mod outline;

use std::borrow::Cow;
use std::ops::Range;

use inquest_text::bom_length;
pub use lexer::is_word;
use lexer::{Class, Family};
pub use outline::Function;

/// One version of a text file. Lines count from 0.
pub struct Source {
    /// The code without comments and insignificant whitespace.
    code: Vec<u8>,
    /// The offset of each line in `code`, followed by the length of `code`.
    starts: Vec<usize>,
    functions: Vec<Function>,
}

impl Source {
    pub fn new(path: &str, text: &[u8]) -> Source {
        let lexed = Lexed::new(path, text);
        let (code, starts) = lexed.reduce();
        Source { code, starts, functions: lexed.functions() }
    }

    pub fn code(&self) -> &[u8] {
        &self.code
    }

    pub fn line_count(&self) -> usize {
        self.starts.len() - 1
    }

    /// Returns the code of some lines. It is equal for lines that differ only in layout and comments.
    pub fn code_of(&self, lines: Range<usize>) -> &[u8] {
        &self.code[self.starts[lines.start]..self.starts[lines.end]]
    }

    /// Returns the code of one line. It is empty for a blank line or a comment.
    pub fn line(&self, line: usize) -> &[u8] {
        self.code_of(line..line + 1).trim_ascii()
    }

    /// Returns the range of a line within [`Source::code`].
    pub fn span(&self, line: usize) -> Range<usize> {
        self.starts[line]..self.starts[line + 1]
    }

    /// Returns the line that contains an offset of [`Source::code`].
    pub fn line_at(&self, offset: usize) -> usize {
        self.starts.partition_point(|&start| start <= offset).clamp(1, self.line_count().max(1)) - 1
    }

    /// Returns the words on a line that are followed by an opening parenthesis.
    pub fn calls_on(&self, line: usize) -> impl Iterator<Item = &str> {
        let before_parentheses =
            self.line(line).split_inclusive(|&byte| byte == b'(').filter_map(|part| part.strip_suffix(b"("));
        let words = before_parentheses.filter_map(|part| part.rsplit(|&byte| !is_word(byte)).next());
        words.filter_map(|word| str::from_utf8(word).ok()).filter(|word| !word.is_empty())
    }

    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// Returns the smallest function that contains the line.
    pub fn function_at(&self, line: usize) -> Option<&Function> {
        let holders = self.functions.iter().filter(|function| function.lines.contains(&line));
        holders.min_by_key(|function| function.lines.len())
    }

    pub fn function_named(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.name == name)
    }
}

/// A text in which each byte is classified as code, comment or literal.
pub struct Lexed<'a> {
    language: Family,
    text: &'a [u8],
    classes: Vec<Class>,
    /// The text with comments and literals replaced by spaces. Empty for a language that has no functions.
    skeleton: Vec<u8>,
}

impl<'a> Lexed<'a> {
    pub fn new(path: &str, text: &'a [u8]) -> Lexed<'a> {
        let (language, mark) = (Family::of(path), bom_length(text));
        let mut classes = lexer::classify(language, &text[mark..]);
        classes.splice(0..0, vec![Class::Comment; mark]);
        let skeleton = if language.has_functions() { blank_out(text, &classes) } else { Vec::new() };
        Lexed { language, text, classes, skeleton }
    }

    pub fn functions(&self) -> Vec<Function> {
        outline::functions(self.language, &self.skeleton)
    }

    /// Returns for each line whether a parser needs it to understand the `changed` lines, which must be sorted.
    pub fn lines_around(&self, changed: &[Range<usize>]) -> Vec<bool> {
        excerpt::needed_lines(self.language, &self.skeleton, changed)
    }

    /// Returns the strings in a byte range that could be recognized in a log.
    pub fn messages(&self, bytes: Range<usize>) -> impl Iterator<Item = String> {
        messages::find(&self.text[bytes.clone()], &self.classes[bytes])
    }

    /// Returns the text with comments and literals replaced by spaces.
    pub(crate) fn bare_code(&self) -> Cow<'_, [u8]> {
        if self.language.has_functions() {
            Cow::Borrowed(&self.skeleton)
        } else {
            Cow::Owned(blank_out(self.text, &self.classes))
        }
    }

    fn reduce(&self) -> (Vec<u8>, Vec<usize>) {
        let start = bom_length(self.text);
        canonical::reduce(self.language, &self.text[start..], &self.classes[start..])
    }
}

fn blank_out(text: &[u8], classes: &[Class]) -> Vec<u8> {
    let bare = |(&byte, &class)| if class == Class::Code || byte == b'\n' { byte } else { b' ' };
    text.iter().zip(classes).map(bare).collect()
}

/// Whether a file is in a programming language, as opposed to a shell script, a configuration file or plain text.
pub fn has_functions(path: &str) -> bool {
    Family::of(path).has_functions()
}

/// Whether two texts differ at most in what a formatter changes, such as layout, quotes and comments.
pub fn is_same_code(path: &str, old: &[u8], new: &[u8]) -> bool {
    let [old, new] = [old, new].map(|text| Lexed::new(path, text).reduce().0);
    let bare = |code| canonical::without_optional_punctuation(Family::of(path), code);
    old == new || (has_functions(path) && bare(&old) == bare(&new))
}
