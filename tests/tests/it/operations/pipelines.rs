//! Runs the programs in `examples` as a user would.

use std::path::Path;

use inquest_platform::testing::NatsServer;
use inquest_tests::{Call, NATS_PASSWORD, Server, eventually, in_repository, tool};

use super::{buckets, column, send, token};

const PYTHON: &str = "target/tools/python/bin/python";

fn example(name: &str, args: &[&str]) -> Call {
    tool(PYTHON, [in_repository("examples").join(name).to_str().unwrap()].iter().chain(args))
}

/// Runs the ticket example, and returns each ticket's state and number of comments.
fn tickets(nats: &NatsServer, project: &str, file: &Path) -> Vec<(String, usize)> {
    let call = example("tickets.py", &[&nats.url, project, file.to_str().unwrap(), "--until-idle"]);
    let listing = call.env("NATS_PASSWORD", NATS_PASSWORD).text();
    let ticket = |text: &str| (text.split_whitespace().nth(1).unwrap().to_owned(), text.lines().count() - 1);
    listing.split('#').skip(1).map(ticket).collect()
}

#[test]
fn a_subscriber_keeps_one_ticket_for_each_bug_and_sees_only_its_project() {
    let ((nats, server), directory) = (crate::chart_nats::with_server(), tempfile::tempdir().unwrap());
    let file = directory.path().join("tickets.db");
    let until = |wanted: &[(&str, usize)]| {
        eventually(|| {
            tickets(&nats, "default", &file)
                .iter()
                .map(|(state, count)| (&**state, *count))
                .eq(wanted.iter().copied())
        });
    };
    ["put", "put", "get"].iter().for_each(|function| send(&server, "till", function));
    let [put, get] = &column(&buckets(&server, 3), "id")[..] else { panic!() };
    until(&[("open", 0), ("open", 0)]);
    server.client(["buckets", "merge", put, get]).text();
    server.client(["buckets", "resolve", put, "--in", "1.0"]).text();
    until(&[("closed", 2), ("duplicate", 1)]);
    send(&server, "till", "get");
    until(&[("open", 3), ("duplicate", 1)]);

    // Once the consumer is deleted, a new consumer receives every event again.
    let probe = |user, action| {
        tool(
            PYTHON,
            [
                in_repository("tests/clients/nats_subscriber.py").to_str().unwrap(),
                &nats.url,
                user,
                NATS_PASSWORD,
                action,
            ],
        )
    };
    assert_eq!(probe("default", "delete").text().trim(), "deleted");
    until(&[("open", 3), ("duplicate", 1)]);
    server.client(["buckets", "unmerge", put, get]).text();
    eventually(|| tickets(&nats, "default", &file).iter().map(|(state, _)| state).eq(["open", "open"]));

    assert_eq!(tickets(&nats, "other", &directory.path().join("other.db")), []);
    assert_eq!(probe("other", "pry").text().trim(), "all refused");
}

#[test]
fn python_and_grpcurl_send_a_report_and_read_its_bucket() {
    let (server, directory) = (Server::up(&[]), tempfile::tempdir().unwrap());
    let secret = token(&server, "default", "ingest,read");
    let with_server = |call: Call| {
        call.env("INQUEST_SERVER", server.processes[0].address("grpc")).env("INQUEST_TOKEN", &secret)
    };
    tool("examples/generate-stubs", [directory.path()]).env("PYTHON", in_repository(PYTHON)).text();
    let python = example("report_and_wait.py", &["cart"]).env("PYTHONPATH", directory.path());
    assert!(with_server(python).stdin(crate::reports::TRACE).text().contains("ZeroDivisionError in"));

    let shown = with_server(tool("examples/grpcurl.sh", [""; 0])).text();
    assert!(shown.contains("inquest.v1.BucketService") && !shown.contains("inquest.internal"), "{shown}");
    assert!(shown.contains("SERVING") && shown.contains("SIGSEGV in"), "{shown}");
}
