//! Tests projects, tokens, and the secrets that `inquest up` stores.

use std::{fs, os::unix::fs::PermissionsExt};

use inquest_tests::{Server, inquest};

use crate::reports::TRACE;

#[test]
fn a_token_does_only_what_its_scopes_and_project_allow() {
    let server = Server::up(&[]);
    assert_eq!(server.client(["projects", "create", "shop"]).json()["number"], 2);
    assert!(server.client(["projects", "create", "shop"]).fails_with(1).contains("exists already"));
    let token = |scope| server.client(["tokens", "create", "--project", "shop", "--scope", scope]).json();
    let (sender, reader) = (token("ingest"), token("read"));
    let call = |token: &serde_json::Value, project: &str, args: &[&str]| {
        let call = server.client(args).env("INQUEST_TOKEN", token["secret"].as_str().unwrap());
        call.env("INQUEST_PROJECT", project).stdin(TRACE)
    };
    let report = ["report", "-", "--program", "cart"];

    call(&sender, "shop", &report).text();
    server.await_json(&["buckets", "list", "--project", "shop"], |list| list["buckets"][0]["count"] == 1);
    assert_eq!(call(&reader, "shop", &["buckets", "list"]).json()["buckets"][0]["count"], 1);
    assert_eq!(server.client(["buckets", "list"]).json()["buckets"], serde_json::json!([]));
    assert_eq!(call(&reader, "shop", &["projects", "list"]).json()["projects"].as_array().unwrap().len(), 1);
    for (refused, cause) in [
        (call(&reader, "shop", &report), "scope ingest"),
        (call(&sender, "shop", &["buckets", "list"]), "scope read"),
        (call(&reader, "shop", &["programs", "register", "cart"]), "scope write"),
        (call(&reader, "default", &["buckets", "list"]), "belongs to the project shop"),
        (call(&reader, "shop", &["tokens", "create", "--scope", "write"]), "administrator"),
        (server.client(report).env("INQUEST_PROJECT", "absent").stdin(TRACE), "no project absent"),
    ] {
        let error = refused.fails_with(1);
        assert!(error.contains(cause), "{error}");
    }

    let listed = server.client(["tokens", "list", "--project", "shop"]).json();
    assert_eq!(listed["tokens"].as_array().unwrap().len(), 2);
    assert_eq!(listed["tokens"][0]["secret"], "");
    server.client(["tokens", "revoke", sender["name"].as_str().unwrap()]).text();
    assert!(call(&sender, "shop", &report).fails_with(1).contains("revoked"));
}

#[test]
fn up_stores_its_secrets_privately_and_reuses_them_after_a_restart() {
    let mut server = Server::up(&[]);
    let process = &mut server.processes[0];
    let key =
        |ready: &serde_json::Value| ready["dsn"].as_str().unwrap().split('@').next().unwrap().to_owned();
    let first = process.ready.clone();
    process.restart();
    assert_eq!((&process.ready["token"], key(&process.ready)), (&first["token"], key(&first)));
    assert_eq!(
        fs::metadata(process.data().join("credentials.json")).unwrap().permissions().mode() & 0o777,
        0o600
    );

    // A client on the same machine needs no flags.
    assert_eq!(
        inquest(["projects", "show", "default"]).env("INQUEST_DATA", process.data()).json()["number"],
        1
    );
    let second =
        inquest(["up", "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0", "--data"]).arg(process.data());
    assert!(second.fails_with(1).contains("in use"));
}

#[test]
fn a_service_accepts_only_its_own_settings() {
    let help = |service| inquest(["serve", service, "--help"]).text();
    assert!(help("symex").contains("--workers") && help("symex").contains("--nats"));
    assert!(!help("bucket").contains("--workers") && !help("symex").contains("--admin-token"));
    assert!(inquest(["serve", "localize"]).fails_with(2).contains("--nats"));
    let weak = inquest(["serve", "ingest", "--nats", "unused", "--admin-token", "secret"]);
    assert!(weak.fails_with(2).contains("24 or more"));
}

#[test]
fn a_downloaded_blob_equals_the_uploaded_file() {
    let (server, directory) = (Server::up(&[]), tempfile::tempdir().unwrap());
    let content: Vec<u8> = (0..5_000_000u32).map(|at| (at % 253) as u8).collect();
    fs::write(directory.path().join("in"), &content).unwrap();
    let blob = server.client(["blobs", "upload", "in"]).dir(&directory).json();
    server
        .client(["blobs", "download", blob["name"].as_str().unwrap(), "--out", "out"])
        .dir(&directory)
        .text();
    assert!(fs::read(directory.path().join("out")).unwrap() == content);
}
