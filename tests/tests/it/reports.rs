//! Sending reports, over gRPC and over HTTP.

use std::{fs, io::Write, process::Command};

use inquest_tests::{Server, inquest};
use serde_json::{Value, json};

pub(crate) const TRACE: &str = "Traceback (most recent call last):\n  File \"/srv/app/cart.py\", line 4, in total\n    \
                                return price / quantity\nZeroDivisionError: division by zero\n";

fn await_count(server: &Server, count: u64) -> Value {
    server.await_json(&["buckets", "list"], |list| list["buckets"][0]["count"] == count)
}

/// The status and the JSON of a POST.
fn post(url: &str, key: &str, body: &[u8]) -> (u16, Value) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(body).unwrap();
    let (header, data) = (format!("Authorization: Bearer {key}"), format!("@{}", file.path().display()));
    let args = ["-s", "--noproxy", "*", "-w", "\n%{http_code}", "-H", &header, "--data-binary", &data, url];
    let answer = String::from_utf8(Command::new("curl").args(args).output().unwrap().stdout).unwrap();
    let (json, status) = answer.rsplit_once('\n').unwrap();
    (status.parse().unwrap(), serde_json::from_str(json).unwrap())
}

#[test]
fn a_refused_report_does_not_stop_the_rest() {
    let (server, folder) = (Server::up(&[]), tempfile::tempdir().unwrap());
    let lines =
        [json!({"id": 1, "text": TRACE}), json!({"id": "prose", "text": "It broke."}), json!({"id": 3})];
    let long = format!("{}{TRACE}", "a line of the log before it\n".repeat(50_000));
    let jsonl = format!("\u{feff}{}\r\n\r\n{}\r\n{}\r\n{{broken\r\n", lines[0], lines[1], lines[2]);
    fs::write(folder.path().join("many.jsonl"), jsonl).unwrap();
    fs::write(folder.path().join("long.txt"), long).unwrap();

    let files = ["many.jsonl", "absent.txt", "long.txt", "-"];
    let call = server.client(["--json", "report", "--program", "cart api/2.0"].iter().chain(&files));
    let ran = call.dir(&folder).stdin(TRACE).run();
    assert_eq!(ran.code, Some(1), "{ran:?}");
    let outcomes: Vec<_> =
        ran.json_lines().iter().map(|it| (it["id"].to_string(), it["error"].is_null())).collect();
    let expected = [
        ("1", true),
        ("prose", false),
        ("3", false),
        ("many.jsonl:5", false),
        ("absent.txt", false),
        ("long.txt", true),
        ("-", true),
    ];
    assert_eq!(outcomes, expected.map(|(id, stored)| (json!(id).to_string(), stored)));
    assert_eq!(await_count(&server, 3)["buckets"][0]["program"], "cart api/2.0");
}

#[test]
fn a_text_with_several_traces_counts_once_and_says_which() {
    let server = Server::up(&[]);
    let both = format!("{TRACE}\n{}", TRACE.replace("total", "refund"));
    let ran = server.client(["report", "-", "--program", "cart"]).stdin(both).run();
    assert!(
        ran.stderr.contains("holds 2 traces, and only number 1 is used, which stops in total"),
        "{ran:?}"
    );
    assert_eq!(await_count(&server, 1)["buckets"].as_array().unwrap().len(), 1);
    assert_eq!(server.client(["report", "-", "--program", "cart"]).stdin(TRACE).run().stderr, "");
}

#[test]
fn the_dsn_takes_reports_over_http_and_counts_a_retry_once() {
    let mut server = Server::up(&[]);
    let send = |server: &Server, query: &str, body: &[u8]| {
        let dsn = server.processes[0].ready["dsn"].as_str().unwrap().strip_prefix("http://").unwrap();
        let (key, place) = dsn.split_once('@').unwrap();
        let (host, project) = place.split_once('/').unwrap();
        post(&format!("http://{host}/api/{project}/report?{query}"), key, body)
    };
    let (status, first) = send(&server, "program=cart&request_id=7", TRACE.as_bytes());
    assert_eq!((status, &first["duplicate"]), (200, &json!(false)));
    server.processes[0].restart();
    let (_, again) = send(&server, "program=cart&request_id=7", TRACE.as_bytes());
    assert_eq!((&again["duplicate"], &again["reportId"]), (&json!(true), &first["reportId"]));

    let utf16: Vec<u8> = format!("\u{feff}{TRACE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(send(&server, "program=cart&version=2", &utf16).0, 200);
    assert_eq!(await_count(&server, 2)["buckets"].as_array().unwrap().len(), 1);

    for (query, body, status, cause) in [
        ("", TRACE.as_bytes(), 400, "program"),
        ("program=cart&verison=1", TRACE.as_bytes(), 400, "verison"),
        ("program=cart&build_id=xyz", TRACE.as_bytes(), 400, "hex"),
        ("program=cart", b"", 400, "empty"),
        ("program=cart", &vec![b'x'; (16 << 20) + 1], 413, "16 MiB"),
    ] {
        let (got, answer) = send(&server, query, body);
        assert!(
            got == status && answer["error"].as_str().unwrap().contains(cause),
            "{query}: {got} {answer}"
        );
    }
    let url = format!("http://{}/api/1/report?program=cart", server.processes[0].address("http"));
    assert_eq!(post(&url, "guess", TRACE.as_bytes()).0, 401);
}

#[test]
fn a_server_that_is_gone_is_named_as_the_cause() {
    let mut server = Server::up(&[]);
    assert_eq!(server.processes[0].terminate(), Some(0));
    let error = server.client(["report", "-", "--program", "cart"]).stdin(TRACE).fails_with(1);
    assert!(error.contains("cannot reach the server"), "{error}");
    assert!(inquest(["buckets", "list"]).fails_with(1).contains("inquest up"));
}
