//! Tests `inquest report` as a client of the two-phase protocol, which sends a crash key before the report.

use std::{fs, os::unix::fs::symlink};

use inquest_native::testing::{NULL_WRITE, Program};
use inquest_tests::{Call, Server, inquest};
use serde_json::{Value, json};

use super::{assert_scrubbed, await_buckets, first_sample, named};
use crate::reports::TRACE;

fn report(server: &Server, text: &str, options: &[&str]) -> Call {
    server.client(["report", "-", "--program", "cart"].iter().chain(options)).stdin(text)
}

/// Repeats a report until the receipt satisfies `wanted`. The bucket service's advice takes a moment to reach ingest.
#[track_caller]
fn report_until(sent: &mut u64, call: impl Fn() -> Call, wanted: impl Fn(&Value) -> bool) -> Value {
    let mut receipts = (0..500).inspect(|_| *sent += 1).map(|_| call().json());
    receipts.find(wanted).expect("the answer changes")
}

#[test]
fn a_known_failure_is_only_counted_and_its_solution_is_returned() {
    let (mut server, mut sent) = (Server::up(&[]), 0);
    report_until(&mut sent, || report(&server, TRACE, &[]), |receipt| receipt["reportId"].is_null());
    let buckets = await_buckets(&server, "cart", sent);
    server
        .client(["buckets", "solution", buckets[0]["id"].as_str().unwrap(), "Update\x1b[2J to 2.0."])
        .text();
    report_until(&mut sent, || report(&server, TRACE, &[]), |receipt| receipt["solution"].is_object());

    server.processes[0].restart();
    assert_eq!(
        report(&server, TRACE, &[]).text(),
        "-: counted\n  There is a solution:\n    Update\\u{1b}[2J to 2.0.\n"
    );
    // A different failure at the same location is not mistaken for the known failure.
    let other = report(&server, &TRACE.replace("ZeroDivision", "Overflow"), &[]).json();
    assert!(other["reportId"].is_string() && other["solution"].is_null(), "{other}");
    assert_eq!(await_buckets(&server, "cart", sent + 2)[0]["count"], sent + 1);
}

#[test]
fn requested_files_and_dumps_are_sent_only_if_the_client_allows_it() {
    let (server, directory, mut sent) = (Server::up(&[]), tempfile::tempdir().unwrap(), 1);
    let path = |name| directory.path().join(name);
    ["logs", "logs-of-others"].into_iter().for_each(|name| fs::create_dir(path(name)).unwrap());
    fs::write(path("logs/cart.log"), "the wanted log of ada@example.com").unwrap();
    fs::write(path("logs-of-others/diary"), "dear diary").unwrap();
    symlink("../logs-of-others/diary", path("logs/link")).unwrap();
    symlink("../logs-of-others", path("logs/directory")).unwrap();
    fs::write(path("dump"), Program::of_c(NULL_WRITE).minidump(&[], &[("CITY", "Ouagadougou")])).unwrap();
    let barred =
        ["logs/../logs-of-others/diary", "logs/link", "logs/directory/diary", "logs-of-others/diary", "logs"];

    report(&server, TRACE, &[]).text();
    let bucket = await_buckets(&server, "cart", 1).remove(0);
    let mut request = server.client(["buckets", "request", bucket["id"].as_str().unwrap(), "--full-dump"]);
    for file in barred.iter().chain(&["logs/cart.log"]) {
        request = request.arg("--file").arg(file);
    }
    request.text();
    let is_asked = |receipt: &Value| receipt["withheld"] != json!([]);
    let receipt = report_until(&mut sent, || report(&server, TRACE, &[]).dir(&directory), is_asked);
    assert_eq!((&receipt["shared"], receipt["withheld"].as_array().unwrap().len()), (&json!([]), 7));

    let allowing = ["--allow-dump", "--full-dump", "dump", "--allow-files", "logs"];
    let receipt = report(&server, TRACE, &allowing).dir(&directory).json();
    assert_eq!(receipt["shared"], json!(["a full dump", "logs/cart.log"]));
    await_buckets(&server, "cart", sent + 1);
    let samples = server.client(["buckets", "samples", bucket["id"].as_str().unwrap()]).json().to_string();
    assert!(samples.contains("KIND_FULL_DUMP") && samples.contains("KIND_WANTED_FILE"), "{samples}");
    assert_scrubbed(&server, "the wanted log of [email]", &["dear diary", "ada@example.com", "Ouagadougou"]);
}

#[test]
fn every_kind_of_report_gets_its_own_bucket_but_a_crash_needs_a_stack() {
    let server = Server::up(&[]);
    let kinds = [
        "kernel-crash",
        "hang",
        "install-failure",
        "compatibility",
        "ui-delay",
        "broken-invariant",
        "custom",
    ];
    for kind in kinds {
        report(&server, "\u{feff}\r\nNo room is left\r\nmore", &["--kind", kind]).text();
    }
    assert!(report(&server, "No room is left", &["--kind", "crash"]).run().stdout.contains("no stack trace"));
    report(&server, TRACE, &["--kind", "oops"]).fails_with(2);
    let buckets = await_buckets(&server, "cart", 7);
    let mut found: Vec<_> =
        buckets.iter().map(|bucket| first_sample(&server, bucket)["trace"].clone()).collect();
    found.retain(|trace| trace["message"] == "No room is left");
    for kind in kinds {
        let name = format!("REPORT_KIND_{}", kind.to_uppercase().replace('-', "_"));
        assert!(found.iter().any(|trace| trace["reportKind"] == name), "{kind} is not in {found:?}");
    }
}

#[test]
fn no_secret_reaches_the_data_directory_and_analyze_still_gives_the_same_bucket() {
    let server = Server::up(&[]);
    let filler = "a line of the log before it\n".repeat(5000);
    let trace = TRACE.replace("/srv", "/home/lovelace").replace("by zero", "by zero for ada@example.com");
    let text =
        format!("from 203.0.113.9 with card 4111111111111111\n{filler}ftp://a:0pen5esame@host\n{trace}");
    let options = ["--user", "employee-4711", "--attribute", "db.password=tr0ub4dor"];
    report(&server, &text, &options).text();
    let buckets = await_buckets(&server, "cart", 1);
    let secrets =
        ["lovelace", "ada@", "203.0.113.9", "4111111111111111", "0pen5esame", "employee-4711", "tr0ub4dor"];
    assert_scrubbed(&server, "/home/USER/app/cart.py", &secrets);
    let analyzed = inquest(["analyze", "-", "--program", "cart"]).stdin(text).json();
    assert_eq!(analyzed["bucket"], named(&buckets, "total")["id"]);
}
