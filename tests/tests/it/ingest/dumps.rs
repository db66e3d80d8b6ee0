//! Tests uploads of a real minidump, in the format of each uploader.

use std::{fs, path::Path, process::Command};

use inquest_native::testing::{NULL_WRITE, Program};
use inquest_tests::Server;
use serde_json::json;

use super::{assert_scrubbed, await_buckets, dsn, first_sample, named, run};

/// Sends a POST request that must succeed, and returns the response's body.
#[track_caller]
fn curl(server: &Server, directory: &Path, route: &str, options: &[&str]) -> String {
    let dsn = dsn(server);
    let url = format!("http://{}/api/1/{route}/?sentry_key={}", dsn.host, dsn.key);
    let ran =
        run(Command::new("curl").args(["-s", "--fail-with-body", &url]).args(options).current_dir(directory));
    let answer = String::from_utf8(ran.stdout).unwrap();
    assert!(ran.status.success(), "{answer}");
    answer
}

#[test]
fn every_uploader_reaches_one_bucket_and_a_retry_counts_once() {
    let (mut server, directory) = (Server::up(&[]), tempfile::tempdir().unwrap());
    let (program, directory) = (Program::of_c(NULL_WRITE), directory.path());
    let dump = program.minidump(&["--token", "0pen5esame"], &[("CITY", "Ouagadougou")]);
    server.client(["symbols", "upload"]).arg(&program.path).text();

    let field = |name: &str| format!("--b0\r\nContent-Disposition: form-data; name={name}\r\n\r\n");
    let fields =
        [field("\"prod\""), "game\r\n".into(), field("\"guid\""), "machine-4711\r\n".into()].concat();
    let file = field("\"upload_file_minidump\"; filename=\"a.dmp\"");
    let item = json!({"type": "attachment", "attachment_type": "event.minidump", "length": dump.len()});
    let envelope = format!("{{}}\n{{\"type\":\"event\"}}\n{}\n{item}\n", json!({"release": "game@3"}));
    fs::write(
        directory.join("form"),
        [fields.as_bytes(), file.as_bytes(), &dump, b"\r\n--b0--\r\n"].concat(),
    )
    .unwrap();
    fs::write(directory.join("envelope"), [envelope.as_bytes(), &dump].concat()).unwrap();
    fs::write(directory.join("dump"), &dump).unwrap();
    assert!(Command::new("gzip").arg(directory.join("form")).status().unwrap().success());

    let headers = [
        "Content-Type: multipart/form-data; boundary=b0",
        "Content-Encoding: gzip",
        "Transfer-Encoding: chunked",
    ];
    let crashpad = ["--data-binary", "@form.gz", "-H", headers[0], "-H", headers[1], "-H", headers[2]];
    let id = curl(&server, directory, "minidump", &crashpad);
    server.processes[0].restart();
    assert_eq!(curl(&server, directory, "minidump", &crashpad), id);
    let sample = first_sample(&server, named(&await_buckets(&server, "game", 1), "store"));
    assert!(sample["name"].as_str().unwrap().ends_with(&id.replace('-', "")), "{id} {sample}");
    assert_eq!(sample["trace"]["frames"][0]["line"], 4);

    curl(
        &server,
        directory,
        "minidump",
        &["-F", "prod=game", "-F", "ver=2", "-F", "upload_file_minidump=@dump"],
    );
    curl(&server, directory, "envelope", &["--data-binary", "@envelope"]);
    assert_eq!(await_buckets(&server, "game", 3).len(), 1);
    // Without other fields, the program's name comes from the dump.
    curl(&server, directory, "minidump", &["--data-binary", "@dump"]);
    named(&await_buckets(&server, "crasher", 1), "store");
    assert_scrubbed(&server, "CITY=***", &["Ouagadougou", "0pen5esame", "machine-4711"]);
}
