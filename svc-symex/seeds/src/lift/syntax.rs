//! Splits a C or C++ file into tokens, and into its top-level directives, declarations and functions.

use std::ops::Range;

use inquest_source::{LiteralKind, ParsedFile};

pub(super) struct Token<'a> {
    pub text: &'a str,
    pub bytes: Range<usize>,
    pub literal: Option<LiteralKind>,
    /// For an opening bracket, the index of the matching closing bracket. For any other token, its own index.
    pub partner: usize,
}

/// A directive, a declaration or a function.
pub(super) struct Span {
    pub bytes: Range<usize>,
    /// The indexes of the span's tokens. Empty for a directive.
    pub tokens: Range<usize>,
    /// For a function, the token indexes of the `(` of its parameters and the `{` of its body.
    pub function: Option<(usize, usize)>,
}

pub(super) struct Syntax<'a> {
    pub source: &'a str,
    pub tokens: Vec<Token<'a>>,
    /// The spans in source order. The only directives here are `#include`s.
    pub spans: Vec<Span>,
}

impl<'a> Syntax<'a> {
    pub(super) fn new(path: &str, source: &'a str) -> Self {
        let (mut directives, mut at) = (Vec::new(), 0);
        for line in source.split_inclusive('\n') {
            directives.extend(line.trim_start().starts_with('#').then_some(at..at + line.len()));
            at += line.len();
        }
        let is_in_directive = |at: usize| {
            directives
                .get(directives.partition_point(|line| line.end <= at))
                .is_some_and(|line| line.contains(&at))
        };
        let (mut tokens, mut open) = (Vec::<Token>::new(), Vec::new());
        for (bytes, literal) in
            ParsedFile::new(path, source).spans().filter(|it| !is_in_directive(it.0.start))
        {
            let (text, position) = (source.get(bytes.clone()).unwrap_or_default(), tokens.len());
            match text {
                "(" | "[" | "{" => open.push(position),
                ")" | "]" | "}" => {
                    open.pop().into_iter().for_each(|opening| tokens[opening].partner = position)
                }
                _ => {}
            }
            tokens.push(Token { text, bytes, literal, partner: position });
        }
        let mut syntax = Self { source, tokens, spans: Vec::new() };
        let mut spans = syntax.top_level();
        directives.retain(|line| {
            let next = spans.get(spans.partition_point(|span| span.bytes.end <= line.start));
            next.is_none_or(|span| span.bytes.start >= line.end)
                && source[line.clone()].trim_start_matches([' ', '\t', '#']).starts_with("include")
        });
        spans.extend(directives.into_iter().map(|bytes| Span { bytes, tokens: 0..0, function: None }));
        spans.sort_by_key(|span| span.bytes.start);
        syntax.spans = spans;
        syntax
    }

    /// The text of the token at an index, or an empty string if the index is out of range.
    pub(super) fn text(&self, position: usize) -> &'a str {
        self.tokens.get(position).map_or("", |token| token.text)
    }

    /// The text of the token `steps` before an index, or an empty string.
    pub(super) fn before(&self, position: usize, steps: usize) -> &'a str {
        self.text(position.wrapping_sub(steps))
    }

    pub(super) fn bytes(&self, tokens: Range<usize>) -> Range<usize> {
        self.tokens[tokens.start].bytes.start..self.tokens[tokens.end - 1].bytes.end
    }

    pub(super) fn words(&self, tokens: Range<usize>) -> impl Iterator<Item = &'a str> {
        let words =
            self.tokens[tokens].iter().filter(|token| token.literal.is_none()).map(|token| token.text);
        words.filter(|word| is_name(word))
    }

    pub(super) fn function_name(&self, span: &Span) -> Option<&'a str> {
        span.function.map(|(parameters, _)| self.before(parameters, 1))
    }

    /// The blocks in a function's body that are not part of another statement.
    pub(super) fn bare_blocks(&self, body: usize) -> Vec<Span> {
        let (mut blocks, mut at) = (Vec::new(), body + 1);
        while at < self.tokens[body].partner {
            let tokens = at..self.tokens[at].partner + 1;
            if self.text(at) == "{" && matches!(self.before(at, 1), ";" | "{" | "}") {
                blocks.push(Span {
                    bytes: self.bytes(tokens.clone()),
                    tokens: tokens.clone(),
                    function: None,
                });
            }
            at = tokens.end;
        }
        blocks
    }

    /// The byte offset at which each statement of a function's body ends, including any `else` or `catch` clauses.
    pub(super) fn statement_ends(&self, body: usize) -> Vec<usize> {
        let (mut ends, mut at) = (Vec::new(), body + 1);
        while at < self.tokens[body].partner {
            let last = self.tokens[at].partner;
            let goes_on = match self.text(last + 1) {
                "while" => self.before(at, 1) == "do",
                next => {
                    matches!(next, "else" | "catch")
                        || (self.text(at) == "{" && !is_name(next) && next != "{")
                }
            };
            ends.extend(
                (matches!(self.text(at), ";" | "{") && !goes_on).then_some(self.tokens[last].bytes.end),
            );
            at = last + 1;
        }
        ends
    }

    /// Finds the top-level spans, including those in namespaces and `extern "C"` blocks. The braces of those blocks
    /// belong to no span.
    fn top_level(&self) -> Vec<Span> {
        let (mut spans, mut start, mut at, mut parameters) = (Vec::new(), 0, 0, None);
        while let Some(token) = self.tokens.get(at) {
            let opens_scope =
                token.text == "{" && (self.text(start) == "namespace" || self.before(at, 2) == "extern");
            if opens_scope || token.text == "}" {
                (start, at) = (at + 1, at + 1);
                continue;
            }
            let is_body = |it: &usize| token.text == "{" && self.tokens[*it].partner + 1 == at && *it > start;
            let function = parameters.filter(is_body).map(|parameters| (parameters, at));
            parameters = if token.text == "(" { Some(at) } else { parameters };
            at = token.partner + 1;
            // A test for the Check framework ends with `END_TEST`.
            if token.text == ";" || token.text == "END_TEST" || function.is_some() {
                spans.push(Span { bytes: self.bytes(start..at), tokens: start..at, function });
                start = at;
            }
        }
        spans
    }
}

pub(super) fn is_name(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
}

pub(super) fn is_macro(word: &str) -> bool {
    is_name(word) && word.len() > 1 && !word.contains(|letter: char| letter.is_ascii_lowercase())
}
