//! Finds the expression on a line of C. This is not a parser, and it skips any line that is ambiguous.

use std::ops::Range;

/// A regular expression that is compiled only once.
macro_rules! pattern {
    ($text:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($text).expect("the pattern is valid"));
        &*PATTERN
    }};
}
pub(super) use pattern;

/// An expression that is entirely on one line.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Site {
    pub(super) role: Role,
    pub(super) span: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// The test of an `if`, a `while` or a `for`.
    Condition,
    /// A whole statement, without its semicolon.
    Statement,
    /// A returned value, or the initializer of a declaration.
    Value,
}

impl Site {
    /// Finds the expression on `line`. `previous` is the preceding line of code, masked by [`mask`].
    pub(super) fn find(line: &str, previous: &str) -> Option<Self> {
        let code = mask(line);
        if let Some(head) = pattern!(r"^\s*(\}\s*)?(else\s+)?(if|while)\s*\(").find(&code) {
            let span = head.end()..closing_bracket(&code, head.end() - 1)?;
            return Some(Self { role: Role::Condition, span });
        }
        if let Some(parts) = pattern!(r"^\s*for\s*\([^;]*;\s*([^;\s][^;]*);").captures(&code) {
            return Some(Self { role: Role::Condition, span: parts.get(1)?.range() });
        }
        if !ends_statement(previous) && !opens_bare_body(previous) {
            return None;
        }
        let whole = pattern!(r"^\s*([\w*(+-][^;{}]*);\s*$").captures(&code)?.get(1)?;
        let text = whole.as_str();
        if text.matches('(').count() != text.matches(')').count() {
            return None;
        }
        if let Some(head) = pattern!(r"^return\s+|^\w+[\s*]+[\w\s*]*\w\s*=\s*").find(text) {
            let span = whole.start() + head.end()..whole.end();
            return (!at_top_level(&code[span.clone()], ",")).then_some(Self { role: Role::Value, span });
        }
        let is_other = pattern!(r"^(return|break|continue|goto|default)\b|^\w+[\s*]+\w").is_match(text);
        (!is_other).then(|| Self { role: Role::Statement, span: whole.range() })
    }
}

/// Replaces comments and preprocessor lines with spaces, and literals with `_`. Byte offsets do not change.
pub(super) fn mask(text: &str) -> String {
    const COMMENT: &str = r"/\*(?s:.*?)\*/|//[^\n]*";
    const LITERAL: &str = r#""(?:\\(?s:.)|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"#;
    const DIRECTIVE: &str = r"(?m:^)[ \t]*#(?:\\\n|/\*(?s:.*?)\*/|[^\n])*";
    let blank = |found: &regex::Captures| {
        let filler = if found[0].starts_with(['"', '\'']) { '_' } else { ' ' };
        found[0].bytes().map(|byte| if byte == b'\n' { '\n' } else { filler }).collect::<String>()
    };
    pattern!(&format!("{COMMENT}|{LITERAL}|{DIRECTIVE}")).replace_all(text, blank).into_owned()
}

/// Whether the statement after this line can be removed without changing the structure of the surrounding code.
pub(super) fn ends_statement(code: &str) -> bool {
    code.trim_end().ends_with([';', '{', '}']) || pattern!(r"^\s*(case\s.*|\w+):\s*$").is_match(code)
}

/// Whether the next statement is the body of an `if`, an `else` or a loop, with no braces.
pub(super) fn opens_bare_body(code: &str) -> bool {
    match pattern!(r"^\s*(\}\s*)?(else\s+)?(if|while|for)\s*\(").find(code) {
        Some(head) => closing_bracket(code, head.end() - 1) == Some(code.trim_end().len() - 1),
        None => pattern!(r"^\s*(\}\s*)?else\s*$").is_match(code),
    }
}

/// Returns the offset of the bracket that closes the bracket at `open`.
pub(super) fn closing_bracket(code: &str, open: usize) -> Option<usize> {
    depths(&code[open..]).find(|&(_, depth)| depth == 0).map(|(at, _)| open + at)
}

/// Returns the operands of a condition's outermost `&&` and `||`, without surrounding whitespace.
pub(super) fn clauses(code: &str) -> Vec<Range<usize>> {
    if at_top_level(code, "?") || at_top_level(code, ",") {
        return Vec::new();
    }
    let is_join = |at: usize| code[at..].starts_with("&&") || code[at..].starts_with("||");
    let joins = depths(code).filter(|&(at, depth)| depth == 0 && is_join(at)).map(|(at, _)| at);
    let mut start = 0;
    let mut found = Vec::new();
    for end in joins.chain([code.len()]) {
        let clause = &code[start..end];
        found.push(end - clause.trim_start().len()..start + clause.trim_end().len());
        start = end + 2;
    }
    found
}

/// Returns `text` with `span` replaced.
pub(super) fn splice(text: &str, span: Range<usize>, replacement: &str) -> String {
    format!("{}{replacement}{}", &text[..span.start], &text[span.end..])
}

fn at_top_level(code: &str, token: &str) -> bool {
    depths(code).any(|(at, depth)| depth == 0 && code[at..].starts_with(token))
}

/// Yields each offset, with the number of brackets that are open after it.
fn depths(code: &str) -> impl Iterator<Item = (usize, i32)> {
    code.char_indices().scan(0, |depth, (at, character)| {
        *depth += i32::from(matches!(character, '(' | '[')) - i32::from(matches!(character, ')' | ']'));
        Some((at, *depth))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(previous: &str, line: &str, expected: Option<(Role, &str)>) {
        assert_eq!(Site::find(line, previous).map(|site| (site.role, &line[site.span])), expected);
    }

    #[test]
    fn finds_the_expression_of_a_line() {
        check("{", "  } else if (f(a) == ')') { /* if (x) */", Some((Role::Condition, "f(a) == ')'")));
        check("{", "for (i = 0; i < n; i++)", Some((Role::Condition, "i < n")));
        check("if (a)", "  p->x = \"a;b\";", Some((Role::Statement, "p->x = \"a;b\"")));
        check("case 1:", "return n + 1;", Some((Role::Value, "n + 1")));
        check("{", "const char *end = p + 2;", Some((Role::Value, "p + 2")));
    }

    #[test]
    fn leaves_alone_what_is_not_one_whole_expression() {
        check("{", "if (a &&", None);
        check("total = f(a,", "b);", None);
        check("total =", "b + 1;", None);
        check("x = c ? a :", "b + 1;", None);
        check("{", "size_t length;", None);
        check("{", "int a = 1, b = 2;", None);
        check("{", "goto fail;", None);
        check("{", "return;", None);
    }

    #[test]
    fn masking_keeps_offsets() {
        assert_eq!(mask("#define A \\\n 1\na /* é\n*/ '\"' b"), "           \n  \na      \n   ___ b");
    }
}
