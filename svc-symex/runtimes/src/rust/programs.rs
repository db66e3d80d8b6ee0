//! Tests that start one of a package's programs with arguments and input.

use std::collections::BTreeSet;

use inquest_symex_calls::Dialect;

use super::dialect::Rust;

const GUESSES: [&[&str]; 5] = [&[], &["1"], &["a", "1"], &["-"], &["-a", "1", "b"]];
const MAX_COMMAND_LINES: usize = 200;
/// How a test has Cargo tell it the path of a program.
const PATH_MACRO: &str = "env!(\"CARGO_BIN_EXE_";

/// The function that such a test calls. Rust's runtime ends with 101 after a panic.
pub(super) const HELPER: &str = r#"fn run(program: &str, arguments: &[&str], input: &str) {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.code() != Some(101), "{}", String::from_utf8_lossy(&output.stderr));
}

"#;

/// The name of the program that a test starts.
pub(super) fn program_of(test: &str) -> Option<&str> {
    let name = test.split_once(PATH_MACRO)?.1.split('"').next()?;
    regex!(r"^[\w-]+$").is_match(name).then_some(name)
}

/// Scripts with the command lines that tests and documents show, and with a few plain ones.
pub(super) fn command_lines<'t>(program: &str, texts: impl Iterator<Item = &'t str>) -> Vec<String> {
    let strings = |code: &str| {
        regex!(r#""(?:[^"\\]|\\.)*""#)
            .find_iter(code)
            .filter_map(|it| Rust.text_of(it.as_str()))
            .collect::<Vec<_>>()
    };
    let mut found: Vec<(Vec<String>, String)> = Vec::new();
    for text in texts {
        let shown = text.lines().filter_map(|line| {
            shlex::split(
                line.trim_start_matches(['$', ' ', '/', '!']).strip_prefix(program)?.strip_prefix(' ')?,
            )
        });
        found.extend(shown.map(|words| (words, "a\n".to_owned())));
        for test in text.split("#[test]").skip(1) {
            let given = |pattern: &regex::Regex| {
                pattern.captures_iter(test).flat_map(|it| strings(&it[1])).collect::<Vec<_>>()
            };
            let (arguments, input) =
                (given(regex!(r"\.args?\(([^)]*)\)")), given(regex!(r"(?:stdin|write_all|pipe_in)\((.*)\)")));
            found.extend((!arguments.is_empty() || !input.is_empty()).then(|| (arguments, input.concat())));
            let earlier = test
                .split(PATH_MACRO)
                .skip(1)
                .filter_map(|call| Some(strings(call.lines().next()?.split_once(')')?.1)));
            found.extend(earlier.filter_map(|mut words| words.pop().map(|input| (words, input))));
        }
    }
    found.truncate(MAX_COMMAND_LINES);
    found
        .extend(GUESSES.map(|words| (words.iter().map(|it| (*it).to_owned()).collect(), "1 a\n".to_owned())));
    let script = |(words, input): &(Vec<String>, String)| {
        let words: Vec<String> = words.iter().map(|word| Rust.literal(word, "")).collect();
        format!("run({PATH_MACRO}{program}\"), &[{}], {});\n", words.join(", "), Rust.literal(input, ""))
    };
    let mut seen = BTreeSet::new();
    found.iter().map(script).filter(|script| seen.insert(script.clone())).collect()
}
