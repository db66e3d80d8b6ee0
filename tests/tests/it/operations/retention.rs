//! Tests expiry, and that data outlives its normal lifetime while it is still in use.

use std::fs;

use inquest_tests::{Server, eventually, faketime_library};

use super::buckets;
use crate::commits::shop;

fn restart_days_later(server: &mut Server, days: u32) {
    let process = &mut server.processes[0];
    process.set_env("LD_PRELOAD", &faketime_library());
    process.set_env("FAKETIME", &format!("+{days}d"));
    process.set_env("DONT_FAKE_MONOTONIC", "1");
    process.set_env("NO_FAKE_STAT", "1");
    process.restart();
}

/// Returns the expiry time of each blob, earliest first.
fn expiries(server: &Server) -> Vec<String> {
    let files =
        fs::read_dir(server.processes[0].data().join("blobs")).unwrap().map(|entry| entry.unwrap().path());
    let files = files.filter(|path| path.extension().is_some_and(|extension| extension == "expiry"));
    let mut expiries: Vec<_> = files.filter_map(|path| fs::read_to_string(path).ok()).collect();
    expiries.sort();
    expiries
}

#[test]
fn an_attachment_waits_with_its_report_for_as_long_as_the_service_is_paused() {
    let (mut server, directory) = (Server::up(&[]), tempfile::tempdir().unwrap());
    server.client(["services", "pause", "bucket"]).text();
    // A bucket stores its first five reports, so the sixth attachment is not needed once its report is counted.
    for number in 0..6 {
        fs::write(directory.path().join("log.txt"), format!("line {number}\n").repeat(50_000)).unwrap();
        let trace = "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\nValueError: x\n";
        let call = server.client(["report", "-", "--whole", "--program", "app", "--attach", "log.txt"]);
        call.stdin(trace).dir(&directory).text();
    }
    assert_eq!(expiries(&server).len(), 6);

    restart_days_later(&mut server, 3);
    server.client(["services", "resume", "bucket"]).text();
    buckets(&server, 6);
    eventually(|| expiries(&server).len() < 6);
    assert_eq!(expiries(&server).len(), 5);
}

#[test]
fn the_source_of_a_build_is_kept_for_as_long_as_a_ring_runs_it() {
    let (mut server, (repo, _)) = (Server::up(&[]), shop());
    for (version, commit) in [("1", "v1"), ("2", "HEAD")] {
        let words = [
            "builds",
            "register",
            "--program=shop",
            "--ring=world",
            "--version",
            version,
            "--commit",
            commit,
        ];
        server.client(words).dir(repo.path()).text();
    }
    let (first, deployed) =
        (expiries(&server), server.client(["builds", "show", "2", "--program=shop"]).json());
    restart_days_later(&mut server, 60);
    eventually(|| expiries(&server) != first);

    restart_days_later(&mut server, 91);
    eventually(|| expiries(&server).len() < 2);
    let hash = deployed["snapshot"]["name"].as_str().unwrap().rsplit('/').next().unwrap();
    assert!(server.processes[0].data().join(format!("blobs/default.{hash}")).exists());
}

#[test]
fn a_session_and_its_spectra_expire_after_30_days() {
    let (mut server, subject) = (Server::up(&[]), crate::subject::Subject::new());
    crate::chain::register(&server, &subject);
    crate::chain::report(&server, &subject);
    crate::chain::assert_solved(&server, &subject);
    let counts = |server: &Server| {
        [("sessions", "sessions"), ("spectra", "spectraSets")]
            .map(|(command, key)| server.client([command, "list"]).json()[key].as_array().unwrap().len())
    };
    restart_days_later(&mut server, 29);
    assert_eq!(counts(&server), [1, 1]);
    restart_days_later(&mut server, 31);
    eventually(|| counts(&server) == [0, 0]);
}
