//! Tests the web console in headless Chromium.

use inquest_tests::{Listener, Process, Repo, Server, as_nats_user, curl, in_repository, inquest, tool};

use crate::subject::{MANIFEST, Subject};

const CART: &str =
    "def unit_price(total, count):\n    if count == 0:\n        return 0\n    return total / count\n";
const VIEWS: &str = r#"from shop.cart import unit_price


def checkout(order):
    try:
        return unit_price(order["total"], order["count"])
    except ArithmeticError as error:
        raise RuntimeError("checkout failed") from error
"#;

fn browse(flow: &str, sign_in_link: &str) {
    let call = tool("node", [in_repository("tests/clients/console/main.cjs")]).arg(flow).arg(sign_in_link);
    call.env("NODE_PATH", in_repository("target/tools/node/node_modules")).text();
}

#[test]
fn the_demo_fleet_is_triaged_investigated_and_searched() {
    let directory = tempfile::tempdir().unwrap();
    let call = inquest(["--json", "demo", "--serve", "--budget", "5m", "--out"]).arg(directory.path());
    let demo = Process::launch(call, directory);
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

#[test]
fn a_team_works_from_the_console_of_separate_services_also_while_one_is_down() {
    let repo = Repo::init();
    let owners = "* @shop/all\n/shop/cart.py @shop/payments\n";
    let files =
        [("shop/__init__.py", ""), ("shop/cart.py", CART), ("shop/views.py", VIEWS), ("CODEOWNERS", owners)];
    repo.commit("Sell things", &files);
    repo.git(&["tag", "v1.0"]);
    repo.commit("Describe the shop", &[("README", "A shop.\n")]);
    repo.edit("Drop a needless check", "shop/cart.py", "    if count == 0:\n        return 0\n", "");
    repo.edit("Say what it sells", "README", "A shop", "A shop for tea");
    repo.git(&["tag", "v1.1"]);

    let nats = crate::chart_nats::start();
    let mut server = Server::cluster(&nats.url);
    let console =
        Process::start(as_nats_user(inquest(["serve", "console"]), "console").env("INQUEST_NATS", &nats.url));
    let (address, ingest) = (console.address("http"), server.processes[0].address("http"));
    let link = format!(
        "http://{address}/sign-in?ingest={ingest}&repository={}#token={}",
        repo.path().display(),
        server.token
    );
    browse("on-call", &link);
    server.processes[4].kill();
    browse("degraded", &link);
}

#[test]
fn the_download_replays_a_program_in_a_subdirectory_whose_manifest_is_not_committed() {
    let (server, subject) = (Server::up(&[]), Subject::new());
    let repo = &subject.repo;
    repo.git(&["rm", "--quiet", "inquest.toml"]);
    repo.commit("Make room", &[("tools/README", "Tools.\n")]);
    repo.git(&["mv", "tally.c", "tools"]);
    repo.commit("Move the tool", &[]);
    let manifest = subject.scratch.path().join("given.toml");
    std::fs::write(&manifest, MANIFEST).unwrap();
    server.client(["programs", "register", "tally", "--repo"]).arg(repo.path().join("tools")).text();
    let register =
        ["builds", "register", "--program", "tally", "--version", "2", "--commit", "HEAD", "--manifest"];
    server.client(register).arg(&manifest).text();
    // The report has no version, so its investigation uses the latest build.
    server.client(["report", subject.report_path(), "--program", "tally"]).text();
    let list = server.await_json(&["buckets", "list"], |list| list["buckets"][0].is_object());
    let bucket = list["buckets"][0]["id"].as_str().unwrap();
    let found = server.client(["investigations", "open", bucket, "--watch"]).json();

    let (page, cookie) = (found["consoleUri"].as_str().unwrap(), format!("inquest_token={}", server.token));
    let html = curl(page, &["--cookie", &cookie]).body;
    let command = &html[html.find("tar xf reproducer.tar").unwrap()..];
    let (_, replay) = command[..command.find('<').unwrap()].split_once("&amp;&amp; inquest ").unwrap();
    let download =
        ["--silent", "--fail", "--cookie", &cookie, "--remote-name", &format!("{page}/reproducer.tar")];
    tool("curl", download).dir(repo.path()).text();
    tool("tar", ["xf", "reproducer.tar"]).dir(repo.path()).text();
    assert_eq!(inquest(replay.split(' ')).dir(repo.path()).json()["kind"], "SIGFPE");

    let name = found["name"].as_str().unwrap();
    let saved =
        server.client(["investigations", "download", name, "--repo", "tools"]).dir(repo.path()).json();
    assert_eq!(
        tool("sh", ["-c", &format!("{} --json", saved["command"].as_str().unwrap())]).json()["kind"],
        "SIGFPE"
    );
}
