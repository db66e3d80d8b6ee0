//! Tests `inquest export`, which writes tests as shell scripts.

use std::path::Path;
use std::process::{Command, Output};

use serde_json::json;

use super::{Project, READER, READER_REPORT};

/// A program that prints every byte of its input.
const MIRROR: &str = r#"#include <stdio.h>
#include <time.h>
static void copy(FILE *in) {
    for (int c; in && (c = getc(in)) != EOF;) putchar(c);
    puts(in ? "|" : "none");
}
int main(int argc, char **argv) {
    for (int i = 0; i < argc; i++) printf("[%s]", argv[i]);
    copy(stdin);
    copy(fopen("A", "rb"));
    fprintf(stderr, "%ld\n", argc == 2 ? (long)time(NULL) : 0L);
    return argc == 1 ? 139 : 255;
}
"#;

fn run(project: &Project, program: &str, args: &[&str]) -> (Option<i32>, String) {
    let mut command = Command::new(program);
    let ran = command.args(args).current_dir(&project.work).env("TMPDIR", project.path("tmp")).output();
    let Output { status, stdout, stderr } = ran.unwrap_or_else(|_| panic!("{program} is installed"));
    (status.code(), String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned())
}

#[track_caller]
fn check(project: &Project, args: [&str; 2], status: i32, expected: &str) {
    std::fs::create_dir_all(project.path("tmp")).unwrap();
    for shell in ["sh", "bash"] {
        let (code, text) = run(project, shell, &args);
        assert!(code == Some(status) && text.contains(expected), "{shell}: {code:?} {text}");
    }
    assert_eq!(project.list("tmp"), [""; 0]);
}

#[test]
fn an_exported_crash_fails_on_the_faulty_build_and_passes_on_the_fixed_build() {
    let project = Project::reader();
    let fixed_version = READER
        .replace("follow(NULL)", "-1")
        .replace("block[4]", "block[3]")
        .replace("turning = 1", "turning = 0");
    project.compile(Path::new("cc"), "plain", READER, &[]);
    project.compile(Path::new("cc"), "sanitized", READER, &["-fsanitize=address"]);
    project.compile(Path::new("cc"), "mended", &fixed_version, &["-fsanitize=address"]);
    for (phrase, faulty, failure) in [
        ("lost pointer", "plain", "crashes with SIGSEGV"),
        ("past the end", "sanitized", "heap-buffer-overflow"),
        ("round and round", "plain", "hangs"),
    ] {
        project.write("crash/stdin", phrase);
        project.write("crash/trace.txt", READER_REPORT);
        let timeout = if failure == "hangs" { "--timeout=2s" } else { "--timeout=60s" };
        // There is no repository here, because exporting a crash needs no build.
        let ran = project.call(&["export", "crash", "--out=my tests/crash.sh", timeout]).run();
        assert!(ran.code == Some(0) && !ran.stderr.contains("-fsanitize"), "{ran:?}");
        check(&project, ["my tests/crash.sh", faulty], 1, failure);
        check(&project, ["my tests/crash.sh", "mended"], 0, "");
    }
    assert!(project.read("my tests/crash.sh").contains("in follow (reader.c:6)"));
    check(&project, ["my tests/crash.sh", "absent"], 2, "usage");

    project.write(
        "crash/trace.txt",
        "==1==ERROR: AddressSanitizer: heap-buffer-overflow\n    #0 0x1 in main reader.c:9\n",
    );
    let ran = project.call(&["export", "crash", "--out=silent.sh"]).run();
    assert!(ran.code == Some(0) && ran.stderr.contains("-fsanitize=address"), "{ran:?}");
}

#[test]
fn an_exported_suite_handles_arbitrary_bytes_and_detects_a_change() {
    let project = Project::new();
    project.compile(Path::new("cc"), "mirror", MIRROR, &[]);
    let every_byte: Vec<u8> = (0..=255).rev().collect();
    project
        .write("all/bytes/args", [&every_byte[..], b"\0-n\0%s\\n\0'$(touch x)`y`\"\0a\n\n\0~/\0"].concat());
    project.write("all/bytes/stdin", [&b"-%s\\0\r\n\n\x001\n"[..], &every_byte].concat());
    project.write("all/bytes/files/A", &every_byte);
    project.write("all/clock/args", "now\0");
    project.write("all/empty/stdin", "");
    let export = |out| project.call(&["export", "all", "--binary=mirror", "--out", out]);
    let exported = export("suite").json();
    assert_eq!((&exported["tests"], &exported["partlyChecked"]), (&json!(3), &json!(1)));
    let scripts = project.list("suite");
    assert!(scripts.iter().all(|script| project.read(script).is_ascii()));
    let scripts: Vec<&str> = scripts.iter().map(String::as_str).collect();
    assert_eq!(run(&project, "shellcheck", &scripts), (Some(0), String::new()));

    project.write("suite/mine.sh", "exit 1");
    project.compile(Path::new("cc"), "renamed", MIRROR, &["-O2"]);
    check(&project, ["suite/run.sh", "renamed"], 0, "# 0 of 3 tests failed");
    project.compile(Path::new("cc"), "changed", &MIRROR.replace("putchar(c)", "putchar(c & 127)"), &[]);
    check(&project, ["suite/run.sh", "changed"], 1, "standard output has changed\n");
    project.compile(Path::new("cc"), "changed", &MIRROR.replace("139", "0"), &[]);
    check(&project, ["suite/run.sh", "changed"], 1, "the exit status is 0, and was 139");

    assert!(export("one.sh").fails_with(2).contains("there are 3"));
    project.write("theirs/run.sh", "make check");
    assert!(export("theirs").fails_with(1).contains("not written by"));
    assert_eq!(project.list("theirs"), ["theirs/run.sh"]);
}

#[test]
fn an_exported_script_sandboxes_the_program_or_refuses_to_run_it() {
    let project = Project::new();
    let source = "#include <stdio.h>\nint main(int argc, char **argv) { remove(argv[1]); return 0; }\n";
    project.compile(Path::new("cc"), "remover", source, &[]);
    project.write("precious", "kept");
    project.write("crash/args", format!("{}\0", project.path("precious").display()));
    project.write("crash/trace.txt", READER_REPORT);
    project.call(&["export", "crash", "--out=suite"]).text();
    check(&project, ["suite/run.sh", "remover"], 0, "# 0 of 1 tests failed");

    project.write("broken/bwrap", "#!/bin/sh\nexit 1\n");
    assert_eq!(run(&project, "chmod", &["+x", "broken/bwrap"]).0, Some(0));
    let path = format!("PATH={}:/usr/bin:/bin", project.path("broken").display());
    let (code, text) = run(&project, "env", &[&path, "sh", "suite/run.sh", "remover"]);
    assert!(code == Some(2) && text.contains("install bubblewrap"), "{text}");
    assert_eq!(project.read("precious"), "kept");
    assert_eq!(
        run(&project, "env", &[&path, "INQUEST_NO_SANDBOX=1", "sh", "suite/run.sh", "remover"]).0,
        Some(0)
    );
    assert!(!project.path("precious").exists());
}
