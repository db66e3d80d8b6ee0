//! Tests configuration files, `inquest apply`, `inquest doctor`, graceful shutdown and dead letters.

use std::{fs, io::Write, net::TcpStream};

use inquest_platform::testing::NatsServer;
use inquest_tests::{Process, Repo, Server, eventually, inquest};

use super::{buckets, column, send};

#[test]
fn a_flag_overrides_a_variable_and_a_variable_overrides_the_file() {
    let directory = tempfile::tempdir().unwrap();
    let text = "\u{feff}public_url = 'https://file.example.com'\r\nworkers = 2\r\nreplicas = 3\r\nwebhook-hosts = ['a.example.com']\r\n";
    fs::write(directory.path().join("inquest.toml"), text).unwrap();
    let up = || inquest(["up", "--config", "inquest.toml"]).dir(&directory);
    let with_variable = || up().env("INQUEST_PUBLIC_URL", "https://variable.example.com");
    let with_flag = with_variable().arg("--public-url=https://flag.example.com/");
    for (call, source) in [(up(), "file"), (with_variable(), "variable"), (with_flag, "flag")] {
        assert!(Process::start(call).address("dsn").ends_with(&format!("@{source}.example.com/1")));
    }
    for (text, cause) in [
        ("wokers = 2", "no setting \"wokers\""),
        ("workers = 0", "--workers"),
        ("workers = true", "must be a text"),
        ("\nnats-password = hunter2", "line 2"),
        ("tls-cert = 'a.pem'", "--tls-key"),
    ] {
        fs::write(directory.path().join("inquest.toml"), text).unwrap();
        let error = up().fails_with(2);
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
    fs::write(directory.path().join("inquest.toml"), "nats = 'unused'\nreplicas = 9\nordinal = 0").unwrap();
    let serve = inquest(["serve", "localize"]).env("INQUEST_CONFIG", directory.path().join("inquest.toml"));
    assert!(serve.fails_with(2).contains("1 to 8 replicas"));
}

#[test]
fn apply_is_idempotent() {
    let (server, repo) = (Server::up(&[]), Repo::init());
    repo.commit("Begin", &[("a.c", "int a;")]);
    let toml = "[projects.shop]\nquota.reports_per_minute = 5\nprograms.cart.repository = '${SOURCE}'\n";
    let apply = |text: &str| server.client(["apply", "-"]).stdin(text);
    assert!(apply(toml).fails_with(1).contains("SOURCE is not set"));
    assert!(apply(&toml.replace("quota", "qouta")).fails_with(1).contains("line 2"));
    assert_eq!(server.client(["projects", "list"]).json()["projects"].as_array().unwrap().len(), 1);
    for text in [toml, toml, r#"{"projects": {"shop": {}, "default": {"quota": {"labels_per_minute": 3}}}}"#]
    {
        apply(text).env("SOURCE", repo.path()).text();
    }
    let quotas = column(&server.client(["projects", "list"]).json()["projects"], "quota");
    assert_eq!(quotas, [r#"{"labelsPerMinute":3}"#, r#"{"reportsPerMinute":5}"#]);
    server.client(["programs", "show", "cart", "--project", "shop"]).text();
}

#[test]
fn the_doctor_names_what_is_missing() {
    let (server, directory) = (Server::up(&[]), tempfile::tempdir().unwrap());
    let checks = server.client(["doctor"]).env("INQUEST_DATA", directory.path()).json()["checks"].clone();
    assert_eq!(
        column(&checks, "name").join(" "),
        "git clang z3 sandbox data ingest bucket symex localize commitsearch"
    );
    let bare = inquest(["doctor", "tools"]).env("PATH", directory.path()).env("INQUEST_CLANG", "").run();
    assert!(
        bare.stderr.contains("these checks failed: git, clang") && bare.stdout.contains("install git"),
        "{bare:?}"
    );
    let nats = NatsServer::start();
    assert!(inquest(["doctor", "nats", "--nats", &nats.url]).text().contains("with JetStream"));
    inquest(["doctor", "nats", "--nats", &inquest_tests::free_address()]).fails_with(1);
}

#[test]
fn a_process_is_not_ready_without_its_bus_and_still_answers_while_it_drains() {
    let mut nats = NatsServer::start();
    let mut server = Server::up(&["--nats", &nats.url, "--drain-delay", "10s"]);
    let is_ready = |process: &Process, text: &str| process.get("/readyz").1.contains(text);
    nats.restart_after(|_| eventually(|| is_ready(&server.processes[0], "the bus does not answer")));
    eventually(|| is_ready(&server.processes[0], "ready"));
    let list = server.client(["buckets", "list"]);
    let code = server.processes[0].terminate_while(|process| {
        eventually(|| is_ready(process, "shutting down"));
        list.text();
    });
    assert_eq!(code, Some(0));
}

#[test]
fn an_unreadable_message_is_listed_replayed_and_discarded() {
    let nats = NatsServer::start();
    let server = Server::up(&["--nats", &nats.url]);
    let mut raw = TcpStream::connect(nats.url.trim_start_matches("nats://")).unwrap();
    raw.write_all(b"CONNECT {}\r\nPUB inquest.work.5 3\r\n\xff\xff\xff\r\n").unwrap();
    let until = |id: &str| {
        server.await_json(&["dead-letters", "list"], |it| {
            column(&it["deadLetters"], "name").concat().ends_with(id)
        })
    };
    assert_eq!(until("bucket-0-0")["deadLetters"][0]["subject"], "inquest.work.5");
    send(&server, "cart", "pay");
    buckets(&server, 1);
    assert!(server.client(["doctor", "server"]).fails_with(1).contains("these checks failed: bucket"));

    server.client(["dead-letters", "replay", "bucket-0-0"]).text();
    assert_eq!(until("bucket-0-1")["deadLetters"].as_array().unwrap().len(), 1);
    assert!(server.client(["dead-letters", "replay", "bucket-0-0"]).fails_with(1).contains("no dead letter"));
    assert_eq!(server.client(["dead-letters", "discard", "--all"]).text().trim(), "Discarded 1.");
    server.client(["doctor", "server"]).text();
}

#[test]
fn a_data_directory_that_builds_could_read_is_refused() {
    let shared = tempfile::tempdir().unwrap();
    for data in ["/usr/local/var/inquest-data".into(), shared.path().join("data")] {
        let up = inquest(["up", "--grpc=127.0.0.1:0", "--http=127.0.0.1:0", "--data"]).arg(&data);
        let error = up.arg("--read-only").arg(shared.path()).fails_with(1);
        assert!(error.contains("every build may read") && !data.exists(), "{error}");
    }
}
