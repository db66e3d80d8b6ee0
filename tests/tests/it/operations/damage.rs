//! Tests damaged files: which data survives, and how the damage is reported to the operator.

use std::{fs, path::PathBuf};

use inquest_tests::{Server, inquest, tool};

use super::{buckets, column, send, token};

/// Returns the only file below `part` of the data directory that matches `name` and contains `text`.
fn file_with(server: &Server, part: &str, name: &str, text: &str) -> PathBuf {
    let search = tool("grep", ["-rlF", "--include", name, text]).arg(server.processes[0].data().join(part));
    // A running server may delete a file during the search, so grep's exit status is ignored.
    let found = search.run().stdout;
    assert_eq!(found.lines().count(), 1, "{found}");
    found.trim().into()
}

/// Flips a bit in the first occurrence of `text` in a file.
fn flip(file: &PathBuf, text: &str) {
    let mut bytes = fs::read(file).unwrap();
    let at = bytes.windows(text.len()).position(|window| window == text.as_bytes()).unwrap();
    bytes[at] ^= 4;
    fs::write(file, bytes).unwrap();
}

/// Checks that `doctor` and the metric report damage, clears the damage, and returns the output of `doctor`.
#[track_caller]
fn diagnosis(server: &Server, outcome: &str) -> String {
    let metric = |count| format!("inquest_damaged_files{{outcome=\"{outcome}\"}} {count}");
    assert!(server.processes[0].get("/metrics").1.contains(&metric(1)));
    let ran = server.client(["doctor", "server"]).run();
    assert!(ran.code == Some(1) && ran.stdout.contains("inquest services clear-damage"), "{ran:?}");
    let offline = inquest(["doctor", "data", "--data"]).arg(server.processes[0].data()).run();
    assert_eq!(offline.stdout.lines().last(), ran.stdout.lines().last());

    server.client(["services", "clear-damage"]).text();
    server.client(["doctor", "server"]).text();
    assert!(server.processes[0].get("/metrics").1.contains(&metric(0)));
    ran.stdout
}

#[test]
fn damage_to_either_copy_of_the_registry_revives_no_token() {
    for name in ["db", "journal"] {
        let mut server = Server::up(&[]);
        let secret = token(&server, "default", "read");
        server.client(["projects", "create", "shop"]).text();
        for name in column(&server.client(["tokens", "list"]).json()["tokens"], "name") {
            server.client(["tokens", "revoke", &name]).text();
        }
        server.processes[0].kill();
        flip(&file_with(&server, "registry", name, "shop"), "shop");
        server.processes[0].restart();

        assert!(
            server.client(["buckets", "list"]).env("INQUEST_TOKEN", secret).fails_with(1).contains("revoked")
        );
        server.client(["projects", "show", "shop"]).text();
        let printed = diagnosis(&server, "repaired");
        assert!(printed.contains("registry/sled-1") && printed.contains("Nothing was lost"), "{printed}");
    }
}

#[test]
fn damage_to_the_bus_costs_one_waiting_report() {
    let mut server = Server::up(&[]);
    server.client(["services", "pause", "bucket"]).text();
    ["pay", "ship", "bill"].iter().for_each(|function| send(&server, "cart", function));
    server.processes[0].kill();
    flip(&file_with(&server, "bus/work", "*.log", "check_pay"), "check_pay");
    server.processes[0].restart();
    server.client(["services", "resume", "bucket"]).text();

    assert!(!buckets(&server, 2).to_string().contains("check_pay"));
    let printed = diagnosis(&server, "lost");
    assert!(
        printed.contains("bus/work/00000000000000000001.log") && printed.contains("1 of its 3 messages"),
        "{printed}"
    );
}

#[test]
fn rolled_back_buckets_recount_their_reports_from_the_bus() {
    let mut server = Server::up(&[]);
    for (function, hits) in ["pay", "ship", "bill"].into_iter().zip(1..) {
        send(&server, "cart", function);
        buckets(&server, hits);
    }
    // A triage decision is synced to disk, together with all earlier writes.
    server.client(["buckets", "link", &column(&buckets(&server, 3), "id")[0], "SHOP-1"]).text();
    server.processes[0].kill();
    flip(&file_with(&server, "bucket", "*.jnl", "check_ship"), "check_ship");
    server.processes[0].restart();

    assert_eq!(column(&buckets(&server, 3), "count"), ["1"; 3]);
    let printed = diagnosis(&server, "lost");
    assert!(printed.contains("0.jnl") && printed.contains("went back"), "{printed}");
}

#[test]
fn a_backup_omits_a_damaged_attachment_and_sample_and_restores_the_rest() {
    let (server, directory) = (Server::up(&[]), tempfile::tempdir().unwrap());
    send(&server, "cart", "pay");
    fs::write(directory.path().join("log.txt"), "a line of the log\n".repeat(20_000)).unwrap();
    let trace = "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\nValueError: x\n";
    server
        .client(["report", "-", "--program", "app", "--attach", "log.txt"])
        .stdin(trace)
        .dir(&directory)
        .text();
    let ids = column(&buckets(&server, 2), "id");
    flip(&file_with(&server, "blobs", "*", "a line of the log"), "a line of the log");
    flip(&file_with(&server, "bucket/archives/samples", "*", "check_pay"), "check_pay");

    let summary = server.client(["backup", "all"]).dir(&directory).json();
    assert_eq!(summary["omitted"].as_array().unwrap().len(), 2, "{summary}");
    assert_eq!(server.client(["doctor", "server"]).run().stdout.matches("FAIL  damage").count(), 2);
    let new = Server::up(&[]);
    new.client(["restore", "all", "--replace"]).dir(&directory).text();
    buckets(&new, 2);
    let samples =
        |id: &String| column(&new.client(["buckets", "samples", id]).json()["samples"], "name").len();
    assert_eq!(ids.iter().map(samples).sum::<usize>(), 1);
}

#[test]
fn a_damaged_copy_of_the_dsn_does_not_lock_out_the_programs_that_have_it() {
    let mut server = Server::up(&[]);
    let dsn = server.processes[0].address("dsn");
    let key = dsn["http://".len()..dsn.find('@').unwrap()].to_owned();
    server.processes[0].kill();
    flip(&server.processes[0].data().join("credentials.json"), &key);
    server.processes[0].restart();

    let trace = "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\nValueError: x\n";
    server.client(["report", "-", "--program", "app"]).env("INQUEST_TOKEN", key).stdin(trace).text();
    buckets(&server, 1);
}
