//! Tests the guarantees of a release: it opens the data of earlier releases, and it works without clang.

use std::{collections::BTreeSet, fmt::Display, fs, os::unix::fs::symlink, path::Path, time::Duration};

use inquest_platform::ServerConfig;
use inquest_tests::{Call, Process, Server, faketime_library, in_repository, inquest, tool};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::subject::Subject;

/// The admin token that `tests/formats/record` uses.
const FIXTURE_TOKEN: &str = "the-administrator-of-this-fixture";

/// Checks that `now` equals `then`, except for added keys.
#[track_caller]
fn assert_superset(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            then.iter().for_each(|(key, value)| assert_superset(&now[key], value, &format!("{place}.{key}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_superset(now, then, place));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

/// Creates an `inquest up` call whose clock is set to a minute after the fixture was recorded, because stored data
/// expires.
fn up_at_recording_time(fixture: &Path, data: &Path) -> Call {
    let credentials = json!({"grpc": "", "http": "", "dsn": "", "token": FIXTURE_TOKEN});
    fs::write(data.join("credentials.json"), credentials.to_string()).unwrap();
    inquest(["up"])
        .env("LD_PRELOAD", faketime_library())
        .env("FAKETIME", fs::read_to_string(fixture.join("time")).unwrap().trim())
        .env("FAKETIME_DONT_RESET", "1")
        .env("DONT_FAKE_MONOTONIC", "1")
        .env("NO_FAKE_STAT", "1")
        .env("TZ", "UTC")
}

fn server_at_recording_time(fixture: &Path, data: TempDir) -> Server {
    let process = Process::start_on(up_at_recording_time(fixture, data.path()), data);
    Server { processes: vec![process], token: FIXTURE_TOKEN.into() }
}

/// Unpacks the fixture of a format version. Returns the fixture's directory and its data directory.
fn unpack(version: impl Display) -> (TempDir, TempDir) {
    let (fixture, data) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let archive = in_repository(&format!("tests/formats/{version}.tar.xz"));
    tool("tar", ["-xf"]).arg(archive).arg("-C").arg(fixture.path()).text();
    fs::rename(fixture.path().join("data"), data.path()).unwrap();
    (fixture, data)
}

/// Checks that the server gives the recorded answers, reports no damage, and counts new reports.
#[track_caller]
fn assert_intact(server: &Server, fixture: &Path) {
    let answers = fs::read_to_string(fixture.join("answers")).unwrap();
    let answers: Vec<_> = answers.lines().filter_map(|line| line.split_once('\t')).collect();
    assert!(answers.len() > 15);
    for (call, then) in &answers {
        assert_superset(&server.client(call.split(' ')).json(), &serde_json::from_str(then).unwrap(), call);
    }
    server.client(["doctor", "server"]).text();
    let token = fs::read_to_string(fixture.join("token")).unwrap();
    server
        .client(["report", "--program", "ledger", "--version", "v1.1", "--token", token.trim()])
        .arg(fixture.join("crash.txt"))
        .text();
    server.await_json(&["buckets", "list", "--program", "ledger"], |list| list["buckets"][0]["count"] == 2);
}

#[test]
fn a_data_directory_and_a_backup_of_every_format_open_intact() {
    for version in 1..=2 {
        let (fixture, data) = unpack(version);
        let restored = server_at_recording_time(fixture.path(), tempfile::tempdir().unwrap());
        restored.client(["restore", "--replace"]).arg(fixture.path().join("backup")).text();
        assert_intact(&restored, fixture.path());
        assert_intact(&server_at_recording_time(fixture.path(), data), fixture.path());
    }
}

#[test]
fn buckets_of_format_1_keep_their_decisions_and_their_reports_though_the_grouping_has_changed() {
    let (fixture, data) = unpack("1-grouping");
    let mut server = server_at_recording_time(fixture.path(), data);
    let then: Value =
        serde_json::from_slice(&fs::read(fixture.path().join("buckets.json")).unwrap()).unwrap();

    let files =
        |directory| fs::read_dir(fixture.path().join(directory)).unwrap().map(|entry| entry.unwrap().path());
    let summary = |list: &Value, times: u64| {
        let buckets = list["buckets"].as_array().unwrap().iter();
        let line = |it: &Value| {
            format!(
                "{} {} {} {} {}",
                it["id"],
                it["signature"],
                it["state"],
                it["tickets"],
                it["count"].as_u64().unwrap() * times
            )
        };
        buckets.map(line).collect::<BTreeSet<_>>()
    };
    let total = |list: &Value| {
        list["buckets"].as_array().unwrap().iter().flat_map(|it| it["count"].as_u64()).sum::<u64>()
    };
    assert_eq!(summary(&server.client(["buckets", "list"]).json(), 1), summary(&then, 1));
    for times in [2, 3] {
        server
            .client(["report", "--whole", "--program", "shop", "--version", "1.0"])
            .args(files("reports").chain(files("events")))
            .text();
        let now = server.await_json(&["buckets", "list"], |now| total(now) == times * total(&then));
        assert_eq!(summary(&now, 1), summary(&then, times));
        server.processes[0].restart();
    }

    // A bug that the old grouping would have put into an existing bucket gets its own bucket.
    let hidden =
        fs::read_to_string(fixture.path().join("reports/price.txt")).unwrap().replace("price", "tax");
    server.client(["report", "-", "--program", "shop"]).stdin(hidden).text();
    server.await_json(&["buckets", "list", "--state", "open", "--search", "shop.tax"], |list| {
        list["buckets"][0]["count"] == 1
    });
}

#[test]
fn the_migration_from_format_1_survives_kills_at_each_of_its_steps() {
    let (fixture, data) = unpack(1);
    for store in ["registry", "ingest", "symex", "localize", "commitsearch"] {
        let directory = data.path().join(store);
        let steps: [&dyn Fn() -> bool; 4] = [
            &|| directory.join("sled-1").exists(),
            &|| directory.join("sled-1/SYNCED").exists(),
            &|| fs::read(directory.join("FORMAT")).unwrap() != b"1\n",
            &|| !directory.join("records/version").exists(),
        ];
        for has_reached in steps {
            let mut up = up_at_recording_time(fixture.path(), data.path()).arg("--data").arg(data.path());
            let mut process = up.command.args(["--grpc=127.0.0.1:0", "--http=127.0.0.1:0"]).spawn().unwrap();
            while !has_reached() {
                assert_eq!(process.try_wait().unwrap(), None, "the migration of {store} has failed");
                std::thread::sleep(Duration::from_micros(200));
            }
            process.kill().and_then(|()| process.wait()).unwrap();
        }
    }
    assert_intact(&server_at_recording_time(fixture.path(), data), fixture.path());
}

#[test]
fn a_backup_of_format_1_revives_no_token_that_was_revoked_under_format_1() {
    let (fixture, data) = unpack(1);
    // In format 1, revoking a token only deleted its record.
    let token = fs::read_to_string(fixture.path().join("token")).unwrap();
    let hash = tool("sha256sum", ["-"]).stdin(token.trim()).text();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let server = inquest_platform::Server::bind(ServerConfig::embedded(data.path())).await.unwrap();
        server.platform().registry().delete(&format!("tokens.{}", &hash[..64])).await.unwrap();
    });
    let server = server_at_recording_time(fixture.path(), data);
    server.client(["restore", "--replace"]).arg(fixture.path().join("backup")).text();
    let report = server.client(["report", "--program", "ledger", "--token", token.trim()]);
    assert!(report.arg(fixture.path().join("crash.txt")).fails_with(1).contains("revoked"));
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
    let printed = ran.stdout + &ran.stderr;
    assert!(printed.contains("clang") && printed.to_lowercase().contains("install"), "{printed}");
}

#[test]
fn bash_completes_commands() {
    let script = r#"source <(inquest completions bash); COMP_WORDS=(inquest buckets me); COMP_CWORD=2
        _inquest inquest me buckets; echo "${COMPREPLY[@]}""#;
    assert_eq!(tool("bash", ["-c", script]).text().trim(), "merge");
}
