//! Tests sending reports over gRPC and over HTTP.

use std::{fs, io::Write, process::Command};

use inquest_tests::{Server, inquest};
use serde_json::{Value, json};

pub(crate) const TRACE: &str = "Traceback (most recent call last):\n  File \"/srv/app/cart.py\", line 4, in total\n    \
                                return price / quantity\nZeroDivisionError: division by zero\n";

fn await_count(server: &Server, count: u64) -> Value {
    server.await_json(&["buckets", "list"], |list| list["buckets"][0]["count"] == count)
}

/// Sends a POST request, and returns the response's status and JSON.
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
    let (server, directory) = (Server::up(&[]), tempfile::tempdir().unwrap());
    let lines =
        [json!({"id": 1, "text": TRACE}), json!({"id": "prose", "text": "It broke."}), json!({"id": 3})];
    let long = format!("{}{TRACE}", "a line of the log before it\n".repeat(50_000));
    let jsonl = format!("\u{feff}{}\r\n\r\n{}\r\n{}\r\n{{broken\r\n", lines[0], lines[1], lines[2]);
    fs::write(directory.path().join("many.jsonl"), jsonl).unwrap();
    fs::write(directory.path().join("long.txt"), long).unwrap();

    let files = ["many.jsonl", "absent.txt", "long.txt", "-"];
    let call = server.client(["--json", "report", "--program", "cart api/2.0"].iter().chain(&files));
    let ran = call.dir(&directory).stdin(TRACE).run();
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
fn analyze_and_report_read_the_same_failures_from_logs_and_events() {
    let (server, directory) = (Server::up(&[]), tempfile::tempdir().unwrap());
    let frames = json!({"frames": [{"function": "pay", "filename": "till.py", "lineno": 3}]});
    let event = json!({
        "event_id": "1", "platform": "python", "release": "cart@2", "tags": {"shop": "east"},
        "fingerprint": ["{{ tags.shop }}"], "exception": [{"type": "OSError", "stacktrace": frames}],
    });
    let logged = |function| json!({"level": "error", "stack": TRACE.replace("total", function)});
    let files = [
        ("log.txt", format!("{TRACE}\n{}\n{TRACE}", TRACE.replace("total", "refund"))),
        ("event.json", event.to_string()),
        ("events.jsonl", format!("{event}\n")),
        ("log.jsonl", format!("{{\"level\": \"info\"}}\n{}\n{}\n", logged("ship"), logged("bill"))),
    ];
    files.iter().for_each(|(name, text)| fs::write(directory.path().join(name), text).unwrap());
    let run = |command| {
        server
            .client([command, "--program", "cart"])
            .args(files.iter().map(|it| it.0))
            .dir(&directory)
            .json_lines()
    };
    let (analyzed, sent) = (
        inquest(["analyze", "--program", "cart"])
            .args(files.iter().map(|it| it.0))
            .dir(&directory)
            .json_lines(),
        run("report"),
    );
    let ids = |lines: &[Value]| lines.iter().map(|it| it["id"].clone()).collect::<Vec<_>>();
    let expected =
        ["log.txt", "log.txt#2", "log.txt#3", "event.json", "events.jsonl:1", "log.jsonl", "log.jsonl#2"];
    assert_eq!((ids(&analyzed), ids(&sent)), (ids(&sent), expected.map(Value::from).to_vec()));

    let count = |list: &Value| {
        list["buckets"].as_array().unwrap().iter().flat_map(|it| it["count"].as_u64()).sum::<u64>()
    };
    let listed = server.await_json(&["buckets", "list"], |list| count(list) == 7);
    for bucket in listed["buckets"].as_array().unwrap() {
        assert_eq!(bucket["count"], analyzed.iter().filter(|it| it["bucket"] == bucket["id"]).count());
        assert_eq!(bucket["signature"] == "east", bucket["lastVersion"] == "2");
    }
    let beyond = inquest(["investigate", "log.txt", "--failure", "4"]).dir(&directory).fails_with(1);
    assert!(beyond.contains("holds 3 failures"), "{beyond}");
}

#[test]
fn the_dsn_accepts_reports_over_http_and_counts_a_retry_once() {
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
