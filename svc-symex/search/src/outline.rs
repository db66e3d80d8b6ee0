//! The rough structure of a text in an unknown language: tokens, brackets, expressions and statements.
//!
//! Most languages use words, quotes, brackets, commas, lines and indentation in similar ways. A piece that is cut at
//! those boundaries can be moved or removed with a good chance that the text stays well formed.

use std::ops::Range;

const OPERATOR_BYTES: &[u8] = b"+-*/%=<>!&|^~.:?";
const MAX_OPERATOR_BYTES: usize = 3;
/// Operators that access a member of the expression before them.
const MEMBER_OPERATORS: [&[u8]; 4] = [b".", b":", b"->", b"::"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Word,
    Number,
    Quoted,
    /// An opening bracket, with the index of the token that closes it.
    Open(usize),
    Close,
    Comma,
    /// A line feed or a semicolon.
    End,
    Symbol,
}

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub kind: Kind,
    pub bytes: Range<usize>,
}

pub(crate) struct Outline<'a> {
    pub text: &'a [u8],
    /// The tokens, without spaces and tabs. An unmatched bracket has the kind `Symbol`.
    pub tokens: Vec<Token>,
}

impl<'a> Outline<'a> {
    pub(crate) fn new(text: &'a [u8]) -> Self {
        let (mut tokens, mut open, mut at) = (Vec::<Token>::new(), Vec::<usize>::new(), 0);
        while at < text.len() {
            let (mut kind, length) = token_at(text, at);
            let opening = b")]}".iter().position(|it| *it == text[at]).map(|index| b"([{"[index]);
            if b"([{".contains(&text[at]) {
                open.push(tokens.len());
            } else if let Some(start) = open.pop_if(|start| Some(text[tokens[*start].bytes.start]) == opening)
            {
                (tokens[start].kind, kind) = (Kind::Open(tokens.len()), Kind::Close);
            }
            if !matches!(text[at], b' ' | b'\t' | b'\r') {
                tokens.push(Token { kind, bytes: at..at + length });
            }
            at += length;
        }
        Self { text, tokens }
    }

    pub(crate) fn of_kind(&self, is_wanted: impl Fn(Kind) -> bool) -> Vec<Range<usize>> {
        self.tokens.iter().filter(|token| is_wanted(token.kind)).map(|token| token.bytes.clone()).collect()
    }

    /// Returns the names, literals and groups, each with the calls, indexes and member accesses that follow it.
    pub(crate) fn expressions(&self) -> Vec<Range<usize>> {
        const MAX_SUFFIXES: usize = 4;
        let mut found = Vec::new();
        for (first, token) in self.tokens.iter().enumerate() {
            let is_atom = matches!(token.kind, Kind::Word | Kind::Number | Kind::Quoted | Kind::Open(_));
            if !is_atom
                || first.checked_sub(1).is_some_and(|before| self.has_suffix(before) || self.joins(before))
            {
                continue;
            }
            let mut last = self.last_of(first);
            for _ in 0..MAX_SUFFIXES {
                if !self.has_suffix(last) {
                    break;
                }
                last = self.last_of(last + 1 + usize::from(self.joins(last + 1)));
            }
            found.push(token.bytes.start..self.tokens[last].bytes.end);
        }
        found
    }

    /// Returns the comma-separated items of each group. An empty group has one empty item.
    pub(crate) fn items(&self) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for (opening, token) in self.tokens.iter().enumerate() {
            let Kind::Open(closing) = token.kind else { continue };
            let (mut start, mut at) = (token.bytes.end, opening + 1);
            while at <= closing {
                if at == closing || self.tokens[at].kind == Kind::Comma {
                    found.push(start..self.tokens[at].bytes.start);
                    start = self.tokens[at].bytes.end;
                }
                at = self.last_of(at) + 1;
            }
        }
        found
    }

    /// Returns the statements at every depth, sorted by their start. Each includes its line feed or semicolon. A line
    /// also includes the indented lines below it, and the word or bracket that closes them.
    pub(crate) fn statements(&self) -> Vec<Range<usize>> {
        let starts_statement = |first: &usize| {
            let before = first.checked_sub(1).map(|before| &self.tokens[before]);
            !matches!(self.tokens[*first].kind, Kind::End | Kind::Close)
                && before.is_none_or(|it| it.kind == Kind::End || self.text[it.bytes.start] == b'{')
        };
        (0..self.tokens.len()).filter(starts_statement).map(|first| self.statement_at(first)).collect()
    }

    /// Returns the statements that are not nested in another statement.
    pub(crate) fn outer_statements(&self) -> Vec<Range<usize>> {
        let mut statements = self.statements();
        statements.dedup_by(|next, kept| next.start < kept.end);
        statements
    }

    /// Returns the range from a token to the end of its line.
    pub(crate) fn rest_of_line(&self, first: usize) -> Range<usize> {
        let last = self.last_on_line(first);
        let is_end = self.tokens[last].kind == Kind::End && last > first;
        self.tokens[first].bytes.start..self.tokens[last - usize::from(is_end)].bytes.end
    }

    fn statement_at(&self, first: usize) -> Range<usize> {
        /// This limit keeps the running time linear for a text whose indentation keeps increasing.
        const MAX_LINES: usize = 256;
        let mut last = self.last_on_line(first);
        let Some(depth) = self.indentation(first) else {
            return self.tokens[first].bytes.start..self.tokens[last].bytes.end;
        };
        let (mut next, mut has_body) = (last + 1, false);
        for _ in 0..MAX_LINES {
            let Some(token) = self.tokens.get(next).filter(|token| token.kind != Kind::Close) else { break };
            let indentation = self.indentation(next);
            if token.kind == Kind::End {
                next += 1;
                continue;
            }
            let closes =
                has_body && indentation == Some(depth) && closes_block(&self.text[token.bytes.clone()]);
            if !closes && !indentation.map_or(has_body, |it| it > depth) {
                break;
            }
            last = self.last_on_line(next);
            (next, has_body) = (last + 1, !closes);
        }
        self.tokens[first].bytes.start - depth..self.tokens[last].bytes.end
    }

    /// Returns the number of blanks before a token, or `None` if the token is not the first on its line.
    fn indentation(&self, index: usize) -> Option<usize> {
        let before = index.checked_sub(1).map(|before| &self.tokens[before].bytes);
        let is_first = before.is_none_or(|it| self.text[it.start] == b'\n');
        is_first.then(|| self.tokens[index].bytes.start - before.map_or(0, |it| it.end))
    }

    /// Returns the index of the line's last token. Line breaks inside groups do not end the line.
    fn last_on_line(&self, first: usize) -> usize {
        let mut last = self.last_of(first);
        while self.tokens[last].kind != Kind::End
            && self.tokens.get(last + 1).is_some_and(|next| next.kind != Kind::Close)
        {
            last = self.last_of(last + 1);
        }
        let ends_line = self.tokens.get(last + 1).is_some_and(|next| self.text[next.bytes.start] == b'\n');
        last + usize::from(ends_line && self.text[self.tokens[last].bytes.start] == b';')
    }

    fn last_of(&self, index: usize) -> usize {
        if let Kind::Open(closing) = self.tokens[index].kind { closing } else { index }
    }

    /// Whether a call, an index or a member follows this token without a space.
    fn has_suffix(&self, index: usize) -> bool {
        let ends_operand = matches!(self.tokens[index].kind, Kind::Word | Kind::Quoted | Kind::Close);
        let is_group =
            |next: &Token| matches!(next.kind, Kind::Open(_)) && self.text[next.bytes.start] != b'{';
        let next = self.tokens.get(index + 1).filter(|next| next.bytes.start == self.tokens[index].bytes.end);
        ends_operand && next.is_some_and(|next| is_group(next) || self.joins(index + 1))
    }

    fn joins(&self, index: usize) -> bool {
        let symbol = &self.tokens[index].bytes;
        MEMBER_OPERATORS.contains(&&self.text[symbol.clone()])
            && self
                .tokens
                .get(index + 1)
                .is_some_and(|it| it.kind == Kind::Word && it.bytes.start == symbol.end)
    }
}

pub(crate) fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn closes_block(word: &[u8]) -> bool {
    [&b"end"[..], b"el", b"done", b"fi", b"esac", b"until", b"except", b"catch"]
        .iter()
        .any(|it| word.starts_with(it))
}

fn token_at(text: &[u8], at: usize) -> (Kind, usize) {
    let rest = &text[at..];
    let run = |belongs: &dyn Fn(u8) -> bool| rest.iter().take_while(|byte| belongs(**byte)).count();
    match rest[0] {
        b'0'..=b'9' => (Kind::Number, run(&|byte| is_letter(byte) || byte == b'.')),
        first if is_letter(first) => (Kind::Word, run(&is_letter)),
        // An apostrophe inside a word does not start a string.
        b'\'' if at > 0 && is_letter(text[at - 1]) => (Kind::Symbol, 1),
        b'"' | b'\'' => quoted_length(rest).map_or((Kind::Symbol, 1), |length| (Kind::Quoted, length)),
        b',' => (Kind::Comma, 1),
        b'\n' | b';' => (Kind::End, 1),
        _ => {
            let operator = rest.iter().take(MAX_OPERATOR_BYTES).take_while(|it| OPERATOR_BYTES.contains(it));
            (Kind::Symbol, operator.count().max(1))
        }
    }
}

/// Returns the length of the string literal at the start of `text`. The literal must end on the same line.
fn quoted_length(text: &[u8]) -> Option<usize> {
    const MAX_BYTES: usize = 1024;
    let mut at = 1;
    while *text.get(at).filter(|byte| **byte != b'\n' && at < MAX_BYTES)? != text[0] {
        at += 1 + usize::from(text[at] == b'\\');
    }
    Some(at + 1)
}

/// Returns the parts of a text that can be used on their own: its top-level statements.
pub fn outer_statements(text: &[u8]) -> Vec<Range<usize>> {
    Outline::new(text).outer_statements()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(text: &str, find: impl Fn(&Outline) -> Vec<Range<usize>>) -> Vec<&str> {
        find(&Outline::new(text.as_bytes())).into_iter().map(|range| &text[range]).collect()
    }

    #[test]
    fn an_expression_has_its_calls_and_members() {
        let found = pieces("x = s.cut(\")\", 2)[0] + y", |it| it.expressions());
        assert_eq!(found, ["x", "s.cut(\")\", 2)[0]", "\")\"", "2", "0", "y"]);
    }

    #[test]
    fn items_lie_between_the_commas_of_their_own_group() {
        assert_eq!(pieces("f(a, g(b,c)) h() ) ]", |it| it.items()), ["a", " g(b,c)", "b", "c", ""]);
    }

    #[test]
    fn a_statement_has_its_block_whether_brackets_or_indentation_mark_it() {
        let text = "if a then\n  b\n\n  c\nelse\n  d\nend\nf { g; h\n}\ni; j;\n";
        let outer = ["if a then\n  b\n\n  c\nelse\n  d\nend\n", "f { g; h\n}\n", "i;", "j;\n"];
        assert_eq!(pieces(text, |it| it.outer_statements()), outer);
        let all = pieces(text, |it| it.statements());
        assert!(["  b\n", "g;", "h\n"].iter().all(|inner| all.contains(inner)), "{all:?}");
    }
}
