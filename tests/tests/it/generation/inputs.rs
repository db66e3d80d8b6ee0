//! Tests that an input from the user leads an investigation to a crash that the search could not find.

use inquest_tests::Server;
use serde_json::Value;

use super::{Project, padded};

#[test]
fn investigate_shrinks_a_given_input_and_proves_the_commit_with_it() {
    let project = Project::reader();
    project.write("crash-da39", padded("lost pointer"));
    let call = project.call(&["investigate", "report.txt", "--input=crash-da39", "--out=out", "--repo"]);
    let verdict = call.arg(project.repo.path()).json();
    assert_eq!(verdict["state"], "verified", "{verdict}");
    assert_eq!(project.read("out/reproducer/stdin"), "lost pointer");
    assert_eq!(project.call(&["export", "out/reproducer", "--out=lost.sh"]).json()["crashes"], 1);
}

#[test]
fn an_attached_input_is_stored_and_tried_first() {
    let (project, server) = (Project::reader(), Server::up(&[]));
    project.write("crash-da39", padded("lost pointer"));
    project.write("service.log", "starting\n");
    let client = |args: &[&str]| project.here(server.client(args));
    client(&["programs", "register", "reader", "--repo"]).arg(project.repo.path()).text();
    client(&["builds", "register", "--program=reader", "--version=2", "--commit=v2"]).text();
    let report = |args: &[&str]| {
        client(&[&["report", "report.txt", "--program=reader", "--version=2"], args].concat())
    };
    report(&["--input=crash-da39", "--attach=service.log"]).text();

    let list = server.await_json(&["investigations", "list"], |it| it["investigations"][0].is_object());
    let investigation = &list["investigations"][0];
    assert_eq!(
        client(&["investigations", "watch", investigation["name"].as_str().unwrap()]).json()["state"],
        "STATE_VERIFIED"
    );
    let bucket = investigation["bucket"]["id"].as_str().unwrap();
    let samples = client(&["buckets", "samples", bucket]).json();
    let log: &Value = &samples["samples"][0]["report"]["attachments"][1];
    assert_eq!(log["name"], "service.log");
    client(&["blobs", "download", log["blob"]["name"].as_str().unwrap(), "--out=saved"]).text();
    assert_eq!(project.read("saved"), "starting\n");

    project.write("other", "another lost pointer");
    let opened = client(&["investigations", "open", bucket, "--input=other"]).json();
    assert_eq!(super::each(&opened["options"]["inputs"], "name"), ["crash-da39", "other"]);

    project.write("core", vec![0; (8 << 20) + 1]);
    assert!(report(&["--attach=core"]).fails_with(1).contains("limit of 8 MiB"));
    let refusal = report(&["--attach=service.log"; 17]).fails_with(1);
    assert!(refusal.contains("attachments") && refusal.contains("16"), "{refusal}");
}
