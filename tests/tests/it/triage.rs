//! Tests triage, bucket statistics and a project's rules from the command line.

use inquest_tests::Server;
use serde_json::{Value, json};

fn send(server: &Server, functions: &[&str], version: &str) {
    let frames =
        functions.iter().enumerate().map(|(depth, name)| format!("#{depth}  {name} () at {name}.c:7\n"));
    let text = format!("Program received signal SIGSEGV, Fault.\n{}", frames.collect::<String>());
    server.client(["report", "-", "--program", "till", "--version", version]).stdin(text).text();
}

/// Waits until the buckets have these counts, and returns their ids.
fn ids(server: &Server, counts: &[u64]) -> Vec<String> {
    let all = |list: &Value, key: &str| {
        list["buckets"].as_array().unwrap().iter().map(|it| it[key].clone()).collect::<Vec<_>>()
    };
    let list = server.await_json(&["buckets", "list"], |list| all(list, "count") == counts);
    all(&list, "id").iter().map(|id| id.as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_bucket_is_merged_resolved_and_found_to_regress() {
    let server = Server::up(&[]);
    for function in ["put", "put", "get"] {
        send(&server, &[function, "main"], "1.9");
    }
    let [put, get] = &ids(&server, &[2, 1])[..] else { panic!() };
    let run = |args: &[&str]| server.client(["buckets"].iter().chain(args));
    assert!(
        run(&["merge", put, get, "--note", "one \x1b[31mbug"]).text().contains("has 3 hits in 2 variants")
    );
    assert!(run(&["variants", get]).text().contains(&format!("Merged from bucket {get}")));
    assert_eq!(run(&["link", get, "SHOP-7"]).json()["tickets"], json!(["SHOP-7"]));
    assert!(
        run(&["request", put, "--file", "/etc/till.conf", "--count", "2"])
            .text()
            .contains("with 2 more reports")
    );
    assert!(run(&["solution", put, "Update."]).text().contains("tells clients: Update."));
    assert!(run(&["resolve", put, "--in", "1.10"]).text().contains("is resolved in 1.10."));
    assert_eq!(run(&["list", "--state", "open,regressed"]).json()["buckets"], json!([]));

    send(&server, &["get", "main"], "1.10");
    let event = server
        .client(["events", "watch", "--from-oldest", "--type", "bucket.regressed", "--limit", "1"])
        .text();
    assert!(event.contains("It is back in version 1.10."), "{event}");
    assert!(run(&["show", put]).text().contains("regressed, after it was resolved in 1.10"));
    let found =
        run(&["list", "--search", "shop-7", "--version", "1.10", "--since", "1h", "--kind", "crash"]).json();
    assert_eq!(
        (&found["buckets"][0]["count"], &found["buckets"][0]["selectedCount"]),
        (&json!(4), &json!(1))
    );
    let history = run(&["history", put]).text();
    assert!(history.lines().count() == 8 && !history.contains('\x1b'), "{history}");

    assert_eq!(run(&["unmerge", put, get]).json()["count"], 2);
    assert_eq!(run(&["ignore", get, "--for", "7d"]).json()["state"], "STATE_IGNORED");
    assert!(run(&["reopen", get]).text().contains("is open."));
    assert!(run(&["list", "--since", "yesterday"]).fails_with(2).contains("such as 7d"));
    run(&["request", put]).fails_with(2);

    let stats = |args: &[&str]| server.client(["stats"].iter().chain(args));
    assert!(stats(&["curve"]).text().contains("Half of the 4 hits are in 1 of the 2 buckets"));
    let series = stats(&["series", get, "--hours", "2"]).json();
    let hits: u64 = series["counts"].as_array().unwrap().iter().map(|count| count.as_u64().unwrap()).sum();
    assert_eq!((hits, &series["versions"][0]["version"]), (2, &json!("1.10")));
    assert!(stats(&["correlations", get]).text().starts_with("Nothing is over-represented."));
    assert_eq!(stats(&["programs"]).json()["programs"][0]["count"], 4);
}

#[test]
fn rules_are_tried_and_then_applied() {
    let server = Server::up(&[]);
    for helper in ["check_size", "check_size", "check_range"] {
        send(&server, &[helper, "put", "main"], "1.0");
    }
    let before = ids(&server, &[2, 1]);
    let rules = "[[frames]]\nrole = 'trusted'\nfunctions = ['check_.*']\n";
    let as_saved = format!("\u{feff}{}", rules.replace('\n', "\r\n"));
    assert!(server.client(["rules", "try", "-"]).stdin(rules).text().contains("would change 2 of 2 buckets"));
    assert!(
        server
            .client(["rules", "set", "-"])
            .stdin("[[frames]]\nrole = 'odd'")
            .fails_with(1)
            .contains("line 2")
    );
    assert!(
        server.client(["rules", "set", "-", "--apply"]).stdin(as_saved).text().contains("has changed 2 of 2")
    );
    assert_eq!(
        (ids(&server, &[3]), server.client(["rules", "get"]).text()),
        (before[..1].to_vec(), rules.to_owned())
    );
}
