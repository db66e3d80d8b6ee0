//! The mutation operators, which imitate programming mistakes to seed faults.

use super::c_text::{Role, Site, clauses, closing_bracket, ends_statement, mask, pattern, splice};
use super::subject::{Location, SourceFile};

/// The length of the longest guard that is removed entirely, including its braces.
const MAX_GUARD_LINES: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Operator {
    RemovedCheck,
    WeakenedCheck,
    Boundary,
    ShortSize,
    WrongConstant,
    Inversion,
    DroppedAssignment,
    DroppedCall,
}

#[derive(Clone, Debug)]
pub(super) struct Mutant {
    pub(super) location: Location,
    pub(super) operator: Operator,
    pub(super) site: Site,
    pub(super) change: Change,
}

#[derive(Clone, Debug)]
pub(super) enum Change {
    /// Replaces the site with this expression.
    Replace(String),
    /// Removes this many lines, starting at the site's line.
    Remove(usize),
}

/// Returns all mutants of one line.
pub(super) fn mutants(file: &SourceFile, location: Location) -> Vec<Mutant> {
    let Some(site) = file.site(location.line) else { return Vec::new() };
    let expression = &file.lines[location.line][site.span.clone()];
    let mut changes: Vec<_> = replacements(expression, site.role)
        .into_iter()
        .map(|(operator, text)| (operator, Change::Replace(text)))
        .collect();
    if ends_statement(file.previous_code(location.line)) {
        changes.extend(
            removal(&file.code[location.line..], &site).map(|(by, lines)| (by, Change::Remove(lines))),
        );
    }
    changes
        .into_iter()
        .map(|(operator, change)| Mutant { location, operator, site: site.clone(), change })
        .collect()
}

/// Returns a line that contains all its mutants. A number selects the mutant at run time, so one build is enough to run
/// them all.
pub(super) fn switched_line(line: &str, mutants: &[(usize, &Mutant)]) -> String {
    let Some((_, first)) = mutants.first() else { return line.to_owned() };
    let Site { role, span } = first.site.clone();
    let mut text = line[span.clone()].to_owned();
    for (number, mutant) in mutants {
        let mutated = match &mutant.change {
            Change::Replace(expression) => expression,
            Change::Remove(_) => "0",
        };
        text = match role {
            Role::Statement => format!("if (chosen_mutant == {number}) {{ {mutated}; }} else {text}"),
            Role::Condition | Role::Value => format!("(chosen_mutant == {number} ? ({mutated}) : ({text}))"),
        };
    }
    splice(line, span, &text)
}

fn replacements(expression: &str, role: Role) -> Vec<(Operator, String)> {
    let code = mask(expression);
    let mut found = Vec::new();
    let mut add = |operator, span, text: &str| found.push((operator, splice(expression, span, text)));

    if role == Role::Condition {
        for pair in clauses(&code).windows(2) {
            add(Operator::WeakenedCheck, pair[0].start..pair[1].start, "");
            add(Operator::WeakenedCheck, pair[0].end..pair[1].end, "");
        }
    }
    // The pattern includes longer tokens such as `->`, so that their parts are not mistaken for operators.
    for token in pattern!(r"->|<<=?|>>=?|\+\+|--|&&|\|\||[<>=!+-]=|[<>+-]").find_iter(&code) {
        let (operator, text) = match token.as_str() {
            "<" => (Operator::Boundary, "<="),
            "<=" => (Operator::Boundary, "<"),
            ">" => (Operator::Boundary, ">="),
            ">=" => (Operator::Boundary, ">"),
            "==" => (Operator::Inversion, "!="),
            "!=" => (Operator::Inversion, "=="),
            "&&" => (Operator::Inversion, "||"),
            "||" => (Operator::Inversion, "&&"),
            "+" => (Operator::Inversion, "-"),
            "-" => (Operator::Inversion, "+"),
            "+=" => (Operator::Inversion, "-="),
            "-=" => (Operator::Inversion, "+="),
            _ => continue,
        };
        add(operator, token.range(), text);
    }
    for number in pattern!(r"\b[\d.]+\b").find_iter(&code) {
        let Ok(value) = number.as_str().parse::<u32>() else { continue };
        for wrong in [value.checked_add(1), value.checked_sub(1)].into_iter().flatten() {
            add(Operator::WrongConstant, number.range(), &wrong.to_string());
        }
    }
    for term in pattern!(r"([\w)\]])\s*\+\s*(?:\d+|sizeof\([^()]*\))\s*([,);+]|$)").captures_iter(&code) {
        if let (Some(before), Some(after)) = (term.get(1), term.get(2)) {
            add(Operator::ShortSize, before.end()..after.start(), "");
        }
    }
    for call in pattern!(r"(?i)alloc\w*\(").find_iter(&code) {
        if let Some(end) = closing_bracket(&code, call.end() - 1) {
            add(Operator::ShortSize, end..end, " - 1");
        }
    }
    found
}

/// Returns the operator that removes code at the first of these masked lines, and the number of lines that it removes.
fn removal(code: &[String], site: &Site) -> Option<(Operator, usize)> {
    match site.role {
        Role::Statement if pattern!(r"^[\w>.-]+\(.*\)$").is_match(&code[0][site.span.clone()]) => {
            Some((Operator::DroppedCall, 1))
        }
        Role::Statement => Some((Operator::DroppedAssignment, 1)),
        Role::Condition if code[0].trim_start().starts_with("if") => {
            guard_lines(code, site).map(|lines| (Operator::RemovedCheck, lines))
        }
        Role::Condition | Role::Value => None,
    }
}

/// Returns the number of lines of a guard: an `if` without `else` whose body ends in `return`, `goto`, `break` or
/// `continue`.
fn guard_lines(code: &[String], site: &Site) -> Option<usize> {
    let leaves = pattern!(
        r"^\)\s*(?:(?:return|goto|break|continue)\b[^;{}]*;|\{(?:[^{}]*;)?\s*(?:return|goto|break|continue)\b[^;{}]*;\s*\})\s*$"
    );
    let lines = (1..=MAX_GUARD_LINES.min(code.len()))
        .find(|&lines| leaves.is_match(&code[..lines].join(" ")[site.span.end..]))?;
    let next = code[lines..].iter().map(|line| line.trim()).find(|line| !line.is_empty());
    (!next?.starts_with("else")).then_some(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mutants_of(body: &str) -> (SourceFile, Vec<Mutant>) {
        let file = SourceFile::new("a.c", &format!("{{\n{body}\n}}"));
        let found =
            (0..file.lines.len()).flat_map(|line| mutants(&file, Location { file: 0, line })).collect();
        (file, found)
    }

    #[track_caller]
    fn check(operator: Operator, body: &str, expected: &[&str]) {
        let shown = |mutant: Mutant| match mutant.change {
            Change::Replace(text) => text,
            Change::Remove(lines) => format!("remove {lines}"),
        };
        let found = mutants_of(body).1.into_iter().filter(|mutant| mutant.operator == operator);
        assert_eq!(found.map(shown).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn changes_expressions() {
        check(Operator::WeakenedCheck, "if (p && (a || b))", &["(a || b)", "p"]);
        check(Operator::Boundary, "while (p->i < n >> 1)", &["p->i <= n >> 1"]);
        check(Operator::ShortSize, "p = malloc(n + 1);", &["p = malloc(n)", "p = malloc(n + 1 - 1)"]);
        check(Operator::WrongConstant, "x2 = a[0] * 1.5 + 0x10;", &["x2 = a[1] * 1.5 + 0x10"]);
        check(Operator::Inversion, "return i++ == '+';", &["i++ != '+'"]);
    }

    #[test]
    fn removes_statements_but_not_the_body_of_a_bare_if() {
        check(Operator::DroppedAssignment, "p->next = f(a);", &["remove 1"]);
        check(Operator::DroppedCall, "memset(p, 0, n);", &["remove 1"]);
        check(Operator::DroppedAssignment, "if (a)\n  b = 1;", &[]);
    }

    #[test]
    fn removes_only_checks_that_exit_early() {
        check(Operator::RemovedCheck, "if (!p) return 0;", &["remove 1"]);
        check(Operator::RemovedCheck, "if (!p)\n{\n  free(q);\n  goto fail; /* Why. */\n}", &["remove 5"]);
        check(Operator::RemovedCheck, "if (!p)\n  return 0;\nelse\n  f();", &[]);
        check(Operator::RemovedCheck, "if (!p)\n  f();\nreturn 0;", &[]);
    }

    #[test]
    fn a_switched_line_holds_each_mutant_and_the_original() {
        let (file, found) = mutants_of("  n += k; /* Why. */");
        assert_eq!(
            switched_line(&file.lines[1], &[(7, &found[0]), (8, &found[1])]),
            "  if (chosen_mutant == 8) { 0; } else if (chosen_mutant == 7) { n -= k; } else n += k; /* Why. */"
        );
    }
}
