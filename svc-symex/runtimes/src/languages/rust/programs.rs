//! Writes tests that start one of a package's programs with arguments and standard input.

use std::collections::BTreeSet;

use inquest_symex_calls::{Dialect, Replacements};
use inquest_symex_search::Input;

use super::dialect::Rust;

const GUESSES: [&[&str]; 5] = [&[], &["1"], &["a", "1"], &["-"], &["-a", "1", "b"]];
const MAX_COMMAND_LINES: usize = 200;
/// The start of the macro call with which a test gets a program's path from Cargo.
const PATH_MACRO: &str = "env!(\"CARGO_BIN_EXE_";

/// The helper function that starts the program. A Rust program exits with 101 after a panic. The helper also fails on a
/// usage error, since a commit that rejects the arguments may still have the bug.
const HELPER: &str = r#"fn run(arguments: &[&str], input: &str) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_$program"));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(!matches!(output.status.code(), Some(101) | None), "{}", errors);
    let is_refused = matches!(output.status.code(), Some(2) | Some(64)) || errors.contains("Usage:");
    assert!(!is_refused, "the program does not take these arguments");
}

"#;

pub(super) fn helper(program: &str) -> String {
    HELPER.replace("$program", program)
}

/// The name of the program that a test starts.
pub(super) fn program_of(test: &str) -> Option<&str> {
    let name = test.split_once(PATH_MACRO)?.1.split('"').next()?;
    regex!(r"^[\w-]+$").is_match(name).then_some(name)
}

/// A test's last command line, if it consists of plain strings.
pub(super) struct CommandLine<'t> {
    pub arguments: Vec<String>,
    /// The source text of the argument list and of the input.
    written: [&'t str; 2],
}

pub(super) fn command_line(test: &str) -> Option<CommandLine<'_>> {
    let call = regex!(r#"run\(&(\[(?:"(?:[^"\\]|\\.)*"(?:, )?)*\]), ("(?:[^"\\]|\\.)*")\)"#);
    let written = call.captures_iter(test).last()?.extract().1;
    Some(CommandLine { arguments: strings(written[0]), written })
}

impl CommandLine<'_> {
    pub(super) fn input(&self) -> Input {
        let args = self.arguments.iter().map(|word| word.clone().into()).collect();
        Input { args, stdin: strings(self.written[1]).concat().into(), ..Input::default() }
    }

    pub(super) fn replacements(&self, input: &Input) -> Option<Replacements> {
        let literal = |bytes: &Vec<u8>| Some(Rust.literal(str::from_utf8(bytes).ok()?, ""));
        let words = input.args.iter().map(literal).collect::<Option<Vec<_>>>()?;
        let new = [format!("[{}]", words.join(", ")), literal(&input.stdin)?];
        Some(self.written.map(str::to_owned).into_iter().zip(new).collect())
    }
}

fn strings(code: &str) -> Vec<String> {
    regex!(r#""(?:[^"\\]|\\.)*""#).find_iter(code).filter_map(|it| Rust.text_of(it.as_str())).collect()
}

/// Writes scripts for the command lines found in tests and documents, and for a few simple guesses.
pub(super) fn command_lines<'t>(program: &str, texts: impl Iterator<Item = &'t str>) -> Vec<String> {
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
            found.extend(command_line(test).map(|line| (line.arguments, strings(line.written[1]).concat())));
        }
    }
    found.truncate(MAX_COMMAND_LINES);
    found
        .extend(GUESSES.map(|words| (words.iter().map(|it| (*it).to_owned()).collect(), "1 a\n".to_owned())));
    let script = |(words, input): &(Vec<String>, String)| {
        let words: Vec<String> = words.iter().map(|word| Rust.literal(word, "")).collect();
        format!("run(&[{}], {});\n", words.join(", "), Rust.literal(input, ""))
    };
    let mut seen = BTreeSet::new();
    found.iter().map(script).filter(|script| seen.insert(script.clone())).collect()
}
