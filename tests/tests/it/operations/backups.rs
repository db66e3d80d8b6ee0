//! Tests backups of a running server, and restores.

use std::fs;

use inquest_tests::{Server, inquest};

use super::{buckets, column, send, token};
use crate::{
    chain::{assert_solved, register, report},
    subject::Subject,
};

#[test]
fn a_single_process_backup_restores_into_a_cluster_with_tokens_blobs_and_queued_reports() {
    let (old, subject, directory) = (Server::up(&[]), Subject::new(), tempfile::tempdir().unwrap());
    old.client(["projects", "create", "shop", "--reports-per-minute", "7"]).text();
    let reader = token(&old, "default", "read");
    register(&old, &subject);
    send(&old, "cart", "pay");
    let before = buckets(&old, 1);
    old.client(["services", "pause", "bucket"]).text();
    report(&old, &subject);
    let summary = old.client(["backup", "all.backup"]).dir(&directory).json();
    assert_eq!((summary["services"].as_array().unwrap().len(), &summary["blobs"]), (4, &2.into()));

    let nats = crate::chart_nats::start();
    let new = Server::cluster_with(2, |call| call.env("INQUEST_NATS", &nats.url));
    new.client(["restore", "-"]).stdin(fs::read(directory.path().join("all.backup")).unwrap()).text();
    assert_solved(&new, &subject);
    let id = &column(&before, "id")[0];
    let samples = new.client(["buckets", "samples", id]).env("INQUEST_TOKEN", &reader).json();
    assert_eq!(samples["samples"].as_array().unwrap().len(), 1);
    assert_eq!(new.client(["projects", "show", "shop"]).json()["quota"]["reportsPerMinute"], 7);
    assert!(
        new.client(["buckets", "list"]).env("INQUEST_TOKEN", &old.token).fails_with(1).contains("unknown")
    );
}

#[test]
fn a_restore_discards_nothing_without_the_replace_flag() {
    let (server, directory) = (Server::up(&[]), tempfile::tempdir().unwrap());
    send(&server, "cart", "pay");
    buckets(&server, 1);
    server.client(["backup", "good"]).dir(&directory).text();
    let id = column(&buckets(&server, 1), "id").remove(0);
    server.client(["buckets", "link", &id, "SHOP-1"]).text();
    send(&server, "cart", "pay");

    let good = fs::read(directory.path().join("good")).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() - 9] ^= 1;
    let newer = [b"Inquest backup, format 3", &good[24..]].concat();
    let cases: [(&[u8], _); 6] = [
        (&good, "--replace"),
        (&good[..good.len() - 1], "cut off"),
        (&flipped, "damaged"),
        (&newer, "format version 3"),
        (b"a crash report\n", "not an Inquest backup"),
        (b"", "not an Inquest backup"),
    ];
    for (content, cause) in cases {
        let error = server.client(["restore", "-"]).stdin(content).fails_with(1);
        assert!(error.contains(cause), "{error}");
        assert_eq!(buckets(&server, 2)[0]["tickets"][0], "SHOP-1");
    }

    // The bus still has the later report.
    server.client(["restore", "good", "--replace"]).dir(&directory).text();
    assert_eq!(buckets(&server, 2)[0]["tickets"], serde_json::json!([]));
}

#[test]
fn data_of_a_newer_format_is_refused_before_any_is_touched() {
    let mut server = Server::up(&[]);
    send(&server, "cart", "pay");
    assert_eq!(server.processes[0].terminate(), Some(0));
    let data = server.processes[0].data();
    let listing = || inquest_tests::tool("find", [".", "-printf", "%p %s %T@\n"]).dir(data).text();
    for part in ["commitsearch", "bus/peers", "blobs"] {
        fs::write(data.join(part).join("FORMAT"), "3\n").unwrap();
        let before = listing();
        let error =
            inquest(["up", "--grpc=127.0.0.1:0", "--http=127.0.0.1:0", "--data"]).arg(data).fails_with(1);
        assert!(error.contains("format version 3") && error.contains(part), "{error}");
        assert_eq!(listing(), before);
        fs::write(data.join(part).join("FORMAT"), "2\n").unwrap();
    }
}

#[test]
fn a_restore_revives_no_token_that_was_revoked_or_rotated() {
    let (server, directory) = (Server::up(&[]), tempfile::tempdir().unwrap());
    let made = [(); 3].map(|()| server.client(["tokens", "create", "--scope", "read"]).json());
    let field = |token: usize, key: &str| made[token][key].as_str().unwrap();
    let works = |server: &Server, token| {
        server.client(["buckets", "list"]).env("INQUEST_TOKEN", field(token, "secret")).run().code == Some(0)
    };
    server.client(["backup", "before"]).dir(&directory).text();
    server.client(["tokens", "revoke", field(0, "name")]).text();
    server.client(["tokens", "rotate", field(1, "name"), "--overlap", "0s"]).text();
    server.client(["backup", "after"]).dir(&directory).text();
    server.client(["restore", "before", "--replace"]).dir(&directory).text();
    assert_eq!([0, 1, 2].map(|token| works(&server, token)), [false, false, true]);

    // A new installation gets the revocations from the later backup, in whichever order the backups are restored.
    let new = Server::up(&[]);
    for (backup, expected) in
        [("before", [true; 3]), ("after", [false, false, true]), ("before", [false, false, true])]
    {
        new.client(["restore", backup, "--replace"]).dir(&directory).text();
        assert_eq!([0, 1, 2].map(|token| works(&new, token)), expected, "{backup}");
    }
}
