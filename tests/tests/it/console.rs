//! The web console, in headless Chromium.

use inquest_tests::{Listener, Process, Server, curl, in_repository, inquest, tool};

fn browse(flow: &str, sign_in_link: &str) {
    let call = tool("node", [in_repository("tests/clients/console.cjs")]).arg(flow).arg(sign_in_link);
    call.env("NODE_PATH", in_repository("target/tools/node/node_modules")).text();
}

#[test]
fn the_demo_s_fleet_is_triaged_investigated_and_searched() {
    let folder = tempfile::tempdir().unwrap();
    let call = inquest(["--json", "demo", "--serve", "--budget", "5m", "--out"]).arg(folder.path());
    let demo = Process::launch(call, folder);
    browse("fleet", demo.ready["consoleUri"].as_str().unwrap());
}

#[test]
fn notifications_are_added_tested_retried_and_deleted() {
    let mut statuses = ["200 OK", "404 Not Found"].into_iter();
    let receiver = Listener::start(move |_| (statuses.next().unwrap_or("200 OK"), Vec::new()));
    let server = Server::up(&["--webhook-hosts", &receiver.address]);
    let (address, token) = (server.processes[0].address("http"), &server.token);
    browse("notifications", &format!("http://{address}/sign-in?receiver={}#token={token}", receiver.address));
    assert_eq!(receiver.requests.try_iter().filter(|request| request.path == "/sesame").count(), 3);
}

#[test]
fn a_new_user_sends_a_first_report_and_other_sites_can_do_nothing() {
    let server = Server::up(&[]);
    let address = server.processes[0].address("http");
    browse("empty", &format!("http://{address}/sign-in#token={}", server.token));

    let list = server.client(["buckets", "list"]).json();
    let page = list["buckets"][0]["consoleUri"].as_str().unwrap();
    server.client(["projects", "create", "other"]).text();
    let status = |project, scope, more: &[&str]| {
        let made = server.client(["tokens", "create", "--project", project, "--scope", scope]).json();
        let cookie = format!("inquest_token={}", made["secret"].as_str().unwrap());
        curl(page, &[&["--cookie", &cookie, "--header", "Sec-Fetch-Site: same-origin"], more].concat()).status
    };
    assert_eq!(curl(page, &[]).status, 303);
    let administrator = format!("inquest_token={}", server.token);
    let program = page.split("/buckets/").next().unwrap();
    assert_eq!(curl(program, &["--cookie", &administrator]).status, 303);
    assert_eq!(status("default", "read", &[]), 200);
    assert_eq!(status("default", "ingest", &[]), 403);
    assert_eq!(status("other", "read,write", &[]), 403);
    assert_eq!(status("default", "read", &["--data", "do=ignore"]), 403);
    assert_eq!(status("default", "read,write", &["--data", "do=ignore"]), 303);
}
