//! Tests the splitting of inputs, and running AFL++ in the sandbox.

use super::*;

const SHAPE: Shape = Shape { args: 2, arg_bytes: 4, stdin_bytes: 5, file_bytes: 3 };

/// Prints each argument, the file and standard input, with a bar after each.
const PRINTER: &str = r#"
#include <stdio.h>
static void copy(FILE *file) {
    for (int byte; (byte = getc(file)) != EOF;) putchar(byte);
    putchar('|');
}
int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) printf("%s|", argv[i]);
    copy(fopen("A", "r"));
    copy(stdin);
}"#;

const CRASHER: &str = r#"
#include <stdlib.h>
int main(int argc, char **argv) {
    if (argc == 3 && argv[2][0] < '0') abort();
}"#;

fn compile(directory: &Path, source: &str) -> Target {
    fs::write(directory.join("main.c"), source).unwrap();
    Target::compile(directory, &["main.c"]).unwrap()
}

#[test]
fn the_target_and_the_replay_split_the_bytes_alike() {
    let directory = tempfile::tempdir().unwrap();
    let target = compile(directory.path(), PRINTER);
    let cases: [(&[u8], &str); 4] = [
        (b"", "||"),
        (b"\x02-n\0long\x02\0abinput and more", "-n|long|ab|input|"),
        (b"\x04\0\x03\x01abcd", "|abc|d|"),
        (b"\x02ab", "ab||||"),
    ];
    for (bytes, expected) in cases {
        let Input { args, stdin, file, .. } = split::split(bytes, SHAPE);
        let parts = args.into_iter().chain(file).chain([stdin]);
        assert_eq!(parts.map(|part| String::from_utf8(part).unwrap() + "|").collect::<String>(), expected);

        let scratch = tempfile::tempdir().unwrap();
        let mut command = Command::new(&target.binary, scratch.path());
        split::enable(&mut command, SHAPE, scratch.path()).unwrap();
        assert_eq!(String::from_utf8(command.run(bytes).unwrap().stdout).unwrap(), expected);
    }
}

#[test]
fn a_seed_splits_into_its_parts() {
    let Input { args, stdin, file, .. } =
        split::split(&split::join(&[b"abcdef", b"1"], b"some text", SHAPE), SHAPE);
    assert_eq!(
        (args, stdin, file),
        (vec![b"abcd".into(), b"1".into()], b"some ".into(), Some(b"som".into()))
    );
}

#[test]
fn afl_finds_a_crash_from_inside_the_sandbox() {
    let directory = tempfile::tempdir().unwrap();
    let target = compile(directory.path(), CRASHER);
    let findings = target.fuzz_until_crash(SHAPE, Duration::from_secs(120), directory.path()).unwrap();
    assert_eq!(findings.crashes[0].args.len(), 2);
    assert!(findings.runs > 0 && !findings.tests.is_empty());
}
