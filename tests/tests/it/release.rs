//! What a release promises: its tutorial, the data of earlier ones, and its work without clang.

use std::{fs, os::unix::fs::symlink, path::Path};

use inquest_tests::{Process, Server, in_repository, inquest, tool};
use serde_json::{Value, json};

use crate::subject::Subject;

/// That of `tests/formats/record`.
const FIXTURE_TOKEN: &str = "the-administrator-of-this-fixture";

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
}

#[test]
fn the_tutorial_s_commands_print_what_it_shows() {
    let (page, folder) = (include_str!("../../../docs/tutorial.md"), tempfile::tempdir().unwrap());
    let start = r#"cd "$0"; PATH=$1:$PATH; trap 'kill $(jobs -p) 2>/dev/null || true' EXIT"#;
    let script: String = [start].into_iter().chain(blocks(page, "sh")).collect();
    let mut call = tool("timeout", ["900", "bash", "-ec", &script])
        .arg(folder.path())
        .arg(in_repository("target/tools/python/bin"))
        .env("INQUEST_DATA", folder.path().join("data"))
        .env("INQUEST_CACHE", folder.path().join("cache"))
        .env("INQUEST_GRPC", "127.0.0.1:0")
        .env("INQUEST_HTTP", "127.0.0.1:0");
    for variable in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"] {
        call = call.env(variable, "reader@tutorial.example");
    }
    let printed = call.text();
    for shown in blocks(page, "text\n").flat_map(str::lines) {
        let fits = |line: &str| shown.split('…').all(|part| line.contains(part.trim()));
        assert!(printed.lines().any(fits), "{shown}\nis not in\n{printed}");
    }
}

/// A later release may add keys, and nothing else.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            then.iter().for_each(|(key, value)| assert_holds(&now[key], value, &format!("{place}.{key}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then, place));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

/// Runs on `data`, a minute after the fixture was recorded, since stored things expire.
fn server_of_the_time(fixture: &Path, data: tempfile::TempDir) -> Server {
    let credentials = json!({"grpc": "", "http": "", "dsn": "", "token": FIXTURE_TOKEN});
    fs::write(data.path().join("credentials.json"), credentials.to_string()).unwrap();
    let library = tool("faketime", ["-m", "now", "printenv", "LD_PRELOAD"]).text();
    let call = inquest(["up"])
        .env("LD_PRELOAD", library.trim())
        .env("FAKETIME", fs::read_to_string(fixture.join("time")).unwrap().trim())
        .env("FAKETIME_DONT_RESET", "1")
        .env("DONT_FAKE_MONOTONIC", "1")
        .env("NO_FAKE_STAT", "1")
        .env("TZ", "UTC");
    Server { processes: vec![Process::start_on(call, data)], token: FIXTURE_TOKEN.into() }
}

#[test]
fn a_data_folder_and_a_backup_of_format_1_open_whole() {
    let fixture = tempfile::tempdir().unwrap();
    tool("tar", ["-xf"]).arg(in_repository("tests/formats/1.tar.xz")).arg("-C").arg(fixture.path()).text();
    let (fixture, old) = (fixture.path(), tempfile::tempdir().unwrap());
    fs::rename(fixture.join("data"), old.path()).unwrap();
    let restored = server_of_the_time(fixture, tempfile::tempdir().unwrap());
    restored.client(["restore", "--replace"]).arg(fixture.join("backup")).text();

    let answers = fs::read_to_string(fixture.join("answers")).unwrap();
    let answers: Vec<_> = answers.lines().filter_map(|line| line.split_once('\t')).collect();
    assert!(answers.len() > 15);
    for server in [server_of_the_time(fixture, old), restored] {
        for (call, then) in &answers {
            assert_holds(&server.client(call.split(' ')).json(), &serde_json::from_str(then).unwrap(), call);
        }
        let token = fs::read_to_string(fixture.join("token")).unwrap();
        server
            .client(["report", "--program", "ledger", "--version", "v1.1", "--token", token.trim()])
            .arg(fixture.join("crash.txt"))
            .text();
        server
            .await_json(&["buckets", "list", "--program", "ledger"], |list| list["buckets"][0]["count"] == 2);
    }
}

#[test]
fn without_clang_commits_are_ranked_and_the_rest_says_what_to_install() {
    let (subject, programs) = (Subject::new(), tempfile::tempdir().unwrap());
    symlink("/bin/sh", programs.path().join("sh")).unwrap();
    let call =
        inquest(["investigate", "--good", "v1.0", "--repo"]).arg(subject.repo.path()).arg(&subject.report);
    let ran = call
        .env("PATH", programs.path())
        .env("INQUEST_CLANG", "")
        .env("INQUEST_CACHE", programs.path())
        .run();
    assert_eq!(ran.code, Some(0), "{}", ran.stderr);
    assert!(
        ran.stdout.contains(&subject.culprit[..10]) && !ran.stdout.contains("  verified"),
        "{}",
        ran.stdout
    );
    let said = ran.stdout + &ran.stderr;
    assert!(said.contains("clang") && said.to_lowercase().contains("install"), "{said}");
}

#[test]
fn bash_completes_commands() {
    let script = r#"source <(inquest completions bash); COMP_WORDS=(inquest buckets me); COMP_CWORD=2
        _inquest inquest me buckets; echo "${COMPREPLY[@]}""#;
    assert_eq!(tool("bash", ["-c", script]).text().trim(), "merge");
}
