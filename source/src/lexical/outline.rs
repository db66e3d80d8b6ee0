//! Finds the functions of a file from its braces or its indentation.

use std::ops::Range;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::lexer::{Family, is_word};

/// The maximum number of tokens before a brace that are read as a function's heading.
const MAX_HEADING_TOKENS: usize = 400;
/// Words that come before a parenthesis without naming a function.
const NOT_NAMES: [&[u8]; 18] = [
    b"if",
    b"for",
    b"while",
    b"switch",
    b"catch",
    b"return",
    b"sizeof",
    b"synchronized",
    b"using",
    b"function",
    b"func",
    b"async",
    b"noexcept",
    b"throw",
    b"decltype",
    b"alignas",
    b"__attribute__",
    b"__declspec",
];

/// A named function or method.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub lines: Range<usize>,
}

pub(super) fn functions(language: Family, skeleton: &[u8]) -> Vec<Function> {
    if language.has_braces() { by_braces(language, skeleton) } else { by_indentation(language, skeleton) }
}

/// A word or a punctuation mark, and its line.
type Token<'a> = (&'a [u8], usize);

fn tokens(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.chunk_by(|&a, &b| is_word(a) && is_word(b)).filter(|token| !token[0].is_ascii_whitespace())
}

#[derive(Default)]
struct Braces<'a> {
    functions: Vec<Function>,
    /// The tokens since the last statement or block, outside any function.
    heading: Vec<Token<'a>>,
    /// The name of an old-style C definition, whose parameters are declared before its brace.
    old_style: Option<Token<'a>>,
    /// The function that is being read, and how many of its braces are open.
    open: Option<(Token<'a>, usize)>,
}

fn by_braces(language: Family, skeleton: &[u8]) -> Vec<Function> {
    let mut braces = Braces::default();
    let mut in_directive = false;
    for (number, line) in skeleton.lines().enumerate() {
        if in_directive || language == Family::C && line.trim_ascii_start().starts_with(b"#") {
            in_directive = line.trim_ascii_end().ends_with(b"\\");
            continue;
        }
        if let Some((_, depth)) = &mut braces.open {
            // Conditional compilation can unbalance the braces, so a closing brace in the first column always ends the
            // function.
            if line.trim_ascii_end() == b"}" {
                *depth = 1;
            } else if line.find_byteset(b"{}").is_none() {
                continue;
            }
        }
        for token in tokens(line) {
            braces.read(language, (token, number));
        }
    }
    braces.functions
}

impl<'a> Braces<'a> {
    fn read(&mut self, language: Family, token: Token<'a>) {
        if let Some((name, depth)) = &mut self.open {
            match token.0 {
                b"{" => *depth += 1,
                b"}" if *depth > 1 => *depth -= 1,
                b"}" => {
                    let lines = name.1..token.1 + 1;
                    self.functions.push(Function { name: name.0.to_str_lossy().into_owned(), lines });
                    self.open = None;
                }
                _ => {}
            }
            return;
        }
        let last = self.heading.last().map(|token| token.0);
        match token.0 {
            // Go's `interface{}` and Rust's `[u8; 4]` may be part of a heading.
            b"{" if language == Family::Go && matches!(last, Some(b"interface" | b"struct")) => {
                self.heading.push(token);
            }
            b"}" if last == Some(b"{") => self.heading.push(token),
            b";" if language == Family::Rust && self.is_in_array() => {}
            b"{" => {
                let name = if last.is_none() { self.old_style } else { name_in(language, &self.heading) };
                self.open = name.map(|name| (name, 1));
                self.old_style = None;
                self.heading.clear();
            }
            b";" | b"}" => {
                if language == Family::C && last != Some(b")") {
                    self.old_style = name_in(language, &self.heading).or(self.old_style);
                }
                self.heading.clear();
            }
            _ if self.heading.len() == MAX_HEADING_TOKENS => self.heading = vec![token],
            _ => self.heading.push(token),
        }
    }

    fn is_in_array(&self) -> bool {
        let count = |sign: &[u8]| self.heading.iter().filter(|token| token.0 == sign).count();
        count(b"[") > count(b"]")
    }
}

/// Returns the name of the function that a heading declares.
fn name_in<'a>(language: Family, heading: &[Token<'a>]) -> Option<Token<'a>> {
    let mut outer = Vec::new();
    let mut depth = 0_usize;
    for &token in heading {
        depth = depth.saturating_sub(usize::from(token.0 == b")"));
        if depth == 0 {
            outer.push(token);
        }
        depth += usize::from(token.0 == b"(");
    }
    let is_name = |token: &Token| is_word(token.0[0]) && !NOT_NAMES.contains(&token.0);
    let keyword = outer.iter().rposition(|token| match language {
        Family::Go => token.0 == b"func",
        Family::Rust => token.0 == b"fn",
        _ => false,
    });
    if matches!(language, Family::Go | Family::Rust) {
        // Use the first keyword on the line, because a later one starts a function type in the result.
        let line = outer[keyword?].1;
        let first = outer.iter().position(|token| token.1 == line && matches!(token.0, b"func" | b"fn"))?;
        return outer[first + 1..].iter().copied().find(is_name);
    }
    if let Some(equals) = outer.iter().position(|token| token.0 == b"=") {
        let is_closure = outer[equals + 1..].iter().any(|token| matches!(token.0, b"function" | b"="));
        if language == Family::JavaScript && is_closure {
            return outer[..equals].last().copied().filter(is_name);
        }
        return outer.iter().copied().find(|token| token.0 == b"operator");
    }
    if outer.iter().any(|token| matches!(token.0, b"class" | b"interface" | b"namespace" | b"record"))
        && (language != Family::C || outer.last().is_some_and(|token| !matches!(token.0, b")" | b"const")))
    {
        return None;
    }
    // `) :` is followed by a constructor's initializers or a method's return type.
    let end = outer.windows(2).position(|pair| pair[0].0 == b")" && pair[1].0 == b":").unwrap_or(outer.len());
    let mut names =
        outer[..end].windows(2).filter(|pair| pair[1].0 == b"(").map(|pair| pair[0]).filter(is_name);
    // Macros in capitals may come before or after the name.
    names.clone().rfind(|name| name.0.iter().any(u8::is_ascii_lowercase)).or_else(|| names.next())
}

fn by_indentation(language: Family, skeleton: &[u8]) -> Vec<Function> {
    let mut functions: Vec<Function> = Vec::new();
    // The index in `functions` and the indentation of each function that is still open.
    let mut open: Vec<(usize, usize)> = Vec::new();
    for (number, line) in skeleton.lines().enumerate() {
        let code = line.trim_ascii();
        if code.is_empty() {
            continue;
        }
        let indent = line.len() - line.trim_ascii_start().len();
        let mut words = tokens(code).skip_while(|word| matches!(*word, b"async" | b"private"));
        let first = words.next().unwrap_or_default();
        let belongs_above =
            first == b")" || language == Family::Ruby && matches!(first, b"end" | b"rescue" | b"ensure");
        open.retain(|&(_, width)| width < indent || width == indent && belongs_above);
        for &(index, _) in &open {
            functions[index].lines.end = number + 1;
        }
        if first == b"def"
            && let Some(name) = words.find(|word| !matches!(*word, b"self" | b"."))
        {
            open.push((functions.len(), indent));
            functions.push(Function { name: name.to_str_lossy().into_owned(), lines: number..number + 1 });
        }
    }
    functions
}
