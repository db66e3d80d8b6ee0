//! Tests fixes on a server: an investigation's patch, `check-fix` by id, replays in new builds, MCP agents and CI
//! pipelines.

use std::fs;
use std::path::Path;

use inquest_tests::{Call, Server, in_repository, tool};
use serde_json::{Value, json};

use crate::chain::{opened, register, report};
use crate::subject::{FAULTY_LINE, Subject};

const BROKEN: &str = "    count = 0;";
const FIXED: &str = "    count = 1;";

/// Starts a server and waits until it has investigated the subject's crash. Also returns the investigation.
fn investigated(subject: &Subject) -> (Server, Value) {
    let server = Server::up(&["--budget", "12s"]);
    register(&server, subject);
    report(&server, subject);
    let investigation = server.client(["investigations", "watch", &opened(&server)]).json();
    assert_eq!(investigation["state"], "STATE_VERIFIED", "{investigation:#}");
    (server, investigation)
}

fn id_of(resource: &Value) -> &str {
    resource["name"].as_str().unwrap().rsplit('/').next().unwrap()
}

/// Returns a patch that makes one edit to the subject's `HEAD`.
fn patch(subject: &Subject, old: &str, new: &str) -> String {
    let path = subject.repo.path().join("tally.c");
    fs::write(&path, fs::read_to_string(&path).unwrap().replacen(old, new, 1)).unwrap();
    let patch = subject.repo.git(&["diff"]) + "\n";
    subject.repo.git(&["checkout", "--quiet", "."]);
    patch
}

/// Puts `inquest` on the call's `PATH`, and sets the variables that select the server.
fn with_server(server: &Server, call: Call) -> Call {
    let binaries = std::env::var("INQUEST_BIN_DIR").unwrap();
    let call = call.env("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap()));
    call.env("INQUEST_SERVER", server.processes[0].address("grpc")).env("INQUEST_TOKEN", &server.token)
}

/// Creates a call that runs one step of the GitHub Actions example, as a runner would. Steps are counted from 0.
fn workflow_step(server: &Server, subject: &Subject, step: usize) -> Call {
    let workflow = fs::read_to_string(in_repository("examples/github-actions.yml")).unwrap();
    let script = workflow.split("run: |\n").nth(step + 1).unwrap().split("\n\n").next().unwrap();
    let call = tool("bash", ["-e", "-c", script]).dir(subject.repo.path()).env("PROGRAM", "tally");
    with_server(
        server,
        call.env("GITHUB_SHA", subject.repo.git(&["rev-parse", "HEAD"]))
            .env("RUNNER_TEMP", subject.scratch.path()),
    )
}

#[test]
fn a_c_program_gets_a_patch_whose_regression_test_fails_without_it() {
    let subject = Subject::new();
    let (server, investigation) = investigated(&subject);
    let hunk = &investigation["verification"]["narrowing"]["hunks"][0];
    assert_eq!((&hunk["file"], &hunk["firstLine"]), (&"tally.c".into(), &FAULTY_LINE.into()));
    let download = server.client([
        "investigations",
        "download",
        id_of(&investigation),
        "--repo",
        subject.repo_path(),
        "--out",
    ]);
    let saved = download.arg(subject.scratch.path()).json();

    let check = |old: &str, new: &str| {
        let call = server.client(["check-fix", id_of(&investigation), "--patch", "-", "--json"]);
        let ran = call.stdin(patch(&subject, old, new)).run();
        ran.json_lines().pop().unwrap_or_else(|| panic!("{ran:#?}"))
    };
    let broken = check("    return (total", "    if (count == 0) return missing;\n    return (total");
    assert!(broken["summary"].as_str().unwrap().contains("cannot be built"), "{broken:#}");
    let exit = check(
        "static int mean(void)\n{",
        "#include <stdlib.h>\nstatic int mean(void)\n{\n    if (count == 0) exit(0);",
    );
    assert!(exit["summary"].as_str().unwrap().contains("exits early at tally.c:22"), "{exit:#}");
    assert!(exit["input"]["stdin"].as_str().unwrap().contains("reset"), "{exit:#}");

    // The downloaded directory also works without the server.
    let local = inquest_tests::inquest([
        "check-fix",
        saved["path"].as_str().unwrap(),
        "--patch",
        saved["patch"].as_str().unwrap(),
    ]);
    assert_eq!(local.dir(subject.repo.path()).json()["result"], "accepted");
    let build = |name: &str| {
        tool("cc", ["-o"])
            .arg(subject.scratch.path().join(name))
            .arg("tally.c")
            .dir(subject.repo.path())
            .text()
    };
    build("broken");
    subject.repo.git(&["apply", saved["patch"].as_str().unwrap()]);
    build("mended");
    let test = subject.repo.path().join(subject.repo.git(&["ls-files", "--others"]));
    let passes = |name: &str| tool("sh", [&test, &subject.scratch.path().join(name)]).run().code == Some(0);
    assert!(passes("mended") && !passes("broken"));
}

#[test]
fn a_pipeline_checks_a_pull_request_and_fails_when_a_resolved_bug_returns() {
    let subject = Subject::new();
    let (server, investigation) = investigated(&subject);
    let bucket = id_of(&investigation["bucket"]);
    let description = format!("It's $(touch run) `touch run`.\r\nInquest: {}\r\n", id_of(&investigation));
    let pull_request = || workflow_step(&server, &subject, 1).env("DESCRIPTION", &description);
    let push = || workflow_step(&server, &subject, 0).run();

    subject.repo.commit("Say more", &[("README", "More.\n")]);
    assert!(pull_request().run().stdout.contains("the reproducer still fails as reported"));
    assert!(push().stdout.contains("still fails"));
    subject.repo.edit("Count from one", "tally.c", BROKEN, FIXED);
    assert!(
        pull_request().text().contains("The fix is accepted") && !subject.repo.path().join("run").exists()
    );
    let fixed = push();
    assert!(fixed.code == Some(0) && fixed.stdout.contains("  fixed  "), "{fixed:#?}");

    server.client(["buckets", "resolve", bucket]).text();
    let back = subject.repo.edit("Count from zero", "tally.c", FIXED, BROKEN);
    let ran = push();
    assert!(ran.code == Some(1) && ran.stderr.contains("a resolved bucket is back"), "{ran:#?}");
    let events = server
        .client(["events", "watch", "--from-oldest", "--limit", "2", "--type", "bucket.replayed"])
        .json_lines();
    let replay = |at: usize| &events[at]["bucketReplayed"]["bucket"]["replay"];
    assert_eq!(
        (&replay(0)["result"], &replay(1)["result"]),
        (&"RESULT_FIXED".into(), &"RESULT_BACK".into()),
        "{events:#?}"
    );
    assert_eq!(replay(1)["version"], back);

    // A build from before the fix is expected to fail.
    server.client(["buckets", "resolve", bucket, "--version", "2.0"]).text();
    server
        .client(["builds", "register", "--program", "tally", "--version", "1.1.1", "--commit", "v1.1"])
        .text();
    let old = server.client(["builds", "replays", "1.1.1", "--program", "tally", "--wait"]).text();
    assert!(old.contains("still fails"), "{old}");
}

#[test]
fn an_agent_goes_from_a_bucket_to_an_accepted_fix_with_the_official_client() {
    let subject = Subject::new();
    let (server, investigation) = investigated(&subject);
    let (bucket, id) = (json!({"bucket": id_of(&investigation["bucket"])}), id_of(&investigation));
    let calls = [
        ("list_buckets", json!({"program": "tally"})),
        ("get_bucket", bucket.clone()),
        ("list_reports", bucket.clone()),
        ("list_investigations", json!({})),
        ("get_investigation", json!({"investigation": id})),
        ("get_reproducer", json!({"investigation": id})),
        ("check_fix", json!({"investigation": id, "revision": "1.1"})),
        ("check_fix", json!({"investigation": id, "patch": patch(&subject, BROKEN, FIXED)})),
        ("check_fix", json!({"investigation": id, "patch": "make it work"})),
        ("get_bucket", json!({"bucket": "0123456789abcdef"})),
        ("open_investigation", bucket),
    ];
    let python = in_repository("target/tools/python/bin/python");
    let client = tool(
        python.to_str().unwrap(),
        [in_repository("tests/clients/mcp_client.py"), Path::new("inquest").into()],
    );
    let answers = with_server(
        &server,
        client.args(calls.iter().flat_map(|(name, it)| [name.to_string(), it.to_string()])),
    )
    .run();
    let [tools, buckets, one, reports, all, found, reproducer, unfixed, fixed, garbage, unknown, opened] =
        &answers.json_lines()[..]
    else {
        panic!("{answers:#?}")
    };
    assert_eq!(tools.as_array().unwrap().len(), 8);
    assert_eq!(
        (&buckets["buckets"][0]["investigation"], &all["investigations"][0]["id"]),
        (&id.into(), &id.into())
    );
    assert!(one["trace"].as_str().unwrap().contains("mean") && reports["kept"] == 1, "{one:#} {reports:#}");
    assert!(reports["reports"][0]["report"]["text"].as_str().unwrap().contains("SIGFPE"), "{reports:#}");
    assert_eq!(
        (&found["commits"][0]["sha"], &found["cause"]["hunks"][0]["firstLine"]),
        (&subject.culprit.clone().into(), &FAULTY_LINE.into())
    );
    assert!(found["fix"]["patch"].as_str().unwrap().contains(&format!("\n+{FIXED}\n")), "{found:#}");
    assert_eq!((&unfixed["result"], &unfixed["input"]), (&"rejected".into(), &reproducer["input"]));
    assert_eq!((&fixed["result"], &opened["state"]), (&"accepted".into(), &"running".into()));
    assert!(
        garbage["error"].as_str().unwrap().contains("the patch cannot be read")
            && unknown["error"].is_string(),
        "{garbage}"
    );
}
