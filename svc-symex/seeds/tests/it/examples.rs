//! Tests the extraction of command lines, options and documents.

use inquest_symex_search::Input;
use inquest_symex_seeds::examples;

use crate::files;

const SCRIPT: &str = r#"#!/bin/sh
calc=${calc-../build/calc}
printf 'x = %s\n' 4 >vars
echo '1 + x' | MODE=exact "$calc" --load=vars -n 'a b' >out
check -s exit:0 $CALC_BIN "$srcdir/data/sum.calc" <<EOF
2 * 3
EOF
rm -f calc
"#;

fn input(args: &[&str], stdin: &str, named: &[(&str, &str)]) -> Input {
    let named = named.iter().map(|(path, text)| (path.to_string(), text.as_bytes().to_vec()));
    Input::new(args.iter().map(|arg| arg.as_bytes().to_vec()).collect(), stdin.into(), named)
}

#[test]
fn commands_are_extracted_from_a_script_with_any_line_endings() {
    let mut piped = input(&["--load=vars", "-n", "a b"], "1 + x\n", &[("vars", "x = 4\n")]);
    piped.set_variable("MODE", b"exact".to_vec());
    let expected = [piped, input(&["sum.calc"], "2 * 3\n", &[("sum.calc", "1 + 1")])];
    for script in [SCRIPT.to_owned(), format!("\u{feff}{}", SCRIPT.replace('\n', "\r\n"))] {
        let files = files(&[("tests/run", &script), ("tests/data/sum.calc", "1 + 1")]);
        assert_eq!(examples(&files, &["calc"]).commands, expected);
    }
}

#[test]
fn commands_and_options_are_extracted_from_the_manual() {
    let readme = "Run it:\n\n    $ echo 7 | calc --hex\n";
    let page = ".TH CALC 1\n.TP\n.B \\-\\-scale\nSets the digits.\n.It Fl q\n";
    let main = "int main(void) { puts(\"usage: [-v] FILE\"); return x -y; }";
    let found =
        examples(&files(&[("README.md", readme), ("doc/calc.1", page), ("main.c", main)]), &["a.out"]);
    assert_eq!(found.commands, [input(&["--hex"], "7\n", &[])]);
    assert_eq!(found.options, ["--hex", "--scale", "-q", "-v"].map(|option| option.as_bytes().to_vec()));
}

#[test]
fn documents_are_files_their_parts_and_the_strings_of_tests() {
    let suite =
        format!("{}\nloop {{\n  a\n\n  b\n}}\n\n```\n*x*\n.\n<em>x</em>\n```\n", "filler\n".repeat(40));
    let test = r#"void t(void) { parse("a\tb" /* and */ "\x41\n"); parse(R"x(raw\n)x"); }"#;
    let all = [
        ("test/spec.txt", &*suite),
        ("test/unit.cc", test),
        ("src/own.c", "int own;"),
        ("vendor/z/test/a", "other"),
    ];
    let documents = examples(&files(&all), &[]).documents;
    let has = |text: &str| documents.iter().any(|document| document.content == text.as_bytes());
    for wanted in [&*suite, "loop {\n  a\n\n  b\n}\n", "*x*\n", "a\tbA\n", "raw\\n"] {
        assert!(has(wanted), "{wanted:?}");
    }
    assert!(!has("int own;") && !has("other"));
}

#[test]
fn a_script_that_doubles_its_words_stays_small() {
    let script = format!("#!/bin/sh\na=x\n{}calc $a\n", "a=\"$a$a\"\n".repeat(200));
    let commands = examples(&files(&[("test.sh", &script)]), &["calc"]).commands;
    assert!(matches!(&commands[..], [command] if command.size() <= 8 << 10));
}
