//! Reads and writes Go literals, and turns a script into a Go test file.

use std::collections::BTreeSet;

use inquest_source::Language;
use inquest_symex_calls::{Dialect, ProjectAnalysis, Script, TargetFailure};

use crate::instrumented::placement::placement_comment;
use crate::quoting::{name_parts, quoted, short_escape, unescaped};

pub(super) const TEST_FILE: &str = "reproducer_test.go";

pub(crate) struct Go;

/// The first lines of a test file in `directory`: the placement comment and the package declaration.
pub(super) fn header(directory: &str, package: &str) -> String {
    format!("{}package {package}\n", placement_comment(directory))
}

/// Whether a type is one of the common numeric types.
pub(super) fn is_numeric(name: &str) -> bool {
    regex!(r"^(u?int\d*|float\d+|byte|rune|time\.Duration)$").is_match(name)
}

pub(super) fn test_name(test: &str) -> Option<&str> {
    regex!(r"(?m)^func (Test\w*)\(").captures(test).map(|found| found.extract::<1>().1[0])
}

impl Dialect for Go {
    fn language(&self) -> Language {
        Language::Go
    }

    fn is_compiled(&self) -> bool {
        true
    }

    fn text_of(&self, literal: &str) -> Option<String> {
        let quote = literal.chars().next().filter(|it| "'\"`".contains(*it))?;
        match literal.strip_prefix(quote)?.strip_suffix(quote)? {
            raw if quote == '`' => Some(raw.replace('\r', "")),
            // An escape above `\x7f` is a raw byte, not a character.
            inside if inside.contains("\\x") && regex!(r"(^|[^\\])(\\\\)*\\x[89a-fA-F]").is_match(inside) => {
                None
            }
            inside => unescaped(inside),
        }
    }

    fn literal(&self, text: &str, _: &str) -> String {
        let is_plain =
            text.contains('"') && text.bytes().all(|byte| (b' '..0x7f).contains(&byte) && byte != b'`');
        if is_plain {
            format!("`{text}`")
        } else {
            quoted(text, '"', |code| short_escape(code).unwrap_or_else(|| format!("\\U{code:08x}")))
        }
    }

    fn member(&self, name: &str, value: &str) -> Option<String> {
        Some(format!("{name}: {value}"))
    }

    fn empty_statement(&self) -> &'static str {
        ""
    }

    fn conversions(&self) -> &'static [&'static str] {
        &["[]interface{ }{{}}", "map[string]interface{ }{\"a\": {}}", "&{}", "*{}", "[]byte({})", "{}[:0]"]
    }

    fn type_names(&self) -> &'static [&'static str] {
        &[
            "array",
            "bool",
            "float64",
            "func",
            "int",
            "int64",
            "interface",
            "map",
            "nil",
            "ptr",
            "slice",
            "string",
            "struct",
            "zero",
        ]
    }

    fn is_test(&self, path: &str) -> bool {
        path.ends_with("_test.go")
    }

    fn write_test(
        &self,
        script: &Script,
        analysis: &ProjectAnalysis,
        target_failure: &TargetFailure,
    ) -> (String, u32) {
        // `go test` passes its own flags to the test's process, and `main` must not see them.
        let resets_args =
            regex!(r"(?m)^ *main\(\)").is_match(&script.text) && !script.text.contains("os.Args =");
        // Go rejects unused imports.
        let declared: Vec<&str> = script.snippet.declared.iter().map(|name| script.at(name)).collect();
        let qualifiers = script.snippet.names.iter().filter(|name| script.text[name.end..].starts_with('.'));
        let packages = qualifiers.map(|name| script.at(name)).filter(|name| !declared.contains(name));
        let imports: BTreeSet<&str> = packages
            .filter_map(|name| analysis.imports.get(name))
            .map(String::as_str)
            .chain(["\"testing\""])
            .chain(resets_args.then_some("\"os\""))
            .collect();
        let (standard, others): (Vec<&str>, Vec<&str>) =
            imports.into_iter().partition(|it| !it.contains('.'));
        let groups = [standard, others]
            .map(|group| group.into_iter().flat_map(|it| ["\t", it, "\n"]).collect::<String>());
        let mut test = format!("{}\nimport (\n{}\n)\n\n", analysis.set_up, groups.join("\n").trim_end());
        let (outside, inside) = sections(script);
        let name: String = name_parts(&target_failure.entry().function)
            .map(|part| part[..1].to_uppercase() + &part[1..])
            .collect();
        test += &format!("{}func Test{name}DoesNotPanic(t *testing.T) {{\n", with_tabs(&outside, 0));
        if resets_args {
            test += "\tos.Args = os.Args[:1]\n";
        }
        let first_line =
            (test.lines().count() + 1).saturating_sub(script.text.lines().count() - inside.lines().count());
        (format!("{test}{}}}\n", with_tabs(&inside, 1)), first_line as u32)
    }
}

/// Splits a script into top-level declarations and the body of the test function. It also fixes unused and redeclared
/// variables, which mutations introduce and Go rejects.
fn sections(script: &Script) -> (String, String) {
    let is_function = |text: &str| regex!(r"^func (\(.*?\) )?\w+[(\[]").is_match(text);
    let has_functions = script.steps().any(|step| step.is_definition && is_function(script.at(&step.bytes)));
    let statements = &script.snippet.statements;
    let mut lines: Vec<(usize, String)> = script
        .text
        .split_inclusive('\n')
        .scan(0, |at, line| Some((std::mem::replace(at, *at + line.len()), line.to_owned())))
        .collect();
    let mut declared = BTreeSet::new();
    for statement in statements.iter().filter(|it| !it.binds.is_empty() && !it.is_definition) {
        let (text, names) =
            (script.at(&statement.bytes).trim_start(), statement.binds.iter().map(|it| script.at(it)));
        let first = lines.partition_point(|line| line.0 < statement.bytes.start);
        let is_short = text.split_once(":=").is_some_and(|(left, _)| !left.contains(['(', '"', '`', '{']));
        let is_new =
            names.clone().filter(|name| statement.indentation > 0 || declared.insert(*name)).count() > 0;
        if is_short && !is_new {
            lines[first].1 = lines[first].1.replacen(":=", "=", 1);
        } else if is_short || text.starts_with("var ") {
            let is_read = |name: &&str| {
                let mut later = script
                    .snippet
                    .names
                    .iter()
                    .filter(|it| it.start >= statement.bytes.end && script.at(it) == *name);
                later.any(|place| !statements.iter().any(|it| it.binds.contains(place)))
            };
            let unused: String =
                names.filter(|name| !is_read(name)).map(|name| format!("; _ = {name}")).collect();
            let last = lines.partition_point(|line| line.0 < statement.bytes.end) - 1;
            let (line, ending) = if text.starts_with("for ") {
                (&mut lines[first].1, &unused[unused.len().min(1)..])
            } else {
                (&mut lines[last].1, &*unused)
            };
            line.insert_str(line.len() - 1, ending);
        }
    }
    let outer: Vec<_> =
        script.steps().filter(|step| step.is_definition && step.indentation == 0 && has_functions).collect();
    let (mut outside, mut inside) = (String::new(), String::new());
    for (start, line) in lines {
        match outer.iter().find(|step| step.bytes.contains(&start)) {
            Some(step) if script.text[start..step.bytes.end].lines().count() == 1 => {
                outside += &(line + "\n")
            }
            Some(_) => outside += &line,
            None => inside += &line,
        }
    }
    (outside, inside)
}

fn with_tabs(text: &str, depth: usize) -> String {
    let indented = |line: &str| {
        let code = line.trim_start_matches(' ');
        format!("{}{code}\n", "\t".repeat(depth + (line.len() - code.len()) / 4))
    };
    text.lines().map(indented).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_fixed_where_the_compiler_would_reject_it() {
        let text =
            "type a int\nfunc (a) B() {}\nv, err := f()\nv, err := g(v)\nfor i := range v {\n    h()\n}\n";
        let (outside, inside) = sections(&Script::parse(Language::Go, text.to_owned()).unwrap());
        assert_eq!(outside, "type a int\n\nfunc (a) B() {}\n\n");
        assert_eq!(inside, "v, err := f(); _ = err\nv, err = g(v)\nfor i := range v { _ = i\n    h()\n}\n");
    }
}
