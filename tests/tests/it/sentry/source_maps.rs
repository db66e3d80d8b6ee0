//! Tests source maps, from the bundler to the bucket.

use std::fs;

use inquest_tests::{Server, files_containing, inquest};
use serde_json::json;

use super::{
    Pipeline, VERSION_2, VERSION_3, VERSION_4, await_buckets, await_reports, dsn, formats, frames, listed,
    missing, send,
    web_app::{SIGNATURE, STACK, WebApp},
};

#[test]
fn one_bug_keeps_one_bucket_across_builds_whether_their_maps_come_early_or_late() {
    let (server, app) = (Server::up(&[]), WebApp::new());
    let pipeline = Pipeline::of(&server);
    let cli = |version, line| pipeline.cli(version, app.path(), line).text();

    // The map is matched by debug id, and is uploaded after the crash.
    app.build(0);
    cli(VERSION_3, "sourcemaps inject dist");
    app.crash(&pipeline, &[dsn(&server), "web@1.0"]);
    assert!(!await_reports(&server, 1).to_string().contains("unitPrice"));
    assert_eq!(missing(&server), [app.path().join("dist/main.js").to_str().unwrap()]);
    cli(VERSION_3, "sourcemaps upload dist");
    await_buckets(&server, &[(SIGNATURE, 1)]);
    assert_eq!(missing(&server), [""; 0]);

    // The map is matched by release and URL, and is uploaded before the crash. The other dist has different code at the
    // same URL.
    app.build(1);
    cli(VERSION_2, "sourcemaps upload --release web@1.1 --dist 7 --url-prefix ~/dist dist");
    let seven = fs::read(app.path().join("dist/main.js")).unwrap();
    app.build(2);
    cli(VERSION_2, "sourcemaps upload --release web@1.1 --dist 8 --url-prefix ~/dist dist");
    fs::write(app.path().join("dist/main.js"), seven).unwrap();
    app.crash(&pipeline, &[dsn(&server), "web@1.1", "7"]);
    let bucket = await_buckets(&server, &[(SIGNATURE, 2)]).remove(0);
    let samples = server.client(["buckets", "samples", bucket["id"].as_str().unwrap()]).json();
    let is_latest = |sample: &&serde_json::Value| sample["report"]["version"] == "1.1";
    let trace = &samples["samples"].as_array().unwrap().iter().find(is_latest).unwrap()["trace"];
    assert_eq!(frames(trace)[..4], STACK);
    assert_eq!([&trace["frames"][0]["inApp"], &trace["frames"][1]["inApp"]], [true, false]);

    app.build(3);
    cli(VERSION_4, "sourcemaps inject dist");
    cli(VERSION_4, "sourcemaps upload dist");
    app.crash(&pipeline, &[dsn(&server), "web@1.2"]);
    await_buckets(&server, &[(SIGNATURE, 3)]);
}

#[test]
fn bundler_plug_ins_upload_source_maps_and_create_releases() {
    let (server, app) = (Server::up(&[]), WebApp::new());
    let pipeline = Pipeline::of(&server);
    server.client(["programs", "register", "web", "--repo"]).arg(app.path()).text();
    for (count, bundler) in [(1, "esbuild"), (2, "vite")] {
        pipeline.node(app.path(), "build.cjs".as_ref()).arg(bundler).text();
        let build = server.client(["builds", "show", bundler, "--program", "web"]).json();
        assert_eq!(
            [&build["commit"], &build["deployments"][0]["ring"]],
            [&app.0.git(&["rev-parse", "HEAD"]), "production"]
        );
        app.crash(&pipeline, &[dsn(&server), &format!("web@{bundler}")]);
        await_buckets(&server, &[(SIGNATURE, count)]);
    }
}

#[test]
fn a_pasted_trace_is_mapped_with_or_without_a_server() {
    let (server, app) = (Server::up(&[]), WebApp::new());
    app.build(30);
    let pipeline = Pipeline::of(&server);
    let printed = app.crash(&pipeline, &[]);
    let analyze = || inquest(["analyze", "-"]).dir(app.path()).stdin(printed.clone());
    assert!(analyze().fails_with(0).contains("no source map for main.js; give it with --symbols PATH"));
    assert_eq!(frames(&analyze().arg("--symbols").arg("dist").json())[..4], STACK);

    let client = |line: &str| server.client(line.split(' ')).dir(app.path());
    assert!(client("symbols upload dist").fails_with(1).contains("it has no debug id; give --version"));
    client("report - --program web --version 1.0").stdin(printed.clone()).text();
    client("report - --program api --version 1.0").stdin(printed.clone()).text();
    await_reports(&server, 2);
    client("symbols upload dist --program web --version 1.0").text();
    // The server does not change a trace that the client has already mapped.
    client("report - --program web --version 1.0 --symbols dist").stdin(printed.clone()).text();
    await_buckets(&server, &[(SIGNATURE, 2), ("TypeError in main.", 1)]);
    assert_eq!(listed(&server, &["symbols", "missing"], "missingSymbols", "program"), ["api"]);
}

#[test]
fn a_map_is_replaced_shared_between_releases_backed_up_and_deleted() {
    let (server, app) = (Server::up(&[]), WebApp::new());
    let pipeline = Pipeline::of(&server);
    let client = |server: &Server, line: &str| server.client(line.split(' ')).dir(app.path()).text();
    app.build(1);
    client(&server, "symbols upload dist --version 1.0");
    app.build(2);
    client(&server, "symbols upload dist --version 1.0");
    client(&server, "symbols upload dist --version 1.1");
    let blobs =
        || files_containing("unitPrice", [&*server.processes[0].data().join("blobs")]).lines().count();
    assert_eq!((formats(&server).len(), blobs()), (2, 1));
    client(&server, "symbols delete --version 1.0");
    assert_eq!((formats(&server).len(), blobs()), (1, 1));

    client(&server, "backup all.backup");
    let restored = Server::up(&[]);
    client(&restored, "restore all.backup");
    app.crash(&pipeline, &[dsn(&restored), "web@1.1"]);
    await_buckets(&restored, &[(SIGNATURE, 1)]);

    // Version 2 also handles a release's files one at a time.
    let cli = |line| pipeline.cli(VERSION_2, app.path(), line).text();
    cli("releases files 1.2 upload dist/main.js.map ~/main.js.map");
    assert!(cli("releases files 1.2 list").contains("~/main.js"));
    cli("releases files 1.2 delete --all");
    client(&server, "symbols delete --version 1.1");
    assert_eq!((formats(&server).len(), blobs()), (0, 0));
}

#[test]
fn the_trace_that_waits_for_its_map_is_erased_with_its_user() {
    let server = Server::up(&[]);
    for (user, release, message) in [("alice", "web@1", "no cart 1"), ("bob", "web@2", "no cart 20481632")] {
        let frame =
            json!({"function": "total", "abs_path": "https://shop.test/main.js", "lineno": 1, "colno": 9});
        let exception = json!([{"type": "Error", "value": message, "stacktrace": {"frames": [frame]}}]);
        let event = json!({"platform": "javascript", "release": release, "user": {"id": user}, "exception": exception});
        send(dsn(&server), &event);
    }
    await_buckets(&server, &[("total", 2)]);
    let holders = || files_containing("20481632", [server.processes[0].data()]);
    assert_ne!(holders(), "");
    server.client(["erase", "user", "bob", "--yes"]).text();
    assert_eq!(holders(), "");
}
