//! The harmless edits that make up a history. Each edit changes one line without changing its meaning.

use super::c_text::{Role, Site, clauses, closing_bracket, mask, opens_bare_body, pattern, splice};

/// An operand with no side effect: a name, a masked literal, a member or an element.
const OPERAND: &str = r"\*?\w+(?:(?:->|\.)\w+|\[\w+\])*";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rewrite {
    /// `a < b` becomes `b > a`.
    SwapComparison,
    /// `!a` becomes `a == 0`, and `a` becomes `a != 0`.
    CompareWithZero,
    /// `a++` becomes `a += 1`, and `a += b` becomes `a = a + b`.
    SpellOutUpdate,
    /// `f(a)` becomes `(void)f(a)`.
    DiscardResult,
    /// `p->m` becomes `(*p).m`.
    SpellOutArrow,
    /// A body without braces gets braces, which moves the lines below it.
    AddBraces,
}

impl Rewrite {
    pub(super) const ALL: [Self; 6] = [
        Self::SwapComparison,
        Self::CompareWithZero,
        Self::SpellOutUpdate,
        Self::DiscardResult,
        Self::SpellOutArrow,
        Self::AddBraces,
    ];

    /// Returns the new text of the line, if this rewrite applies to it. `previous` is the preceding masked line of
    /// code.
    pub(super) fn apply(self, line: &str, previous: &str) -> Option<String> {
        let Site { role, span } = Site::find(line, previous)?;
        let text = &line[span.clone()];
        let rewritten = match (self, role) {
            (Self::SwapComparison, Role::Condition) => in_first_clause(text, swap_comparison),
            (Self::CompareWithZero, Role::Condition) => in_first_clause(text, compare_with_zero),
            (Self::SpellOutUpdate, Role::Statement) => spell_out_update(text),
            // An upper-case name may be a macro that is a block and has no value to discard.
            (Self::DiscardResult, Role::Statement) => (is_call(&mask(text))
                && text.starts_with(char::is_lowercase))
            .then(|| format!("(void){text}")),
            (Self::SpellOutArrow, _) => spell_out_arrow(text),
            (Self::AddBraces, Role::Statement | Role::Value) if opens_bare_body(previous) => {
                let indent = &previous[..previous.len() - previous.trim_start().len()];
                return Some(format!("{indent}{{\n{line}\n{indent}}}"));
            }
            _ => None,
        };
        Some(splice(line, span, &rewritten?))
    }
}

fn in_first_clause(condition: &str, rewrite: fn(&str) -> Option<String>) -> Option<String> {
    let code = mask(condition);
    clauses(&code).into_iter().find_map(|mut span| {
        if code[span.clone()].starts_with('(') && closing_bracket(&code, span.start) == Some(span.end - 1) {
            span = span.start + 1..span.end - 1;
        }
        Some(splice(condition, span.clone(), &rewrite(&condition[span])?))
    })
}

fn swap_comparison(clause: &str) -> Option<String> {
    let code = mask(clause);
    let parts = pattern!(&format!(r"^({OPERAND})\s*([<>]=?|[=!]=)\s*({OPERAND})$")).captures(&code)?;
    let mirrored = match &parts[2] {
        less if less.starts_with('<') => less.replace('<', ">"),
        other => other.replace('>', "<"),
    };
    Some(format!("{} {mirrored} {}", &clause[parts.get(3)?.range()], &clause[parts.get(1)?.range()]))
}

fn compare_with_zero(clause: &str) -> Option<String> {
    let (tested, comparison) =
        clause.strip_prefix('!').map_or((clause, "!="), |rest| (rest.trim_start(), "=="));
    let code = mask(tested);
    (pattern!(&format!("^{OPERAND}$")).is_match(&code) || is_call(&code))
        .then(|| format!("{tested} {comparison} 0"))
}

fn spell_out_update(statement: &str) -> Option<String> {
    // `*p++` increments the pointer, not the value.
    if let Some(parts) = pattern!(&format!(r"^({OPERAND})\s*(\+\+|--)$")).captures(statement) {
        return (!statement.starts_with('*')).then(|| format!("{} {}= 1", &parts[1], &parts[2][..1]));
    }
    let parts = pattern!(&format!(r"^({OPERAND})\s*([+-])=\s*({OPERAND})$")).captures(statement)?;
    Some(format!("{0} = {0} {1} {2}", &parts[1], &parts[2], &parts[3]))
}

fn spell_out_arrow(expression: &str) -> Option<String> {
    let code = mask(expression);
    let pointer = pattern!(r"(?:^|[^\w.>])([a-z]\w*)->").captures(&code)?.get(1)?;
    Some(splice(expression, pointer.start()..pointer.end() + 2, &format!("(*{}).", pointer.as_str())))
}

fn is_call(code: &str) -> bool {
    let name = pattern!(r"^\w+\(").find(code);
    name.is_some_and(|name| closing_bracket(code, name.end() - 1) == Some(code.len() - 1))
}

#[cfg(test)]
mod tests {
    use super::Rewrite::*;

    #[test]
    fn rewrites_keep_the_meaning() {
        for (rewrite, line, expected) in [
            (SwapComparison, "if (f(x) && (p->n <= s[i]))", "if (f(x) && (s[i] >= p->n))"),
            (SwapComparison, "while (*p != '<') {", "while ('<' != *p) {"),
            (CompareWithZero, "if (! grow(p, 1)) goto fail;", "if (grow(p, 1) == 0) goto fail;"),
            (CompareWithZero, "if (a < b || p->next)", "if (a < b || p->next != 0)"),
            (SpellOutUpdate, "  p->at ++;", "  p->at += 1;"),
            (SpellOutUpdate, "  *n -= width;", "  *n = *n - width;"),
            (DiscardResult, "free(p);", "(void)free(p);"),
            (SpellOutArrow, "return a.b->c + p->q->r;", "return a.b->c + (*p).q->r;"),
        ] {
            assert_eq!(rewrite.apply(line, "{").as_deref(), Some(expected));
        }
        assert_eq!(AddBraces.apply("    n = 0;", "  if (a)").as_deref(), Some("  {\n    n = 0;\n  }"));
    }

    #[test]
    fn rewrites_skip_lines_whose_meaning_they_would_change() {
        for (rewrite, line) in [
            (SwapComparison, "if (a & b == c)"),
            (SwapComparison, "if (next() < next())"),
            (CompareWithZero, "if (!f(a) + g(b))"),
            (SpellOutUpdate, "*p++;"),
            (SpellOutUpdate, "n -= a + b;"),
            (DiscardResult, "CHECK(p);"),
            (SpellOutArrow, "puts(\"a->b\");"),
            (AddBraces, "n = 0;"),
        ] {
            assert_eq!(rewrite.apply(line, "{"), None, "{line}");
        }
    }
}
