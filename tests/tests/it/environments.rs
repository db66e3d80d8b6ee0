//! Only the environments that a project watches raise alarms.

use inquest_tests::Server;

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
