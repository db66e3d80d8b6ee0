//! Tests that several replicas of each service behave like one server.

use std::collections::BTreeSet;

use inquest_native::testing::{NULL_WRITE, Program};
use inquest_proto::v1::{ListBucketsRequest, bucket_service_client::BucketServiceClient};
use inquest_tests::{Process, Server, as_nats_user, curl, eventually, inquest};
use serde_json::{Value, json};

use super::{buckets, column, send};
use crate::{
    chain::{assert_solved, register, report},
    dumps::{bare_report, clang, save},
    subject::Subject,
};

/// These programs are spread over all replicas, whether there are two or three.
const PROGRAMS: [&str; 7] = ["cart", "till", "search", "billing", "mail", "feed", "chat"];
const HITS: u64 = 28;
const RULES: &str = "[[frames]]\nrole = 'trusted'\nfunctions = ['check_.*']\n";

/// Sends one bug for each program, with 1 to 7 hits, and returns the buckets.
fn fill(server: &Server) -> Value {
    for (hits, program) in (1..).zip(PROGRAMS) {
        (0..hits).for_each(|_| send(server, program, program));
    }
    buckets(server, HITS)
}

fn replicas(server: &Server, service: &str) -> Value {
    let services = server.client(["services", "list"]).json()["services"].clone();
    let name = format!("services/{service}");
    services.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["replicas"].clone()
}

#[test]
fn three_replicas_of_each_service_on_three_servers_answer_as_one() {
    let mut nats = crate::chart_nats::cluster();
    let urls = nats.each_ref().map(|server| server.url.as_str()).join(",");
    let mut server =
        Server::cluster_with(3, |call| call.env("INQUEST_NATS", &urls).env("INQUEST_NATS_COPIES", "3"));
    let all = fill(&server);
    assert_eq!(column(&all, "count"), ["7", "6", "5", "4", "3", "2", "1"]);
    assert_eq!(column(&replicas(&server, "bucket"), "partitionCount"), ["22", "21", "21"]);
    assert!(!column(&replicas(&server, "bucket"), "handledCount").contains(&"0".to_owned()));
    pages_cover_the_list_once(&server, &all);
    totals_include_all_replicas(&server, &all);
    project_rules_and_symbols_reach_every_replica(&server);
    for id in column(&all, "id") {
        assert_eq!(server.client(["buckets", "link", &id, "SHOP-1"]).json()["tickets"], json!(["SHOP-1"]));
    }

    let subject = Subject::new();
    register(&server, &subject);
    nats[0].restart();
    server.await_json(&["services", "list"], |list| !list.to_string().contains("UNREACHABLE"));
    report(&server, &subject);
    assert_solved(&server, &subject);
    an_alert_reaches_the_owner_of_its_program(&server);

    // While the first replica of bucket is down, a full list would be incomplete, so it fails. The programs on the
    // other replicas can still be listed.
    server.processes[3].kill();
    assert!(server.client(["buckets", "list"]).fails_with(1).contains("replica 0 of bucket"));
    let codes = PROGRAMS.map(|program| server.client(["buckets", "list", "--program", program]).run().code);
    assert_eq!(BTreeSet::from(codes), [Some(0), Some(1)].into());
    assert!(server.client(["doctor", "server"]).run().stdout.contains("replica 0 of bucket"));
}

fn pages_cover_the_list_once(server: &Server, all: &Value) {
    let (mut names, parent) = (Vec::new(), "projects/default/programs/-".to_owned());
    let mut request = ListBucketsRequest { parent, page_size: 2, ..Default::default() };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        // The last process is a replica of another service.
        let address = server.processes.last().unwrap().address("grpc");
        let mut client = BucketServiceClient::new(inquest_platform::connect(address, &server.token).unwrap());
        while names.is_empty() || !request.page_token.is_empty() {
            let page = client.list_buckets(request.clone()).await.unwrap().into_inner();
            assert!(page.total_size == 7 && page.buckets.len() <= 2);
            names.extend(page.buckets.into_iter().map(|bucket| bucket.name));
            request.page_token = page.next_page_token;
        }
    });
    assert_eq!(names, column(all, "name"));
}

fn totals_include_all_replicas(server: &Server, all: &Value) {
    assert!(
        server.client(["stats", "curve"]).text().contains("Half of the 28 hits are in 3 of the 7 buckets")
    );
    let series = server.client(["stats", "series", "--hours", "2"]).json();
    for counts in [&series["counts"], &series["versions"][0]["counts"]] {
        assert_eq!(counts.as_array().unwrap().iter().filter_map(Value::as_u64).sum::<u64>(), HITS);
    }
    assert_eq!(
        column(&server.client(["stats", "programs"]).json()["programs"], "program"),
        column(all, "program")
    );
    assert!(
        server.client(["buckets", "show", "0123456789abcdef"]).fails_with(1).contains("there is no bucket")
    );
}

fn project_rules_and_symbols_reach_every_replica(server: &Server) {
    assert!(server.client(["rules", "try", "-"]).stdin(RULES).text().contains("would change 7 of 7 buckets"));
    let applied = server.client(["rules", "set", "-", "--apply"]).stdin(RULES).text();
    assert!(applied.contains("has changed 7 of 7"), "{applied}");
    assert!(!column(&buckets(server, HITS), "signature").concat().contains("check_"));

    let (program, directory) =
        (Program::compile(&clang(), &["-fsanitize=address"], NULL_WRITE), tempfile::tempdir().unwrap());
    let bare = save(directory.path(), "asan.txt", &bare_report(&program));
    for name in PROGRAMS {
        server.client(["report", &bare, "--whole", "--program", name]).text();
    }
    buckets(server, HITS + 7);
    server.client(["symbols", "upload"]).arg(&program.path).text();
    server.await_json(&["buckets", "list"], |list| {
        column(&list["buckets"], "signature").concat().matches("in store").count() == 7
    });
}

fn an_alert_reaches_the_owner_of_its_program(server: &Server) {
    let alert = json!({"alerts": [{"labels": {"alertname": "Mean", "service": "tally"}, "startsAt": "2030-01-01T00:00:00Z"}]});
    for (ingest, is_new) in server.processes[..3].iter().zip([true, false, false]) {
        let (url, key) =
            (format!("http://{}/api/default/alertmanager", ingest.address("http")), &server.token);
        let answer = curl(&url, &["--oauth2-bearer", key, "--json", &alert.to_string()]);
        assert!(answer.body.contains(&format!("\"new\":{is_new}")), "{answer:?}");
    }
}

#[test]
fn a_service_is_resized_without_loss_while_reports_keep_coming() {
    let (nats, directory) = (crate::chart_nats::start(), tempfile::tempdir().unwrap());
    let mut server = Server::cluster(&nats.url);
    let mut replicas_of_bucket = vec![server.processes.remove(1)];
    let before = fill(&server);
    server.client(["rules", "set", "-"]).stdin(RULES.replace("check_", "other_")).text();
    let samples = |server: &Server| {
        column(&before, "id")
            .iter()
            .map(|id| server.client(["buckets", "samples", id]).json())
            .collect::<Vec<_>>()
    };
    let (mut hits, mut kept) = (HITS, samples(&server));

    for count in [3, 2] {
        server.client(["services", "pause", "bucket"]).text();
        assert!(server.client(["buckets", "list"]).fails_with(1).contains("bucket is paused"));
        send(&server, "cart", &format!("in_the_backup_{count}"));
        eventually(|| {
            let list = server.client(["services", "list"]).json();
            let paused = list["services"].as_array().unwrap().iter().find(|it| it["paused"] == true).unwrap();
            paused["replicas"].as_array().unwrap().iter().any(|it| it["lagCount"].as_u64() > Some(0))
        });
        server.client(["backup", "bucket.backup", "--service", "bucket"]).dir(&directory).text();
        send(&server, "till", &format!("after_the_backup_{count}"));
        replicas_of_bucket.truncate(count);
        for process in &mut replicas_of_bucket {
            process.set_env("INQUEST_REPLICAS", &count.to_string());
            process.restart();
        }
        for ordinal in replicas_of_bucket.len()..count {
            let call =
                inquest(["serve", "bucket", "--nats", &nats.url, "--ordinal", &format!("bucket-{ordinal}")]);
            let call = as_nats_user(call, "bucket").env("INQUEST_REPLICAS", count.to_string());
            replicas_of_bucket.push(Process::start(call));
        }
        server.client(["restore", "bucket.backup"]).dir(&directory).text();

        assert_eq!(samples(&server), kept);
        assert_eq!(column(&replicas(&server, "bucket"), "state"), vec!["STATE_SERVING"; count]);
        PROGRAMS.iter().for_each(|program| send(&server, program, program));
        hits += 2 + 7;
        let after = buckets(&server, hits);
        assert_eq!(column(&after, "id")[..7], column(&before, "id"));
        assert!(server.client(["rules", "get"]).text().contains("other_"));
        kept = samples(&server);
    }
}

#[test]
fn a_replica_pauses_while_its_replica_count_is_wrong() {
    let nats = crate::chart_nats::start();
    let mut server = Server::cluster(&nats.url);
    send(&server, "cart", "pay");
    buckets(&server, 1);
    server.processes[1].set_env("INQUEST_REPLICAS", "2");
    server.processes[1].restart();
    send(&server, "cart", "pay");
    assert!(replicas(&server, "bucket")[0]["problem"].as_str().unwrap().contains("resize with a backup"));
    server.processes[1].set_env("INQUEST_REPLICAS", "1");
    server.processes[1].restart();
    buckets(&server, 2);
}

#[test]
fn the_jobs_of_one_program_use_the_workers_of_all_replicas() {
    let nats = crate::chart_nats::start();
    let (server, subject) =
        (Server::cluster_with(2, |call| call.env("INQUEST_NATS", &nats.url)), Subject::new());
    let generate = || {
        server.client(["jobs", "generate", "--budget=1h", "--detach", "--repo", subject.repo_path()]).json()
    };
    let names = [generate(), generate(), generate()].map(|job| job["name"].as_str().unwrap().to_owned());
    let until = |states: [&str; 3]| {
        server.await_json(&["jobs", "list"], |list| column(&list["jobs"], "state") == states)
    };
    until(["STATE_QUEUED", "STATE_RUNNING", "STATE_RUNNING"]);
    for name in &names[..2] {
        assert!(server.client(["jobs", "cancel", name]).json()["generated"].is_object());
    }
    until(["STATE_RUNNING", "STATE_CANCELLED", "STATE_CANCELLED"]);
}
