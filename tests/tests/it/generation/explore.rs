//! Tests `inquest explore`.

use std::path::Path;
use std::process::Command;

use inquest_tests::Server;
use serde_json::json;

use super::{Exploration, Project, READER, SOURCE, each, padded, wrapper};

const SHARE: [&str; 5] = ["explore", "share", "--fixed-arg=--split", "--args=0", "--out=out"];
const READ: [&str; 5] = ["explore", "reader", "--args=0", "--stdin-bytes=4", "--out=out"];

#[test]
fn a_kill_loses_nothing_and_resuming_does_not_duplicate_a_crash() {
    let project = Project::new();
    project.compile(&wrapper(), "share", SOURCE, &[]);
    let killed = Exploration::start(project.call(&SHARE).arg("--jobs=2"))
        .until("Found SIGFPE in share", 1)
        .until(" s  lines ", 1);
    assert!(project.call(&SHARE).fails_with(1).contains("another Inquest"));
    drop(killed);
    let crashes = project.list("out/crashes");
    assert!(crashes.len() == 1 && !project.list("out/tests").is_empty(), "{crashes:?}");
    let replayed = project.call(&["replay", &crashes[0], "--binary=share"]).json();
    assert_eq!(
        (&replayed["outcome"], &replayed["frames"][0]["function"]),
        (&json!("crashed"), &json!("share"))
    );

    // There is no input to vary, so the crash can only come from the output directory. The crashing line has moved.
    project.compile(&wrapper(), "share", &format!("\n\n\n\n\n\n{SOURCE}"), &[]);
    let (found, log) =
        Exploration::start(project.call(&SHARE).arg("--stdin-bytes=0")).until("Found", 1).finish();
    assert_eq!(
        (each(&found["crashes"], "path"), project.list("out/crashes")),
        (vec![&*crashes[0]], crashes.clone())
    );
    assert!(project.read(&format!("{}/trace.txt", crashes[0])).contains("share.c:9"));
    assert!(
        log.contains("Resuming from") && log.contains("-fsanitize=address") && !log.contains('\x1b'),
        "{log}"
    );

    project.compile(&wrapper(), "share", &SOURCE.replace("total / people", "total"), &[]);
    let found = project.call(&SHARE).arg("--budget=1s").json();
    assert_eq!((&found["crashes"], &found["mended"]), (&json!([]), &json!(crashes)));
}

#[test]
fn each_kind_of_fault_gives_one_shrunk_input() {
    let project = Project::reader();
    project.compile(&wrapper(), "reader", READER, &["-fsanitize=address"]);
    let phrases = ["broken promise", "lost pointer", "past the end"];
    for phrase in phrases {
        project.write(&format!("corpus/{phrase}"), padded(phrase));
        project.write(&format!("corpus/more/{phrase}"), format!("{phrase}!"));
    }
    let (found, log) =
        Exploration::start(project.call(&READ).arg("--input=corpus")).until("Found", 3).finish();
    assert_eq!(each(&found["crashes"], "kind"), ["SIGABRT", "SIGSEGV", "heap-buffer-overflow"]);
    let mut inputs: Vec<_> =
        project.list("out/crashes").iter().map(|it| project.read(&format!("{it}/stdin"))).collect();
    inputs.sort();
    assert_eq!(inputs, phrases);
    assert!(!log.contains("-fsanitize"), "{log}");
}

#[test]
fn a_hang_is_stored_with_its_stack_and_replays() {
    let project = Project::reader();
    project.compile(&wrapper(), "reader", READER, &[]);
    project.write("timeout-da39", "going round and round");
    for input in [&["--input=timeout-da39"][..], &[]] {
        let call = project.call(&[&READ, input].concat()).arg("--timeout=500ms");
        let (found, _) = Exploration::start(call).until("Found hang in spin", 1).finish();
        assert_eq!((each(&found["crashes"], "kind"), project.list("out/crashes").len()), (vec!["hang"], 1));
    }
    let text = project.call(&["replay", "out/crashes", "--binary=reader", "--timeout=500ms"]).text();
    assert!(text.contains("hangs.\n  #0 spin"), "{text}");
}

#[test]
fn a_plain_input_is_also_tried_as_a_file() {
    let project = Project::reader();
    project.compile(&wrapper(), "reader", &READER.replace(": stdin", ": NULL"), &[]);
    project.write("crash-da39", padded("lost pointer"));
    let call = project.call(&[
        "explore",
        "reader",
        "--args=1",
        "--stdin-bytes=0",
        "--out=out",
        "--input=crash-da39",
    ]);
    let (found, _) = Exploration::start(call).until("Found SIGSEGV", 1).finish();
    let part = |name| project.read(&format!("{}/{name}", each(&found["crashes"], "path")[0]));
    assert_eq!([part("args"), part("stdin"), part("files/A")], ["A\0", "", "lost pointer"]);
}

#[test]
fn the_lcov_file_has_the_counts_of_the_tests_and_genhtml_accepts_it() {
    const SORTER: &str = r#"#include <stdio.h>
static int never(void) { return getchar() ? 1 : 2; }
static int kind(int c) {
    switch (c) {
    case 'a': return 1;
    case 'b': return 2;
    default: return 0;
    }
}
int main(int argc, char **argv) {
    if (argc > 9)
        return never();
    return kind(getchar());
}
"#;
    let project = Project::new();
    project.compile(&wrapper(), "sorter", SORTER, &[]);
    for (name, stdin) in [("1", "a"), ("2", "a!"), ("3", "z")] {
        project.write(&format!("some/{name}"), stdin);
    }
    project.call(&["replay", "some", "--binary=sorter", "--lcov=some.lcov"]).text();
    let lcov = project.read("some.lcov");
    let expected = "FN:3,kind FNDA:3,kind FNDA:0,never FNF:3 FNH:2 BRDA:4,0,0,2 BRDA:4,0,1,0 BRDA:4,0,2,1 \
                    BRDA:11,0,0,0 BRDA:11,0,1,3 DA:5,2 DA:6,0 DA:7,1 DA:12,0 DA:13,3";
    for record in expected.split(' ') {
        assert!(lcov.lines().any(|line| line == record), "{record} is not in\n{lcov}");
    }

    let call = project.call(&["explore", "sorter", "--args=0", "--out=out", "--input=some"]);
    let (found, _) = Exploration::start(call).until("lines 8/10", 1).finish();
    let mut genhtml = Command::new("genhtml");
    genhtml.args(["--branch-coverage", "-o", "html"]).arg(found["lcov"].as_str().unwrap());
    let ran = genhtml.current_dir(&project.work).output().expect("genhtml is installed");
    let text = String::from_utf8_lossy(&ran.stdout);
    assert!(ran.status.success() && ran.stderr.is_empty(), "{ran:?}");
    assert!(
        ["(8 of 10 lines)", "(2 of 3 functions)", "(4 of 5 branches)"].iter().all(|it| text.contains(it)),
        "{text}"
    );
}

#[test]
fn a_private_shared_library_needs_the_read_only_flag() {
    let project = Project::new();
    std::fs::create_dir(project.path("lib")).unwrap();
    project.compile(Path::new("cc"), "lib/libzero.so", "int zero(void) { return 0; }", &["-shared", "-fPIC"]);
    let source = "int zero(void);\nint main(int argc, char **argv) { return argc / zero(); }\n";
    let rpath = format!("-Wl,-rpath,{}", project.path("lib").display());
    project.compile(&wrapper(), "share", source, &["-Llib", "-lzero", &rpath]);
    assert!(project.call(&SHARE).fails_with(1).contains("libzero.so"));
    Exploration::start(project.call(&SHARE).arg("--read-only=lib")).until("Found SIGFPE", 1);

    project.compile(Path::new("cc"), "share", source, &["-Llib", "-lzero", &rpath]);
    let replay = || project.call(&["replay", "out/crashes", "--binary=share"]);
    assert!(replay().fails_with(1).contains("--read-only"));
    assert_eq!(replay().arg("--read-only=lib").json()["kind"], "SIGFPE");
}

#[test]
fn crashes_are_reported_to_a_server_once() {
    let (project, server) = (Project::new(), Server::up(&[]));
    project.compile(&wrapper(), "share", SOURCE, &[]);
    for sent in [1, 0] {
        let call = project.here(server.client(SHARE)).arg("--report-as=share").arg("--version=1.0");
        let (_, log) = Exploration::start(call).until("Found", 1).finish();
        assert!(log.contains(&format!("reported for share: {sent}.")), "{log}");
    }
    let bucket = &server.await_json(&["buckets", "list"], |it| it["buckets"][0].is_object())["buckets"][0];
    let facts =
        json!([bucket["signature"], bucket["count"], bucket["generatedCount"], bucket["lastVersion"]]);
    assert_eq!(facts, json!(["SIGFPE in share from main", 0, 1, "1.0"]));
}

#[test]
fn invalid_arguments_create_no_output_directory() {
    let project = Project::reader();
    project.compile(&wrapper(), "reader", READER, &[]);
    project.write("huge", vec![0; (1 << 20) + 1]);
    for (flag, status, cause) in [
        ("--input=huge", 1, "the limit is 1048576"),
        ("--input=absent", 1, "absent"),
        ("--input=-", 1, "standard input is empty"),
        ("--read-only=absent", 1, "--read-only"),
        ("--report-as=reader", 1, "no token"),
        ("--jobs=0", 2, "at least 1"),
        ("--disable=mutation,solving", 2, "nothing generates"),
    ] {
        let message = project.call(&READ).arg(flag).fails_with(status);
        assert!(message.contains(cause) && !project.path("out").exists(), "{flag}: {message}");
    }
}
