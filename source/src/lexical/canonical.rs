//! Reduces a file to the text that stays the same when only its layout or comments change.

use bstr::ByteSlice;

use super::lexer;
use super::lexer::{Class, Family, is_word};

/// Returns the reduced code, and the offset of each line in it. The last offset is the code's length.
pub(super) fn reduce(language: Family, text: &[u8], classes: &[Class]) -> (Vec<u8>, Vec<usize>) {
    let mut reducer = Reducer { language, code: Vec::with_capacity(text.len()), ..Reducer::EMPTY };
    let mut starts = Vec::new();
    let requoted = language.has_two_quotes().then(|| with_one_quote(text, classes));
    let (text, classes) = requoted.as_ref().map_or((text, classes), |(text, classes)| (text, classes));
    let mut at = 0;
    for line in text.lines_with_terminator() {
        starts.push(reducer.code.len());
        let classes = &classes[at..at + line.len()];
        if language.has_functions() {
            reducer.add_code_line(line, classes);
        } else {
            reducer.add_plain_line(line, classes);
        }
        at += line.len();
    }
    starts.push(reducer.code.len());
    (reducer.code, starts)
}

/// Rewrites every string with double quotes, and removes the backslashes that only escape quotes.
fn with_one_quote(text: &[u8], classes: &[Class]) -> (Vec<u8>, Vec<Class>) {
    let (mut requoted, mut own_classes, mut at) = (Vec::with_capacity(text.len()), Vec::new(), 0);
    for run in classes.chunk_by(|a, b| a == b) {
        let part = &text[at..at + run.len()];
        let is_triple = part.len() >= 6 && (part.starts_with(b"'''") || part.starts_with(b"\"\"\""));
        let width = if is_triple { 3 } else { 1 };
        match part {
            [first @ (b'"' | b'\''), .., last] if run[0] == Class::Literal && first == last => {
                let (quote, inside) = (&b"\"\"\""[..width], &part[width..part.len() - width]);
                requoted.extend([quote, &inside.replace("\\'", "'").replace("\\\"", "\""), quote].concat());
            }
            _ => requoted.extend_from_slice(part),
        }
        own_classes.resize(requoted.len(), run[0]);
        at += run.len();
    }
    (requoted, own_classes)
}

/// Removes the punctuation that a formatter may add: trailing commas, and JavaScript's semicolons.
pub(super) fn without_optional_punctuation(language: Family, code: &[u8]) -> Vec<u8> {
    let classes = lexer::classify(language, code);
    // For each open bracket, whether it has no comma yet and may be a one-element tuple, whose comma is significant.
    let (mut kept, mut brackets) = (Vec::with_capacity(code.len()), Vec::new());
    for (at, &byte) in code.iter().enumerate() {
        let follows_value = || code[..at].last().is_some_and(|&it| is_word(it) || b")]".contains(&it));
        let is_optional = match byte {
            _ if classes[at] != Class::Code => false,
            b'(' | b'[' | b'{' => {
                let has_tuples = matches!(language, Family::Python | Family::Rust);
                brackets.push(has_tuples && byte != b'{' && (byte == b'[') == follows_value());
                false
            }
            b')' | b']' | b'}' => {
                brackets.pop();
                false
            }
            b',' => {
                !brackets.last_mut().is_some_and(std::mem::take)
                    && code.get(at + 1).is_some_and(|it| b")]}".contains(it))
            }
            // Two statements without a semicolon are separated by a space.
            b';' | b' ' => language == Family::JavaScript,
            _ => false,
        };
        kept.extend((!is_optional).then_some(byte));
    }
    kept
}

struct Reducer {
    language: Family,
    code: Vec<u8>,
    /// Whether there was whitespace or a comment since the last byte of code.
    spaced: bool,
    /// Whether the previous line continues on this one.
    continued: bool,
    in_directive: bool,
    brackets: usize,
    /// The indentation widths of the open Python blocks.
    indents: Vec<usize>,
}

impl Reducer {
    const EMPTY: Reducer = Reducer {
        language: Family::Plain,
        code: Vec::new(),
        spaced: false,
        continued: false,
        in_directive: false,
        brackets: 0,
        indents: Vec::new(),
    };

    /// Adds a line of an unknown format. Its indentation may matter, so only blank lines, comment lines and trailing
    /// whitespace are dropped.
    fn add_plain_line(&mut self, line: &[u8], classes: &[Class]) {
        let line = line.trim_ascii_end();
        if !line.is_empty() && !classes.contains(&Class::Comment) {
            self.code.extend_from_slice(line);
            self.code.push(b'\n');
        }
    }

    fn add_code_line(&mut self, line: &[u8], classes: &[Class]) {
        let start = self.code.len();
        let ends_in_literal = classes.last() == Some(&Class::Literal) && line.ends_with(b"\n");
        let mut continues = ends_in_literal;
        for (at, (&byte, &class)) in line.iter().zip(classes).enumerate() {
            match class {
                Class::Literal if byte == b'\r' => {}
                Class::Comment => self.spaced = true,
                Class::Code if byte.is_ascii_whitespace() => self.spaced = true,
                Class::Code if byte == b'\\' && line[at + 1..].trim_ascii().is_empty() => continues = true,
                _ => {
                    if self.code.len() == start && !self.continued && self.brackets == 0 {
                        self.begin_statement(byte, at);
                    }
                    self.push(byte, class);
                }
            }
        }
        self.continued = continues;
        let ends_statement = match self.language {
            Family::Python | Family::Ruby => self.brackets == 0 && self.code.len() > start,
            _ => self.in_directive,
        };
        if ends_statement && !continues {
            self.code.push(b'\n');
            self.in_directive = false;
        }
    }

    fn begin_statement(&mut self, first: u8, width: usize) {
        self.in_directive = self.language == Family::C && first == b'#';
        if self.language == Family::Python {
            self.indents.retain(|&open| open < width);
            // The depth of the block matters and the width of its indentation does not.
            self.code.extend(std::iter::repeat_n(b'>', self.indents.len()));
            self.indents.push(width);
        }
    }

    fn push(&mut self, byte: u8, class: Class) {
        if let (true, Some(&last)) = (self.spaced, self.code.last()) {
            // `a - -b` is not `a--b`, and `#define A (x)` is not `#define A(x)`.
            let matters = is_word(last) && (is_word(byte) || self.in_directive && byte == b'(')
                || last == byte && b"+-&".contains(&byte);
            if matters {
                self.code.push(b' ');
            }
        }
        self.spaced = false;
        self.code.push(byte);
        if class == Class::Code && self.language == Family::Python {
            match byte {
                b'(' | b'[' | b'{' => self.brackets += 1,
                b')' | b']' | b'}' => self.brackets = self.brackets.saturating_sub(1),
                _ => {}
            }
        }
    }
}
