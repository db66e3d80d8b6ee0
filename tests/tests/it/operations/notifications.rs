//! Tests notifications from the command line, and across replicas, backups and erasures.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use inquest_platform::testing::TEST_TIMEOUT;
use inquest_tests::{Listener, Server, eventually, files_containing, inquest};
use serde_json::Value;

use super::{buckets, column, send};

const KEY: &str = "a-key-that-the-operator-keeps";
/// These programs are spread over both of two replicas.
const PROGRAMS: [&str; 7] = ["cart", "till", "search", "billing", "mail", "feed", "chat"];

/// Starts a webhook receiver that rejects every message until the flag is set.
fn receiver() -> (Listener, Arc<AtomicBool>) {
    let accepts = Arc::new(AtomicBool::new(false));
    let shared = accepts.clone();
    let status = move || if shared.load(Ordering::SeqCst) { "200 OK" } else { "404 Not Found" };
    (Listener::start(move |request| (status(), request.path.clone().into())), accepts)
}

fn create(server: &Server, receiver: &Listener) -> Value {
    server.client(["notifications", "create", "--url", &format!("http://{}/sesame", receiver.address)]).json()
}

fn await_status(server: &Server, key: &str, value: &str) {
    server.await_json(&["notifications", "list"], |list| list["notifications"][0]["status"][key] == value);
}

#[test]
fn a_failed_delivery_shows_in_the_command_line_and_the_metrics_without_secrets() {
    let (receiver, accepts) = receiver();
    let server = Server::up(&["--webhook-hosts", &receiver.address]);
    let run = |args: &[&str]| server.client(["notifications"]).args(args);
    let made = create(&server, &receiver);
    let (name, key) = (made["name"].as_str().unwrap(), made["secret"].as_str().unwrap());
    assert!(key.starts_with("whsec_"));
    assert!(run(&["test", name]).fails_with(1).contains("status 404"));

    send(&server, "cart", "pay");
    await_status(&server, "state", "STATE_FAILING");
    for args in [&["list"][..], &["show", name], &["deliveries", "--failed"]] {
        for text in [run(args).text(), run(args).json().to_string()] {
            assert!(text.contains("status 404") && !text.contains("sesame") && !text.contains(key), "{text}");
        }
    }
    let failures = r#"inquest_notifications_total{format="webhook",outcome="failed"} 1"#;
    eventually(|| server.processes[0].get("/metrics").1.contains(failures));
    assert_eq!(
        ["sesame", key].map(|secret| files_containing(secret, [server.processes[0].data()])),
        ["", ""]
    );

    accepts.store(true, Ordering::SeqCst);
    let failed = column(&run(&["deliveries", name]).json()["deliveries"], "name");
    run(&["retry", failed[0].rsplit('/').next().unwrap()]).text();
    await_status(&server, "state", "STATE_WORKING");
    run(&["delete", name]).text();
    assert!(run(&["show", name]).fails_with(1).contains("there is no notification"));
}

#[test]
fn no_notification_is_sent_for_an_erased_bucket() {
    let receiver = Listener::start(|_| ("503 Service Unavailable\r\nRetry-After: 3600", Vec::new()));
    let server = Server::up(&["--webhook-hosts", &receiver.address]);
    create(&server, &receiver);
    send(&server, "cart", "private_function");
    await_status(&server, "state", "STATE_FAILING");
    server.client(["erase", "bucket", &column(&buckets(&server, 1), "id")[0], "--yes"]).text();
    assert_eq!(files_containing("private_function", [server.processes[0].data()]), "");

    let waiting = server.client(["notifications", "deliveries"]).json()["deliveries"][0].clone();
    server.client(["notifications", "retry", waiting["name"].as_str().unwrap()]).text();
    server.await_json(&["notifications", "deliveries"], |list| {
        list["deliveries"][0]["state"] == "STATE_SKIPPED"
    });
}

#[test]
fn notifications_restore_into_a_cluster_reach_every_replica_and_are_erased_with_their_project() {
    let ((receiver, accepts), directory) = (receiver(), tempfile::tempdir().unwrap());
    let mut old = Server::up(&["--webhook-hosts", &receiver.address]);
    let restored = create(&old, &receiver)["name"].as_str().unwrap().to_owned();
    send(&old, "cart", "early");
    await_status(&old, "failedCount", "1");
    // The operator's key is set later, and replaces the key that the installation generated.
    old.processes[0].set_env("INQUEST_SECRETS_KEY", KEY);
    old.processes[0].restart();
    accepts.store(true, Ordering::SeqCst);
    old.client(["notifications", "test", &restored]).text();
    old.client(["backup", "all.backup"]).dir(&directory).text();

    let stranger = Server::up(&["--webhook-hosts", &receiver.address]);
    stranger.client(["restore", "all.backup", "--replace"]).dir(&directory).text();
    eventually(|| {
        stranger.client(["notifications", "test", &restored]).run().stderr.contains("--secrets-key")
    });
    drop((old, stranger));

    let nats = crate::chart_nats::start();
    let new = Server::cluster_with(2, |call| {
        call.env("INQUEST_NATS", &nats.url)
            .env("INQUEST_WEBHOOK_HOSTS", &receiver.address)
            .env("INQUEST_SECRETS_KEY", KEY)
    });
    new.client(["restore", "all.backup"]).dir(&directory).text();
    await_status(&new, "failedCount", "1");
    let deliveries =
        |args: &[&str]| new.client(["notifications", "deliveries"]).args(args).json()["deliveries"].clone();
    let failed = column(&deliveries(&["--failed"]), "name").remove(0);
    new.client(["notifications", "retry", failed.rsplit('/').next().unwrap()]).text();
    await_status(&new, "state", "STATE_WORKING");

    let added = create(&new, &receiver)["name"].as_str().unwrap().to_owned();
    new.client(["notifications", "delete", &restored]).text();
    let handled = r#"inquest_handled_total{log="peers",role="bucket"} 2"#;
    eventually(|| new.processes[3].get("/metrics").1.contains(handled));
    receiver.requests.try_iter().for_each(drop);
    PROGRAMS.iter().for_each(|program| send(&new, program, program));
    let told = PROGRAMS.map(|_| {
        serde_json::from_slice::<Value>(&receiver.requests.recv_timeout(TEST_TIMEOUT).unwrap().body).unwrap()
    });
    assert!(told.iter().all(|message| message["notification"] == added));
    assert_eq!(
        BTreeSet::from_iter(told.iter().map(|it| it["bucket"]["program"].as_str().unwrap())),
        PROGRAMS.into()
    );
    assert_eq!(column(&deliveries(&[]), "name").len(), PROGRAMS.len());
    assert_eq!(new.client(["notifications", "show", &added]).json()["status"]["failedCount"], "0");

    let directories = || new.processes.iter().map(|process| process.data()).chain([nats.directory()]);
    assert_ne!(files_containing(&added, directories()), "");
    new.client(["erase", "project", "default", "--yes"]).text();
    assert_eq!(files_containing(&added, directories()), "");
}

#[test]
fn a_wrong_mail_setting_stops_the_start_without_showing_the_password() {
    let data = tempfile::tempdir().unwrap();
    let up = |url| {
        inquest(["up", "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0", "--smtp-url", url, "--data"])
            .arg(data.path())
    };
    let error = up("imap://me:sesame@127.0.0.1").fails_with(1);
    assert!(error.contains("--smtp-url must be") && !error.contains("sesame"), "{error}");
    assert!(up("smtp://127.0.0.1").fails_with(1).contains("--mail-from"));
}
