//! Tests that erased data is gone from the API, from every file and from later backups, and that all other data
//! remains.

use std::{fs, path::Path};

use inquest_platform::testing::NatsServer;
use inquest_tests::{Server, eventually, files_containing};
use serde_json::{Value, json};

use super::{buckets, column, token};
use crate::{
    chain::{assert_solved, register},
    subject::Subject,
};

/// Sends a crash in `function` whose message, attribute and attachment contain `marker`. `place` is `PROJECT/PROGRAM`.
/// Returns the report's id.
fn send(server: &Server, place: &str, function: &str, user: &str, marker: &str) -> String {
    let (directory, (project, program)) = (tempfile::tempdir().unwrap(), place.split_once('/').unwrap());
    fs::write(directory.path().join("log.txt"), format!("{marker} was here\n")).unwrap();
    let trace = format!(
        "Traceback (most recent call last):\n  File \"{function}.py\", line 1, in {function}\nValueError: {marker}\n"
    );
    let attribute = format!("seat={marker}");
    let words = ["--project", project, "--program", program, "--user", user, "--attribute", &attribute];
    let call = server.client(["report", "-", "--whole", "--attach", "log.txt"].into_iter().chain(words));
    let receipt = call.stdin(trace).dir(&directory).json().to_string();
    let is_id = |word: &&str| word.len() == 32 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    receipt.split('"').find(is_id).unwrap_or_else(|| panic!("no id in {receipt}")).to_owned()
}

fn erase(server: &Server, words: &[&str]) -> Value {
    let erasure = server.client(["erase", "--yes"].iter().chain(words)).json();
    assert!(erasure["endTime"].is_string(), "{erasure}");
    erasure
}

/// Returns the files that contain `text`, in the data directories and in `others`.
fn files_with(server: &Server, others: &[&Path], text: &str) -> String {
    files_containing(
        text,
        server.processes.iter().map(|process| process.data()).chain(others.iter().copied()),
    )
}

#[track_caller]
fn assert_gone(server: &Server, others: &[&Path], text: &str) {
    assert_eq!(files_with(server, others, text), "", "{text}");
}

/// Returns all samples of a project's buckets, as JSON text.
fn samples(server: &Server, project: &str) -> String {
    let list = server.client(["buckets", "list", "--project", project]).json();
    let of_bucket = |name: &String| server.client(["buckets", "samples", name]).json().to_string();
    column(&list["buckets"], "name").iter().map(of_bucket).collect()
}

fn blobs_in(text: &str) -> Vec<&str> {
    text.split('"').filter(|word| word.starts_with("projects/") && word.contains("/blobs/")).collect()
}

#[track_caller]
fn assert_blobs_can_be_read(server: &Server, text: &str) {
    let directory = tempfile::tempdir().unwrap();
    assert!(!blobs_in(text).is_empty(), "{text}");
    for (number, blob) in blobs_in(text).into_iter().enumerate() {
        server.client(["blobs", "download", blob, "--out", &number.to_string()]).dir(&directory).text();
    }
}

fn announcement(server: &Server, project: &str) -> Value {
    let words =
        ["events", "watch", "--from-oldest", "--limit", "1", "--type", "data.erased", "--project", project];
    server.client(words).json()
}

#[test]
fn a_user_is_erased_from_all_files_and_later_backups_and_stays_so_after_a_restore() {
    let (server, directory) = (Server::up(&[]), tempfile::tempdir().unwrap());
    server.client(["projects", "create", "other"]).text();
    // Two buckets get their traces from Alice, and her last reports exceed the limit on samples.
    send(&server, "default/cart", "pay", "alice", "heron");
    send(&server, "default/cart", "pay", "bob", "walrus");
    (0..6).for_each(|number| drop(send(&server, "default/cart", "pay", "alice", &format!("heron{number}"))));
    send(&server, "default/till", "open", "alice", "heron");
    send(&server, "other/cart", "pay", "alice", "otter");
    buckets(&server, 9);
    server.client(["backup", "before"]).dir(&directory).text();
    assert_ne!(files_with(&server, &[], "heron5"), "");

    let writer = token(&server, "default", "write");
    let erasure = server.client(["erase", "user", "alice", "--yes"]).env("INQUEST_TOKEN", writer).json();
    assert!(
        erasure["erasedCount"].as_u64().unwrap() > 0 && !erasure.to_string().contains("alice"),
        "{erasure}"
    );
    let check = |server: &Server| {
        assert_gone(server, &[], "heron");
        let list = buckets(server, 9);
        assert_eq!(column(&list, "signature")[1], "erased report");
        assert!(
            server.client(["buckets", "show", &column(&list, "id")[0]]).json().to_string().contains("walrus")
        );
        for (project, marker) in [("default", "walrus"), ("other", "otter")] {
            let kept = samples(server, project);
            assert!(kept.contains(marker), "{kept}");
            assert_blobs_can_be_read(server, &kept);
        }
    };
    check(&server);
    assert!(announcement(&server, "default").to_string().contains("/buckets/"));

    server.client(["backup", "after"]).dir(&directory).text();
    let new = Server::up(&[]);
    new.client(["restore", "after"]).dir(&directory).text();
    check(&new);
    // The new installation knows about the erasure only from the later backup.
    for server in [&server, &new] {
        server.client(["restore", "before", "--replace"]).dir(&directory).text();
        server.client(["erase", "wait", erasure["name"].as_str().unwrap()]).text();
        check(server);
        assert!(!server.client(["services", "list"]).json().to_string().contains("dataLost"));
    }

    send(&server, "default/till", "open", "alice", "heron");
    assert!(column(&buckets(&server, 10), "signature")[1].contains("open"));
    assert!(samples(&server, "default").contains("heron"));
}

#[test]
fn erasing_a_sample_or_a_bucket_keeps_other_data_and_shared_blobs() {
    let server = Server::up(&[]);
    send(&server, "default/cart", "pay", "alice", "walrus");
    let twin = send(&server, "default/cart", "pay", "bob", "walrus");
    let report = send(&server, "default/cart", "pay", "carol", "heron");
    (0..2).for_each(|_| drop(send(&server, "default/cart", "refund", "dave", "otter")));
    let ids = column(&buckets(&server, 5), "id");
    server.client(["buckets", "link", &ids[1], "otter-1"]).text();

    erase(&server, &["sample", &report]);
    erase(&server, &["sample", &twin]);
    assert_gone(&server, &[], "heron");
    assert_eq!(erase(&server, &["sample", &report])["erasedCount"], 0);
    let kept = samples(&server, "default");
    assert!(kept.contains("walrus") && kept.contains("otter") && !kept.contains(&twin), "{kept}");
    assert_blobs_can_be_read(&server, &kept);

    erase(&server, &["bucket", &ids[1]]);
    assert_gone(&server, &[], "otter");
    assert_gone(&server, &[], "refund");
    assert_eq!(column(&buckets(&server, 3), "id"), ids[..1]);
    assert_blobs_can_be_read(&server, &samples(&server, "default"));
    send(&server, "default/cart", "refund", "dave", "otter");
    assert_eq!(column(&buckets(&server, 4), "count"), ["3", "1"]);
    assert_eq!(
        column(&server.client(["erase", "list"]).json()["erasures"], "kind")[..2],
        ["KIND_BUCKET", "KIND_SAMPLE"]
    );
}

#[test]
fn a_wrong_or_unconfirmed_request_erases_nothing() {
    let server = Server::up(&[]);
    send(&server, "default/cart", "pay", "alice", "heron");
    let writer = token(&server, "default", "read,write");
    assert!(server.client(["erase", "user", "alice"]).fails_with(2).contains("--yes"));
    let cases: [(&[&str], _); 6] = [
        (&["user", " "], "user"),
        (&["user", "--hash", "0000000000000000"], "16 hex digits"),
        (&["sample", "12"], "32 hex digits"),
        (&["bucket", "0123456789abcdef"], "no bucket"),
        (&["program", "cart"], "administrator"),
        (&["project", "default"], "administrator"),
    ];
    for (words, cause) in cases {
        let error =
            server.client(["erase", "--yes"].iter().chain(words)).env("INQUEST_TOKEN", &writer).fails_with(1);
        assert!(error.contains(cause), "{error}");
    }
    assert!(server.client(["erase", "--yes", "project", "shop"]).fails_with(1).contains("no project shop"));
    assert_eq!(server.client(["erase", "list"]).json()["erasures"], json!([]));
    buckets(&server, 1);
}

#[test]
fn queued_reports_are_erased_at_once_and_the_rest_after_a_pause_and_a_kill() {
    let mut server = Server::up(&[]);
    send(&server, "default/cart", "pay", "alice", "heron");
    send(&server, "default/till", "open", "bob", "otter");
    buckets(&server, 2);
    server.client(["services", "pause", "bucket"]).text();
    send(&server, "default/cart", "pay", "alice", "heron");
    send(&server, "default/till", "open", "bob", "otter");
    send(&server, "default/cart", "pay", "carol", "walrus");

    let begin =
        |words: [&str; 2]| server.client(["erase", "--yes", "--no-wait"].into_iter().chain(words)).json();
    let erasures = [begin(["user", "alice"]), begin(["program", "till"])];
    server.await_json(&["erase", "list"], |list| {
        column(&list["erasures"], "waitingFor").iter().all(|reason| reason.contains("bucket is paused"))
    });
    assert!(!["heron", "otter"].iter().any(|marker| files_with(&server, &[], marker).contains("bus/work")));
    send(&server, "default/till", "open", "bob", "badger");
    server.processes[0].restart();
    server.client(["services", "resume", "bucket"]).text();
    for erasure in erasures {
        server.client(["erase", "wait", erasure["name"].as_str().unwrap()]).text();
    }

    assert_gone(&server, &[], "heron");
    assert_gone(&server, &[], "otter");
    assert_eq!(column(&buckets(&server, 3), "count"), ["2", "1"]);
    let kept = samples(&server, "default");
    assert!(kept.contains("walrus") && kept.contains("badger"), "{kept}");
    assert_blobs_can_be_read(&server, &kept);
}

#[test]
fn erasing_an_input_erases_its_investigation_and_erasing_a_program_erases_its_source() {
    let (server, subject) = (Server::up(&[]), Subject::new());
    register(&server, &subject);
    fs::write(subject.scratch.path().join("input"), "add heron\nreset heron\n").unwrap();
    let words = ["--program", "tally", "--version", "1.1", "--user", "alice", "--input", "input"];
    server.client(["report", subject.report_path()].into_iter().chain(words)).dir(&subject.scratch).text();
    let events = Value::from(assert_solved(&server, &subject)).to_string();
    // The investigation used no data of this other user in the same bucket.
    server
        .client([
            "report",
            subject.report_path(),
            "--whole",
            "--program=tally",
            "--version=1.1",
            "--user=bob",
        ])
        .text();
    assert_ne!(erase(&server, &["user", "bob"])["erasedCount"], 0);
    assert_solved(&server, &subject);
    assert_blobs_can_be_read(&server, &events);
    let builds = server.client(["builds", "list"]).json().to_string();

    erase(&server, &["user", "alice"]);
    assert_gone(&server, &[], "heron");
    for collection in ["investigations", "jobs", "sessions"] {
        assert_eq!(server.client([collection, "list"]).json()[collection], json!([]));
    }
    assert_eq!(server.client(["spectra", "list"]).json()["spectraSets"], json!([]));
    let data = server.processes[0].data();
    let is_stored = |blob: &str| {
        data.join("blobs").join(format!("default.{}", blob.rsplit('/').next().unwrap())).exists()
    };
    assert!(blobs_in(&events).len() > 3);
    assert!(blobs_in(&events).into_iter().all(|blob| is_stored(blob) == builds.contains(blob)));
    assert_blobs_can_be_read(&server, &builds);

    server.client(["projects", "create", "other"]).text();
    let claim = || {
        server.client(["programs", "register", "own", "--project", "other", "--repo", subject.repo_path()])
    };
    claim().fails_with(1);
    erase(&server, &["program", "tally"]);
    for text in ["tally.c", &subject.culprit, subject.repo_path()] {
        assert_gone(&server, &[], text);
    }
    assert_eq!(fs::read_dir(data.join("blobs")).unwrap().count(), 1, "only the file FORMAT is left");
    claim().text();
}

#[test]
fn a_cluster_erases_a_user_and_a_project_from_nats_and_from_a_replica_that_was_down() {
    let (nats, directory) = (crate::chart_nats::start(), tempfile::tempdir().unwrap());
    let mut server = Server::cluster_with(2, |call| call.env("INQUEST_NATS", &nats.url));
    server.client(["projects", "create", "shop"]).text();
    let reader = token(&server, "shop", "read");
    fs::write(directory.path().join("rules"), "[[frames]]\nrole = 'trusted'\nfunctions = ['otter_.*']\n")
        .unwrap();
    // These programs are spread over both replicas.
    for program in ["cart", "till", "search", "billing"] {
        send(&server, &format!("default/{program}"), "pay", "bob", "walrus");
        send(&server, &format!("shop/{program}"), "pay", "bob", "otter");
        send(&server, &format!("default/{program}"), "open", "alice", "heron");
    }
    buckets(&server, 8);
    server.client(["rules", "set", "rules", "--project", "shop"]).dir(&directory).text();
    server.client(["backup", "before"]).dir(&directory).text();
    assert!(files_with(&server, &[nats.directory()], "heron").contains("jetstream"));

    server.processes[3].kill();
    let erasure = server.client(["erase", "user", "alice", "--yes", "--no-wait"]).json();
    server.await_json(&["erase", "list"], |list| list.to_string().contains("replica 1 of bucket"));
    server.processes[0].restart();
    server.processes[3].restart();
    server.client(["erase", "wait", erasure["name"].as_str().unwrap()]).text();
    assert_gone(&server, &[nats.directory()], "heron");
    assert!(samples(&server, "shop").contains("otter"));
    // A watch and a backup both skip the gaps that the erasure left in the stream.
    assert_eq!(announcement(&server, "default")["type"], "inquest.data.erased");
    server.client(["backup", "between"]).dir(&directory).text();

    erase(&server, &["project", "shop"]);
    let check = |server: &Server| {
        ["heron", "otter"].into_iter().for_each(|marker| assert_gone(server, &[nats.directory()], marker));
        assert_eq!(
            column(&server.client(["projects", "list"]).json()["projects"], "name"),
            ["projects/default"]
        );
        let refusal = server
            .client(["buckets", "list", "--project", "shop"])
            .env("INQUEST_TOKEN", &reader)
            .fails_with(1);
        assert!(refusal.contains("revoked"), "{refusal}");
        buckets(server, 8);
        assert_blobs_can_be_read(server, &samples(server, "default"));
    };
    check(&server);
    server.client(["restore", "before", "--replace"]).dir(&directory).text();
    for project in ["default", "shop"] {
        server.await_json(&["erase", "list", "--project", project], |list| {
            list["erasures"][0]["endTime"].is_string()
        });
    }
    check(&server);

    server.client(["projects", "create", "shop"]).text();
    send(&server, "shop/cart", "pay", "bob", "badger");
    eventually(|| samples(&server, "shop").contains("badger"));
    assert_eq!(
        column(&server.client(["buckets", "list", "--project", "shop"]).json()["buckets"], "count"),
        ["1"]
    );
    assert!(!server.client(["rules", "get", "--project", "shop"]).text().contains("otter"));
}

#[test]
fn a_cluster_on_three_servers_erases_a_program_and_keeps_working() {
    let nats = crate::chart_nats::cluster();
    let urls = nats.each_ref().map(|server| server.url.as_str()).join(",");
    let server =
        Server::cluster_with(1, |call| call.env("INQUEST_NATS", &urls).env("INQUEST_NATS_COPIES", "3"));
    send(&server, "default/cart", "pay", "alice", "heron");
    send(&server, "default/till", "pay", "bob", "walrus");
    send(&server, "default/cart", "open", "alice", "heron");
    buckets(&server, 3);

    erase(&server, &["program", "cart"]);
    assert_gone(&server, &[], "heron");
    // Only the Raft logs may still contain the marker, until NATS compacts them.
    let directories = nats.each_ref().map(NatsServer::directory);
    eventually(|| files_with(&server, &directories, "heron").lines().all(|file| file.contains("/_js_/")));
    send(&server, "default/cart", "pay", "alice", "badger");
    assert_eq!(column(&buckets(&server, 2), "count"), ["1", "1"]);
    assert_blobs_can_be_read(&server, &samples(&server, "default"));
}

#[test]
fn an_investigation_that_still_runs_is_stopped_and_leaves_nothing() {
    let (server, subject) = (Server::up(&[]), Subject::new());
    register(&server, &subject);
    // This input does not crash, so the search is still running during the erasure.
    fs::write(subject.scratch.path().join("input"), "add heron\n").unwrap();
    let words = ["--program", "tally", "--version", "1.1", "--user", "alice", "--input", "input"];
    server.client(["report", subject.report_path()].into_iter().chain(words)).dir(&subject.scratch).text();
    server.await_json(&["jobs", "list"], |list| list["jobs"][0].is_object());

    erase(&server, &["user", "alice"]);
    server.await_json(&["services", "list"], |list| {
        let replicas = list["services"].as_array().unwrap().iter().map(|service| &service["replicas"]);
        replicas.flat_map(|replicas| column(replicas, "taskCount")).all(|count| count == "0")
    });
    assert_gone(&server, &[], "heron");
    for collection in ["investigations", "jobs", "sessions"] {
        assert_eq!(server.client([collection, "list"]).json()[collection], json!([]));
    }
    assert_eq!(server.client(["dead-letters", "list"]).json()["deadLetters"], json!([]));
}

#[test]
fn the_attributes_of_a_user_who_sent_only_a_crash_key_are_erased() {
    let (server, subject) = (Server::up(&[]), Subject::new());
    let report = |user: &str, attribute: &str| {
        let words = ["--program", "tally", "--version", "1.1", "--user", user, "--attribute", attribute];
        server.client(["report", subject.report_path()].into_iter().chain(words)).text()
    };
    let mut hits = 0;
    eventually(|| {
        hits += 1;
        report("bob", "seat=walrus").contains("counted")
    });
    assert!(report("alice", "seat=heron").contains("counted"));
    buckets(&server, hits + 1);
    assert_ne!(files_with(&server, &[], "heron"), "");

    erase(&server, &["user", "alice"]);
    assert_gone(&server, &[], "heron");
    assert!(files_with(&server, &[], "walrus").contains("profiles"));
    buckets(&server, hits + 1);
}

#[test]
fn a_repeated_erasure_spares_a_program_of_the_same_name_in_a_later_backup() {
    let (server, directory) = (Server::up(&[]), tempfile::tempdir().unwrap());
    send(&server, "default/cart", "pay", "alice", "heron");
    buckets(&server, 1);
    server.client(["backup", "before"]).dir(&directory).text();
    let erasure = erase(&server, &["program", "cart"]);
    send(&server, "default/cart", "ship", "bob", "walrus");
    buckets(&server, 1);
    server.client(["backup", "after"]).dir(&directory).text();

    for backup in ["before", "after"] {
        server.client(["restore", backup, "--replace"]).dir(&directory).text();
        server.client(["erase", "wait", erasure["name"].as_str().unwrap()]).text();
    }
    let kept = samples(&server, "default");
    assert!(kept.contains("walrus") && !kept.contains("heron"), "{kept}");
}

#[test]
fn an_attribute_that_only_an_erased_user_sent_matches_no_bucket() {
    let server = Server::up(&[]);
    let trace = "Traceback (most recent call last):\n  File \"a.py\", line 1, in pay\nKeyError: 1";
    for (user, customer) in [("carol", "customer=first"), ("dan", "customer=second")] {
        let report = ["report", "-", "--program", "cart", "--user", user];
        server.client(report).args(["--attribute", customer, "--attribute", "plan=gold"]).stdin(trace).text();
    }
    let found = |attribute| {
        server.client(["buckets", "list", "--attribute", attribute]).json()["buckets"][0].is_object()
    };
    server.await_json(&["buckets", "list", "--user", "dan"], |list| list["buckets"][0].is_object());
    assert!(found("customer=first"));
    erase(&server, &["user", "carol"]);
    assert_eq!(["customer=first", "customer=second", "plan=gold"].map(found), [false, true, true]);
}
