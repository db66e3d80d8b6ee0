//! Tests `inquest replay`.

use std::path::Path;

use inquest_tests::inquest;
use serde_json::json;

use super::{MANIFEST, Project, READER, SOURCE, wrapper};

#[test]
fn a_plain_binary_can_be_replayed_but_not_explored() {
    let project = Project::new();
    project.compile(Path::new("cc"), "share", SOURCE, &[]);
    let replay = |test| project.here(inquest(["replay", test, "--binary", "share"]));
    assert_eq!(replay("crashing").json()["kind"], "SIGFPE");
    assert_eq!(replay("passing").json()["exitCode"], 0);
    assert!(replay("absent").fails_with(1).contains("absent"));
    assert!(
        project.here(inquest(["explore", "share", "--out", "out"])).fails_with(1).contains("CC=inquest-cc")
    );
    assert!(!project.work.path().join("out").exists());
    assert!(
        project.here(inquest(["explore", "share", "--budget", "0s"])).fails_with(2).contains("above zero")
    );
}

#[test]
fn replay_builds_a_revision_and_shows_its_stack() {
    let project = Project::new();
    let replay = |revision| project.at(revision, inquest(["replay", "crashing"]));
    let text = replay("HEAD~").text();
    assert!(
        text.contains("crashed: SIGFPE\n  #0 share (src/share.c:3)\n  #1 main (src/share.c:8)"),
        "{text}"
    );
    assert!(text.contains("sharing") && !text.contains('\x1b'), "{text}");
    assert!(replay("HEAD").arg("--sanitize=address").text().contains("exited with status 0"));

    let failing = MANIFEST.replace("$CC src/share.c -o share", "echo no rule; false");
    let message = replay("HEAD").arg("--manifest=-").stdin(failing).fails_with(1);
    assert!(message.contains("the build exited with status 1\nno rule"), "{message}");
    assert_eq!(project.repo.git(&["status", "--porcelain", "--ignored"]), "");
}

#[test]
fn a_directory_is_replayed_and_compared_with_what_it_recorded() {
    let project = Project::new();
    project.write("crashing/trace.txt", super::REPORT);
    let replay = |revision| project.at(revision, inquest(["replay", "crashing", "passing", "--check"]));
    let ran = replay("HEAD~").arg("--lcov=lines.lcov").run();
    assert!(
        ran.code == Some(1) && ran.stdout.contains("Still crashing: 1. Newly crashing: 0. Fixed: 0."),
        "{ran:?}"
    );
    assert!(project.read("lines.lcov").contains("SF:src/share.c\n"));
    let fixed_version = replay("HEAD").json_lines();
    let facts: Vec<_> =
        fixed_version.iter().map(|it| json!([it["test"], it["recordedKind"], it["outcome"]])).collect();
    assert_eq!(facts, [json!(["crashing", "SIGFPE", "exited"]), json!(["passing", null, "exited"])]);
}

#[test]
fn a_plain_file_is_replayed_as_standard_input_or_as_a_file() {
    let project = Project::reader();
    project.write("lost", "a lost pointer");
    project.write("round", "round and round");
    for compiler in [&wrapper(), Path::new("cc")] {
        project.compile(compiler, "reader", READER, &[]);
        let kind = |args: &[&str]| {
            project.call(&[&["replay", "--binary=reader"], args].concat()).json()["kind"].clone()
        };
        assert_eq!(kind(&["lost"]), "SIGSEGV");
        assert_eq!(kind(&["lost", "--fixed-arg=A"]), "SIGSEGV");
        assert_eq!(kind(&["round", "--timeout=500ms"]), "hang");
    }
}
