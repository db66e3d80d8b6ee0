//! Tests automatic investigations on a server, from the report to the verdict, with one process and with five.

use inquest_tests::Server;
use serde_json::Value;

use crate::subject::{FAULTY_LINE, Subject};

const CHAIN: [&str; 9] = [
    "investigation.opened",
    "tests.generated",
    "spectra.collected",
    "fault.localized",
    "commits.ranked",
    "verification.finished",
    "cause.localized",
    "fix.proposed",
    "investigation.finished",
];

pub(crate) fn register(server: &Server, subject: &Subject) {
    server.client(["programs", "register", "tally", "--repo", subject.repo_path()]).text();
    for (version, tag) in [("1.0", "v1.0"), ("1.1", "v1.1")] {
        server
            .client(["builds", "register", "--program", "tally", "--version", version, "--commit", tag])
            .text();
    }
}

pub(crate) fn report(server: &Server, subject: &Subject) {
    server.client(["report", subject.report_path(), "--program", "tally", "--version", "1.1"]).text();
}

pub(crate) fn opened(server: &Server) -> String {
    let list = server.await_json(&["investigations", "list"], |list| list["investigations"][0].is_object());
    assert_eq!(list["investigations"].as_array().unwrap().len(), 1);
    list["investigations"][0]["name"].as_str().unwrap().to_owned()
}

/// Waits for the only investigation to end, checks its verdict, and returns its events.
pub(crate) fn assert_solved(server: &Server, subject: &Subject) -> Vec<Value> {
    let investigation = server.client(["investigations", "watch", &opened(server)]).json();
    assert_eq!(investigation["state"], "STATE_VERIFIED", "{investigation:#}");
    let verdict = &investigation["verdict"];
    assert_eq!(
        (&verdict["lines"][0]["file"], &verdict["lines"][0]["line"]),
        (&"tally.c".into(), &FAULTY_LINE.into())
    );
    assert_eq!(verdict["commits"][0]["sha"], subject.culprit);
    assert_eq!(verdict["commits"][0]["verified"], true);

    let types = CHAIN.iter().flat_map(|kind| ["--type", kind]);
    let events = server
        .client(["events", "watch", "--from-oldest", "--limit", "9"].into_iter().chain(types))
        .json_lines();
    let kinds: Vec<_> =
        events.iter().map(|event| &event["type"].as_str().unwrap()["inquest.".len()..]).collect();
    assert_eq!(kinds, CHAIN);
    events
}

#[test]
fn one_process_investigates_a_report_whose_build_is_registered_later() {
    let (server, subject) = (Server::up(&[]), Subject::new());
    report(&server, &subject);
    let list = server.await_json(&["buckets", "list"], |list| list["buckets"][0].is_object());
    assert!(list["buckets"][0].to_string().contains("inquest builds register"), "{list:#}");
    register(&server, &subject);
    assert_solved(&server, &subject);

    let name = opened(&server);
    assert!(
        server.client(["investigations", "show", &name]).text().contains("inquest investigations download ")
    );
    let download =
        server.client(["investigations", "download", &name, "--repo", subject.repo_path(), "--out"]);
    let saved = download.arg(subject.scratch.path().join("new")).json();
    let test = saved["path"].as_str().unwrap();
    assert!(saved["command"].as_str().unwrap().contains(test), "{saved}");
    assert_eq!(server.client(["replay", test, "--repo", subject.repo_path()]).json()["kind"], "SIGFPE");
}

#[test]
fn five_processes_over_nats_find_the_line_and_the_commit_in_one_trace() {
    let nats = crate::chart_nats::start();
    let (server, subject) = (Server::cluster(&nats.url), Subject::new());
    register(&server, &subject);
    server.client(["events", "watch", "--from-oldest", "--limit", "2"]).text();
    report(&server, &subject);
    let events = assert_solved(&server, &subject);

    let trace_id =
        |event: &Value| event["traceparent"].as_str().unwrap().split('-').nth(1).unwrap().to_owned();
    assert!(events.iter().all(|event| trace_id(event) == trace_id(&events[0])), "{events:#?}");
}

#[test]
fn services_that_were_down_catch_up() {
    let nats = crate::chart_nats::start();
    let (mut server, subject) = (Server::cluster(&nats.url), Subject::new());
    register(&server, &subject);
    server.client(["events", "watch", "--from-oldest", "--limit", "2"]).text();
    server.processes[1..].iter_mut().for_each(inquest_tests::Process::kill);
    report(&server, &subject);
    server.processes[1..].iter_mut().for_each(inquest_tests::Process::restart);
    assert_solved(&server, &subject);
}

#[test]
fn an_investigation_survives_a_kill_of_the_server() {
    let (mut server, subject) = (Server::up(&[]), Subject::new());
    register(&server, &subject);
    report(&server, &subject);
    opened(&server);
    server.processes[0].restart();
    assert_solved(&server, &subject);
    assert_eq!(server.client(["buckets", "list"]).json()["buckets"][0]["count"], 1);
}

#[test]
fn a_faulty_label_ranks_the_commits_again() {
    let (server, subject) = (Server::up(&[]), Subject::new());
    register(&server, &subject);
    report(&server, &subject);
    let name = opened(&server);
    let first = server.client(["investigations", "watch", &name]).json();
    let session = first["localization"]["session"].as_str().unwrap();
    server.client(["sessions", "label", session, "--faulty", "tally.c:21"]).text();
    let revised =
        server.await_json(&["investigations", "show", &name], |it| it["verdict"]["lines"][0]["line"] == 21);
    assert_eq!(revised["revision"], 2);
}
