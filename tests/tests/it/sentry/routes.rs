//! Tests the existing DSNs of shipped programs, old clients, and routes that Inquest does not serve.

use inquest_tests::{Server, curl, tool};
use serde_json::{Value, json};

use super::{Pipeline, VERSION_3, await_buckets, dsn, post, send};

const KEY: &str = "0123456789abcdef0123456789abcdef";

#[test]
fn a_token_keeps_the_key_and_the_project_number_of_a_dsn() {
    let server = Server::up(&[]);
    server.client(["projects", "create", "other"]).text();
    let create = |dsn: &str| server.client(["tokens", "create", "--dsn", dsn]);
    let host = server.processes[0].address("http");
    // The second number is also the number of the project `other`.
    for (key, number) in [(KEY, "4508123456789012"), (&KEY.replace('0', "f"), "2")] {
        let made = create(&format!("https://{key}@o1.ingest.sentry.test/{number}")).json();
        assert_eq!(made["dsn"], format!("http://{key}@{host}/{number}"));
        send(made["dsn"].as_str().unwrap(), &json!({"message": "the cache is cold"}));
    }
    await_buckets(&server, &[("message", 2)]);
    assert_eq!(post(&format!("http://{KEY}@{host}/2"), "store", "{}").status, 403);

    let taken = format!("https://{KEY}@sentry.test/7");
    assert!(create(&taken).fails_with(1).contains("another token has the key"));
    assert!(create(&taken).arg("--scope=ingest,write").fails_with(1).contains("the key of a DSN is public"));
    assert!(create("https://abc@sentry.test/7").fails_with(1).contains("a key of 16 to 128"));
    assert!(create(KEY).fails_with(1).contains("https://KEY@HOST/PROJECT"));
}

#[test]
fn an_event_in_base64_and_zlib_is_stored() {
    let server = Server::up(&[]);
    let script =
        "import base64, zlib; print(base64.b64encode(zlib.compress(b'{\"message\": \"cold\"}')).decode())";
    assert_eq!(post(dsn(&server), "store", &tool("python3", ["-c", script]).text()).status, 200);
    await_buckets(&server, &[("message", 1)]);
}

#[test]
fn an_unsupported_route_says_so_in_json() {
    let server = Server::up(&[]);
    let pipeline = Pipeline::of(&server);
    for (method, path, status) in [
        ("POST", "/api/1/security/", 404),
        ("POST", "/api/1/unreal/KEY/", 404),
        ("POST", "/v1/metrics", 404),
        ("GET", "/api", 404),
        ("GET", "/api/1/envelope/", 405),
        ("GET", "/api/0/organizations/acme/issues/", 404),
        ("PATCH", "/api/0/organizations/acme/releases/", 405),
    ] {
        let answer = curl(&format!("{}{path}", pipeline.url), &["-X", method]);
        let error: Value =
            serde_json::from_str(&answer.body).unwrap_or_else(|_| panic!("{path}: {answer:?}"));
        let text = error["error"].as_str().or(error["detail"].as_str()).unwrap();
        assert!(answer.status == status && text.contains(path) && text.contains(method), "{answer:?}");
    }
    let refusal = pipeline.cli(VERSION_3, pipeline.home.path(), "monitors list").fails_with(1);
    assert!(
        refusal.contains("Inquest does not support GET /api/0/organizations/acme/monitors/"),
        "{refusal}"
    );
    assert!(curl(&format!("{}/apiary", pipeline.url), &[]).head.contains("text/html"));
}
