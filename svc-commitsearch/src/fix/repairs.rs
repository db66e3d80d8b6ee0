//! Generates small edits to one line that often fix a failure: a different bound, an added check, a safer lookup.

use std::sync::LazyLock;

use inquest_source::Language;
use inquest_stacktrace::Trace;
use regex::Regex;

use super::masking::{indentation, pattern};

const MAX_SUBJECTS: usize = 3;
/// Each operator, with the one that it is most often confused with.
const SWAPS: [(&str, &str); 12] = [
    (" <= ", " < "),
    (" < ", " <= "),
    (" >= ", " > "),
    (" > ", " >= "),
    (" + 1", ""),
    (" - 1", ""),
    (" && ", " || "),
    (" || ", " && "),
    (" and ", " or "),
    (" or ", " and "),
    (" == ", " != "),
    (" != ", " == "),
];

/// Possible replacements for a line, most likely first. A replacement may have several lines.
pub(super) fn of_line(language: Language, line: &str, failure: &Trace) -> Vec<String> {
    let mut repairs = safer_lookups(language, line, failure);
    for subject in subjects(line) {
        repairs.extend(
            checks(language, subject, failure).iter().filter_map(|check| guarded(language, line, check)),
        );
    }
    for (old, new) in SWAPS {
        repairs.extend(
            line.match_indices(old).map(|(at, _)| [&line[..at], new, &line[at + old.len()..]].concat()),
        );
    }
    repairs
}

/// Possible replacements for a branch that leads to a failing line. Each adds a condition that one of that line's
/// variables is usable.
pub(super) fn of_branch(language: Language, branch: &str, line: &str, failure: &Trace) -> Vec<String> {
    let checks = subjects(line).into_iter().flat_map(|subject| checks(language, subject, failure));
    checks.filter_map(|check| with_condition(language, branch, &check, false)).collect()
}

/// The variables that a line indexes, accesses a member of, passes as an argument or loops over.
fn subjects(line: &str) -> Vec<&str> {
    let used = pattern!(
        r"([A-Za-z_]\w*(?:(?:\.|->)[A-Za-z_]\w*)*)(?:\[|(?:\.|->)[A-Za-z_]\w*)|(?:\(|\bin )([A-Za-z_][\w.]*)[,):]"
    );
    let unpacked = pattern!(r"[(,] ?\*\*([\w.]+(?:\[\w+\])?)").captures(line).and_then(|it| it.get(1));
    let mut subjects = Vec::from_iter(unpacked.map(|it| it.as_str()));
    for found in used.captures_iter(line).filter_map(|it| it.get(1).or(it.get(2))).map(|it| it.as_str()) {
        subjects.extend((!["self", "this"].contains(&found) && !subjects.contains(&found)).then_some(found));
    }
    subjects.truncate(MAX_SUBJECTS);
    subjects
}

/// Conditions that check whether a variable is usable.
fn checks(language: Language, subject: &str, failure: &Trace) -> Vec<String> {
    match language {
        Language::Python if failure.message.contains("NoneType") => vec![format!("{subject} is not None")],
        Language::Python => match missing_attribute(failure) {
            Some(attribute) => vec![format!("hasattr({subject}, \"{attribute}\")")],
            None => vec![type_check(subject, &failure.message).unwrap_or_else(|| subject.to_owned())],
        },
        Language::Go => vec![format!("{subject} != nil"), format!("len({subject}) > 0")],
        Language::Java => vec![format!("{subject} != null")],
        Language::Rust => vec![format!("!{subject}.is_empty()")],
        _ => vec![subject.to_owned()],
    }
}

/// A check of a Python value's type, if the message says which type is needed or which type is wrong.
fn type_check(subject: &str, message: &str) -> Option<String> {
    let wrong = pattern!(r"'(int|float|bool|str|bytes|list|tuple|set|dict)'").captures(message);
    Some(if message.contains("must be a mapping") {
        format!("isinstance({subject}, dict)")
    } else if message.contains("expected str") {
        format!("isinstance({subject}, str)")
    } else {
        format!("not isinstance({subject}, {})", &wrong?[1])
    })
}

/// Adds `check` to the condition of a branch, before or after the existing condition.
fn with_condition(language: Language, line: &str, check: &str, goes_first: bool) -> Option<String> {
    let (and, or) = if language == Language::Python { ("and", " or ") } else { ("&&", "||") };
    let branch = match has_parentheses(language) {
        true => pattern!(r"^(\s*(?:\}?\s*else\s+)?(?:if|while)\s*\()(.*)(\)\s*\{?\s*)$"),
        false => pattern!(r"^(\s*(?:\}\s*else\s+)?(?:if|elif|while)\s+)(.*?)(\s*[:{]\s*)$"),
    };
    let (_, [start, condition, end]) = branch.captures(line)?.extract();
    let own = if condition.contains(or) { format!("({condition})") } else { condition.to_owned() };
    let (first, second) = if goes_first { (check, &*own) } else { (&*own, check) };
    Some(format!("{start}{first} {and} {second}{end}"))
}

fn has_parentheses(language: Language) -> bool {
    !matches!(language, Language::Python | Language::Go | Language::Rust)
}

/// Guards a line with `check`: adds it to a branch's condition, or wraps a statement in an `if`.
fn guarded(language: Language, line: &str, check: &str) -> Option<String> {
    if let Some(branch) = with_condition(language, line, check, true) {
        return Some(branch);
    }
    let (is_python, margin) = (language == Language::Python, indentation(line));
    let is_whole = line.matches(['(', '[', '{']).count() == line.matches([')', ']', '}']).count();
    let is_simple = is_whole && !pattern!(r"^\s*(?:return|let|const|var)\b|[:,]\s*$").is_match(line);
    let step = if margin.starts_with('\t') { "\t" } else { "    " };
    is_simple.then(|| match (is_python, has_parentheses(language)) {
        (true, _) => format!("{margin}if {check}:\n{step}{line}"),
        (_, true) => format!("{margin}if ({check}) {{\n{step}{line}\n{margin}}}"),
        (_, false) => format!("{margin}if {check} {{\n{step}{line}\n{margin}}}"),
    })
}

fn safer_lookups(language: Language, line: &str, failure: &Trace) -> Vec<String> {
    let each = |pattern: &Regex, replacement: &str| -> Vec<String> {
        let replaced = |found: regex::Captures| {
            let (whole, mut text) = (found.get(0)?, String::new());
            found.expand(replacement, &mut text);
            Some([&line[..whole.start()], &text, &line[whole.end()..]].concat())
        };
        pattern.captures_iter(line).filter_map(replaced).collect()
    };
    match (language, failure.kind.as_str(), missing_attribute(failure)) {
        (Language::Python, "KeyError", _) => [
            each(pattern!(r"\bdel ([\w.]+)\[([^\[\]]+)\]"), "$1.pop($2, None)"),
            each(pattern!(r"([\w)])\[([^\[\]:]+)\]"), "$1.get($2)"),
            each(pattern!(r"\.pop\(([^(),]+)\)"), ".pop($1, None)"),
        ]
        .concat(),
        (Language::Python, "IndexError", _) => [
            each(pattern!(r"\[0\]"), "[:1]"),
            each(pattern!(r"\[-1\]"), "[-1:]"),
            each(pattern!(r"(\w)\[([a-z_]\w*)\]"), "$1[$2 : $2 + 1]"),
            each(pattern!(r"([A-Za-z_][\w.]*)\[(0|-1)\]"), "($1[$2] if $1 else None)"),
            each(pattern!(r"([A-Za-z_][\w.]*)\[([\w.]+(?: \+ \d)?)\]"), "($1[$2] if $2 < len($1) else None)"),
        ]
        .concat(),
        (Language::Python, "TypeError", _) if failure.message.contains("not supported between") => {
            each(pattern!(r"\b(sorted|min|max)\(([\w.]+)\)"), "$1($2, key=str)")
        }
        (Language::Python, _, Some(attribute)) => {
            let access = Regex::new(&format!(r"([A-Za-z_][\w.]*)\.{attribute}\b"));
            access
                .map(|access| each(&access, &format!("getattr($1, \"{attribute}\", None)")))
                .unwrap_or_default()
        }
        (Language::Python, ..) if failure.message.contains("NoneType") => {
            each(pattern!(r"\bin ([\w.]+)([:\])])"), "in $1 or ()$2")
        }
        (Language::JavaScript | Language::TypeScript, "TypeError", _) => {
            each(pattern!(r"([\w\])])\.([A-Za-z_])"), "$1?.$2")
        }
        _ => Vec::new(),
    }
}

fn missing_attribute(failure: &Trace) -> Option<&str> {
    Some(pattern!(r"has no attribute '(\w+)'").captures(&failure.message)?.get(1)?.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(kind: &str, message: &str) -> Trace {
        Trace { kind: kind.into(), message: message.into(), ..Trace::default() }
    }

    #[test]
    fn an_index_gets_a_bound() {
        let repairs =
            of_line(Language::Python, "ch = self.codes[at]", &failure("IndexError", "out of range"));
        assert!(
            repairs.contains(&"ch = (self.codes[at] if at < len(self.codes) else None)".into()),
            "{repairs:?}"
        );
    }

    #[test]
    fn a_branch_gets_the_type_that_the_message_asks_for() {
        let failure = failure("TypeError", "argument after ** must be a mapping, not Cart");
        let repairs = of_branch(Language::Python, "elif nested:", "copy(value, **changes[name])", &failure);
        assert_eq!(repairs[0], "elif nested and isinstance(changes[name], dict):");
    }
}
