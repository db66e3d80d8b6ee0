//! Classifies each byte of a text as code, comment or literal.

use bstr::ByteSlice;

/// Languages, grouped by how they write comments, strings and blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    /// C, C++, Objective-C and C#: braces and a preprocessor.
    C,
    /// Java and similar languages.
    Java,
    Go,
    Rust,
    JavaScript,
    Python,
    Ruby,
    /// Scripts and configuration files in which a line that starts with `#` is a comment.
    Script,
    Plain,
}

/// What a byte belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Code,
    Comment,
    Literal,
}

impl Family {
    pub(super) fn of(path: &str) -> Family {
        let name = path.rsplit(['/', '\\']).next().unwrap_or(path).to_ascii_lowercase();
        match name.rsplit('.').next().unwrap_or_default() {
            "c" | "h" | "cc" | "cpp" | "cxx" | "c++" | "hh" | "hpp" | "hxx" | "inl" | "mm" | "cs" => {
                Family::C
            }
            "java" | "kt" | "scala" | "swift" | "proto" => Family::Java,
            "go" => Family::Go,
            "rs" => Family::Rust,
            "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" | "php" => Family::JavaScript,
            "py" | "pyi" | "pyx" => Family::Python,
            "rb" | "rake" => Family::Ruby,
            "sh" | "bash" | "mk" | "am" | "makefile" | "cmake" | "toml" | "yaml" | "yml" => Family::Script,
            _ if name == "cmakelists.txt" => Family::Script,
            _ => Family::Plain,
        }
    }

    /// Whether single and double quotes produce the same string.
    pub(super) fn has_two_quotes(self) -> bool {
        matches!(self, Family::Python | Family::JavaScript)
    }

    pub(super) fn has_braces(self) -> bool {
        matches!(self, Family::C | Family::Java | Family::Go | Family::Rust | Family::JavaScript)
    }

    /// Returns the prefixes of comments that affect the compiler, and so count as code.
    fn directives(self) -> &'static [&'static str] {
        match self {
            Family::Go => &["//go:", "// +build", "//export "],
            Family::JavaScript => &["/// <reference", "// @ts-"],
            Family::Python => &["# cython:", "# coding", "# -*- coding"],
            Family::Ruby => &["# frozen_string_literal", "# encoding"],
            _ => &[],
        }
    }

    pub(super) fn has_functions(self) -> bool {
        !matches!(self, Family::Script | Family::Plain)
    }
}

/// Returns the class of each byte of a text.
pub(super) fn classify(language: Family, text: &[u8]) -> Vec<Class> {
    let mut classes = vec![Class::Code; text.len()];
    let mut at = 0;
    while let Some(skipped) = text[at..].find_byteset(b"/#\"'`") {
        at += skipped;
        match token(language, text, at) {
            Some((class, length)) => {
                classes[at..at + length].fill(class);
                at += length;
            }
            None => at += 1,
        }
    }
    classes
}

/// Returns the class and the length of the comment or literal that starts at `at`.
fn token(language: Family, text: &[u8], at: usize) -> Option<(Class, usize)> {
    use Family::{Go, Java, JavaScript, Python, Ruby, Rust, Script};
    let rest = &text[at..];
    let line = || rest.find_byte(b'\n').unwrap_or(rest.len());
    let until = |skip: usize, end: &[u8]| rest[skip..].find(end).map_or(rest.len(), |n| skip + n + end.len());
    let literal = |length: Option<usize>| length.map(|length| (Class::Literal, length));
    let starts_line =
        || text[..at].iter().rev().find(|byte| !b" \t".contains(byte)).is_none_or(|&b| b == b'\n');
    match rest {
        _ if language.directives().iter().any(|start| rest.starts_with(start.as_bytes())) => {
            literal(Some(line()))
        }
        // A shebang line selects the interpreter, so it is code.
        [b'#', b'!', ..] if at == 0 => None,
        [b'/', b'/', ..] if language.has_braces() => Some((Class::Comment, line())),
        [b'/', b'*', ..] if language.has_braces() => Some((Class::Comment, until(2, b"*/"))),
        [b'#', ..] if matches!(language, Python | Ruby) => Some((Class::Comment, line())),
        [b'#', ..] if language == Script && starts_line() => Some((Class::Comment, line())),
        _ if !language.has_functions() => None,
        [b'"', b'"', b'"', ..] if matches!(language, Python | Java) => literal(Some(until(3, b"\"\"\""))),
        [b'\'', b'\'', b'\'', ..] if language == Python => literal(Some(until(3, b"'''"))),
        [b'`', ..] if matches!(language, Go | JavaScript) => literal(Some(until(1, b"`"))),
        [b'#', b'"', ..] if language == Rust && text[..at].ends_with(b"r") => literal(Some(until(2, b"\"#"))),
        [b'"', ..] if language == Rust => literal(quoted(rest, None)),
        // A lifetime has no closing quote.
        [b'\'', first, second, ..] if language == Rust && *first != b'\\' && *second != b'\'' => None,
        [b'"' | b'\'', ..] => literal(quoted(rest, Some(b'\n'))),
        _ => None,
    }
}

/// Returns the length of the quoted string that `text` starts with. Returns `None` if `stop` or the end comes before
/// the closing quote.
fn quoted(text: &[u8], stop: Option<u8>) -> Option<usize> {
    let mut at = 1;
    while let Some(&byte) = text.get(at) {
        match byte {
            b'\\' if text[at + 1..].starts_with(b"\r\n") => at += 3,
            b'\\' => at += 2,
            _ if byte == text[0] => return Some(at + 1),
            _ if Some(byte) == stop => return None,
            _ => at += 1,
        }
    }
    None
}

/// Whether a byte can be part of a name or a number.
pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80
}
