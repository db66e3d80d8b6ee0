//! Tests how environments and code owners control investigations and notifications.

use inquest_tests::{Listener, Server, eventually};

use crate::chain::register;
use crate::subject::Subject;

#[test]
fn a_hit_outside_the_watched_environments_is_counted_and_starts_nothing() {
    let (mut server, subject) = (Server::up(&[]), Subject::new());
    server.client(["projects", "update", "default", "--watch-environments", "production"]).text();
    register(&server, &subject);
    // The bucket service reads a project's settings when it starts, and then every few seconds.
    server.processes[0].restart();
    let hit = |environment: &str, count: &str| {
        let report = ["report", subject.report_path(), "--program", "tally", "--version", "1.1"];
        server.client(report).args(["--environment", environment]).text();
        let is_counted =
            |list: &serde_json::Value| list["buckets"][0]["count"].to_string().trim_matches('"') == count;
        server.await_json(&["buckets", "list"], is_counted)["buckets"][0].clone()
    };
    let is_investigated =
        |bucket: &serde_json::Value| bucket["investigation"].as_str().is_some_and(|it| !it.is_empty());
    let bucket = hit("staging", "1");
    assert!(!is_investigated(&bucket), "{bucket}");
    assert!(is_investigated(&hit("production", "2")));
    server.client(["buckets", "resolve", bucket["id"].as_str().unwrap(), "--in", "1.1"]).text();
    assert_eq!(hit("staging", "3")["state"], "STATE_RESOLVED");
    assert_eq!(hit("production", "4")["state"], "STATE_REGRESSED");
}

#[test]
fn a_new_owner_is_notified_of_a_recent_bug_and_an_older_build_does_not_reset_owners() {
    let receiver = Listener::start(|_| ("200 OK", Vec::new()));
    let server = Server::up(&["--webhook-hosts", &receiver.address, "--investigations-per-hour", "0"]);
    let subject = Subject::new();
    let url = format!("http://{}/", receiver.address);
    server.client(["notifications", "create", "--url", &url, "--owner", "@shop/sums"]).text();
    crate::chain::report(&server, &subject);
    server.await_json(&["buckets", "list"], |list| list["buckets"][0].is_object());
    subject.repo.commit("Name the owners", &[("CODEOWNERS", "*.c @shop/sums\n")]);
    let build = ["builds", "register", "--program", "tally", "--repo", subject.repo_path()];
    server.client(build).args(["--version", "1.2", "--commit", "HEAD"]).text();
    eventually(|| {
        receiver.requests.try_iter().any(|it| String::from_utf8_lossy(&it.body).contains("New bug"))
    });

    server.client(build).args(["--version", "1.1", "--commit", "v1.1"]).text();
    let is_matched = |list: &serde_json::Value| !list.to_string().contains("builds register");
    server.await_json(&["buckets", "list"], is_matched);
    let trace = std::fs::read_to_string(&subject.report).unwrap().replace("SIGFPE", "SIGSEGV");
    server.client(["report", "-", "--program", "tally"]).stdin(trace).text();
    let list = server.await_json(&["buckets", "list"], |list| list["buckets"][1].is_object());
    assert_eq!([0, 1].map(|at| &list["buckets"][at]["owners"][0]), ["@shop/sums"; 2]);
}
