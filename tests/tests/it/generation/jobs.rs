//! Tests `inquest jobs`, which generates and runs tests on a server.

use inquest_tests::Server;
use serde_json::{Value, json};

use super::{Project, READER_MANIFEST, SOURCE, each, padded, wrapper};

#[test]
fn jobs_generate_save_run_and_cancel_on_a_server() {
    let (project, server) = (Project::new(), Server::up(&[]));
    let jobs = |args: &[&str]| project.here(server.client(["jobs"].iter().chain(args)));
    let generated = project.at("HEAD~", jobs(&["generate", "--reproduce", "report.txt"])).json();
    assert!(generated["generated"]["reproducer"].is_object(), "{generated}");
    let id = generated["name"].as_str().unwrap().rsplit('/').next().unwrap();
    assert!(jobs(&["show", id]).text().contains("reproduced"));
    jobs(&["download", id, "--out", "out"]).text();
    assert_eq!(jobs(&["watch", id]).json(), generated);

    let ran = project
        .at("HEAD~", jobs(&["run", "passing", &project.list("out/crashes")[0], "--expect", "report.txt"]))
        .text();
    let has_row =
        |start: &str, end: &str| ran.lines().any(|row| row.starts_with(start) && row.ends_with(end));
    assert!(
        has_row("passing", "exit status 0")
            && has_row("out/crashes", "failed   SIGFPE in share (src/share.c:3)"),
        "{ran}"
    );

    project.compile(&wrapper(), "share", SOURCE, &[]);
    let long = jobs(&["generate", "--binary", "share", "--args", "1", "--budget", "1h", "--detach"]).json();
    let name = long["name"].as_str().unwrap();
    assert_eq!(jobs(&["cancel", name]).json()["state"], "STATE_CANCELLED");
    assert!(jobs(&["watch", name]).fails_with(1).contains("cancelled"));
    let listed = jobs(&["list", "--program", "share"]).json();
    assert_eq!((listed["jobs"].as_array().unwrap().len(), &listed["jobs"][0]["name"]), (3, &long["name"]));
    assert!(jobs(&["generate", "--args", "1"]).fails_with(2).contains("--binary"));
}

fn seconds(job: &Value) -> f64 {
    job["generated"]["elapsed"].as_str().map_or(0.0, |it| it.trim_end_matches('s').parse().unwrap())
}

#[test]
fn a_job_resumes_after_a_kill_and_keeps_its_tests_when_cancelled() {
    let (project, mut server) = (Project::new(), Server::up(&[]));
    let call = server.client([
        "jobs",
        "generate",
        "--budget=1h",
        "--detach",
        "--disable=solving",
        "--input=crashing",
    ]);
    let job = project.at("HEAD~", call).json();
    let name = job["name"].as_str().unwrap();
    let before = server.await_json(&["jobs", "show", name], |job| seconds(job) > 3.0);
    server.processes[0].restart();

    // If the job had started from scratch, its first checkpoint would show less elapsed time.
    server.await_json(&["jobs", "show", name], |job| {
        assert!(seconds(job) >= seconds(&before), "{job}");
        seconds(job) > seconds(&before) + 3.0
    });
    let cancelled = server.client(["jobs", "cancel", name]).json();
    assert_eq!(
        (&cancelled["state"], &cancelled["generated"]["failingCount"]),
        (&json!("STATE_CANCELLED"), &json!(1))
    );
    assert!(cancelled["generated"]["summary"].as_str().unwrap().contains("AddressSanitizer"), "{cancelled}");

    project.here(server.client(["jobs", "download", name, "--out=out"])).text();
    assert!(project.read("out/coverage.lcov").contains("SF:src/share.c\n"));
    let replayed = project.at("HEAD~", project.call(&["replay", "out"])).text();
    assert!(replayed.contains("Still crashing: 1. Newly crashing: 0."), "{replayed}");
    assert!(!project.list("out/tests").is_empty());
    let buckets = server.await_json(&["buckets", "list"], |it| it["buckets"][0].is_object());
    assert_eq!(buckets["buckets"][0]["generatedCount"], 1);
}

#[test]
fn crashes_that_jobs_find_are_reported_once_and_open_no_investigation() {
    let (project, server) = (Project::reader(), Server::up(&[]));
    project.repo.commit(
        "Add seeds",
        &[
            ("inquest.toml", &format!("{READER_MANIFEST}seeds = ['seeds', 'gone']\n")),
            ("seeds/deep/promise", &padded("broken promise")),
        ],
    );
    project.write("lost", padded("lost pointer"));
    let client = |args: &[&str]| project.here(server.client(args));
    client(&["programs", "register", "reader", "--repo"]).arg(project.repo.path()).text();
    client(&["builds", "register", "--program=reader", "--version=2", "--commit=HEAD"]).text();
    let generate = |args: &[&str]| {
        project.at("HEAD", client(&[&["jobs", "generate", "--version=2"], args].concat())).json()
    };

    // The search finds the other crash first, before the reported crash.
    project.write("inputs/1", padded("broken promise"));
    project.write("inputs/2", padded("lost pointer"));
    let aimed = generate(&["--reproduce=report.txt", "--input=inputs", "--out=aimed"]);
    let summary = aimed["generated"]["summary"].as_str().unwrap();
    assert!(
        summary.contains("other crashes found: 1") && summary.contains("\"gone\" is not in this commit"),
        "{summary}"
    );
    let stdins: Vec<_> =
        project.list("aimed/crashes").iter().map(|it| project.read(&format!("{it}/stdin"))).collect();
    assert!(stdins.iter().any(|stdin| stdin == "broken promise"), "{stdins:?}");

    assert_eq!(generate(&["--budget=5s", "--input=lost"])["generated"]["failingCount"], 2);
    let buckets = server.await_json(&["buckets", "list"], |it| it["buckets"][1].is_object());
    let buckets = &buckets["buckets"];
    assert_eq!(each(buckets, "signature"), ["SIGABRT in promise from main", "SIGSEGV in follow from main"]);
    for bucket in buckets.as_array().unwrap() {
        assert_eq!((&bucket["count"], &bucket["generatedCount"]), (&json!(0), &json!(1)), "{bucket}");
        client(&["buckets", "samples", bucket["id"].as_str().unwrap(), "--inputs=saved"]).text();
    }
    assert_eq!(client(&["investigations", "list"]).json()["investigations"], json!([]));
    let replayed = project.at("HEAD", project.call(&["replay", "saved"])).text();
    assert!(replayed.contains("2 tests. Still crashing: 2."), "{replayed}");
}
