//! Tests that every gRPC method and every HTTP route checks its token.

use std::process::Stdio;

use inquest_proto::internal::{Method, methods};
use inquest_tests::{Server, curl};
use prost::Message;
use tonic::{Code, Request, client::Grpc, codegen::tokio_stream};
use tonic_prost::ProstCodec;

use super::{buckets, send, token};

const COLLECTIONS: [&str; 8] =
    ["releases", "buckets", "investigations", "builds", "alerts", "jobs", "sessions", "spectraSets"];
const READING_VERBS: [&str; 8] = ["Get", "Read", "List", "Watch", "Download", "Search", "Rank", "Try"];

/// A message that decodes as the start of any request. The first field is a name, or a resource that starts with its
/// name.
#[derive(Clone, PartialEq, Message)]
struct Probe {
    #[prost(bytes = "vec", tag = "1")]
    first: Vec<u8>,
    #[prost(string, optional, tag = "2")]
    id: Option<String>,
}

/// Returns a request for every kind of resource in the project `default`.
fn probes(method: &Method) -> Vec<Probe> {
    let mut names = [
        "",
        "/ruleSet",
        "/blobs/a",
        "/symbolFiles/a",
        "/tokens/a",
        "/notifications/a",
        "/programs/-/deliveries/a",
        "/erasures/a",
        "/programs/-/buckets/-/samples/a",
    ]
    .map(|end| format!("projects/default{end}"))
    .to_vec();
    for program in ["cart", "-"].map(|program| format!("projects/default/programs/{program}")) {
        names.extend(COLLECTIONS.map(|collection| format!("{program}/{collection}/0123456789abcdef")));
        names.push(program);
    }
    let starts_with_resource =
        ["UpdateProgram", "UpdateProject", "UpdateRelease"].contains(&method.name.as_str());
    let id = (method.name == "CreateProgram").then(|| "cart".to_owned());
    let first = |name: String| if starts_with_resource { name.encode_to_vec() } else { name.into_bytes() };
    match ["ListProjects"].contains(&method.name.as_str()) {
        true => vec![Probe::default()],
        false => names.into_iter().map(|name| Probe { first: first(name), id: id.clone() }).collect(),
    }
}

/// Returns the scope that a method needs, or `None` if no project token may call it.
fn needed_scope(Method { service, name, .. }: &Method) -> Option<&'static str> {
    let reads = READING_VERBS.iter().any(|verb| name.starts_with(verb));
    match service.strip_prefix("inquest.v1.")? {
        "OperationsService" => None,
        "ProjectService" => (name == "GetProject").then_some("read"),
        "IngestService" => Some("ingest"),
        "ErasureService" if ["EraseProgram", "EraseProject"].contains(&name.as_str()) => None,
        _ => Some(if reads { "read" } else { "write" }),
    }
}

async fn codes(address: &str, token: &str, method: &Method) -> Vec<Code> {
    let (mut client, mut codes) = (Grpc::new(inquest_platform::connect(address, token).unwrap()), Vec::new());
    for probe in probes(method) {
        client.ready().await.unwrap();
        let (request, codec) =
            (Request::new(tokio_stream::iter([probe])), ProstCodec::<Probe, Probe>::default());
        let answer = client.streaming(request, method.path().parse().unwrap(), codec).await;
        codes.push(answer.map_or_else(|status| status.code(), |_| Code::Ok));
    }
    codes
}

#[tokio::test(flavor = "multi_thread")]
async fn every_method_needs_a_token_of_its_project_with_its_scope() {
    let server = Server::up(&[]);
    server.client(["projects", "create", "other"]).text();
    let (address, stranger) =
        (server.processes[0].address("grpc"), token(&server, "other", "ingest,read,write"));
    let own = ["ingest", "read", "write"].map(|scope| (scope, token(&server, "default", scope)));
    assert!(methods().len() > 80);
    // Runners use a separate port, which tests/cluster/check-jobs tests.
    for method in methods().into_iter().filter(|method| !method.service.ends_with(".RunnerService")) {
        let path = method.path();
        assert!(
            codes(address, "guess", &method).await.iter().all(|code| *code == Code::Unauthenticated),
            "{path}"
        );
        // `StreamReports` refuses each report separately, and `ListProjects` returns the projects that the token may
        // read.
        if ["StreamReports", "ListProjects"].contains(&method.name.as_str()) {
            continue;
        }
        let is_refused = |codes: &[Code]| {
            let is_malformed = |code: &Code| [Code::InvalidArgument, Code::Internal].contains(code);
            codes.contains(&Code::PermissionDenied)
                && codes.iter().all(|it| *it == Code::PermissionDenied || is_malformed(it))
        };
        let of_stranger = codes(address, &stranger, &method).await;
        assert!(is_refused(&of_stranger), "{path}: {of_stranger:?}");
        for (scope, secret) in &own {
            let codes = codes(address, secret, &method).await;
            // A token that may request an erasure may also wait for it to finish.
            match needed_scope(&method) == Some(scope) || (method.name == "GetErasure" && *scope == "write") {
                true => assert!(!codes.contains(&Code::PermissionDenied), "{path} with {scope}"),
                false => assert!(is_refused(&codes), "{path} with {scope}: {codes:?}"),
            }
        }
    }
}

#[test]
fn every_route_needs_a_token_of_its_project_with_its_scope() {
    let server = Server::up(&[]);
    server.client(["projects", "create", "other"]).text();
    let (stranger, reader) =
        (token(&server, "other", "ingest,read,write"), token(&server, "default", "read"));
    for route in ["report", "envelope", "store", "minidump", "otlp/v1/logs", "otlp/v1/traces", "alertmanager"]
    {
        let url = format!("http://{}/api/default/{route}", server.processes[0].address("http"));
        let status = |key: &str| curl(&url, &["--oauth2-bearer", key, "--json", "{}"]).status;
        assert_eq!([status("guess"), status(&stranger), status(&reader)], [401, 403, 403], "{route}");
    }
    assert!(
        server
            .client(["buckets", "list", "--project", "mistyped"])
            .fails_with(1)
            .contains("no project mistyped")
    );
}

#[test]
fn a_rotated_secret_works_for_its_overlap_and_a_watch_ends_with_its_token() {
    let server = Server::up(&[]);
    let first = server.client(["tokens", "create", "--scope", "read,ingest"]).json();
    assert!(first["dsn"].as_str().unwrap().ends_with(&format!("@{}/1", server.processes[0].address("http"))));
    let rotate = |overlap| {
        server.client(["tokens", "rotate", first["name"].as_str().unwrap(), "--overlap", overlap]).json()
    };
    let with = |token: &serde_json::Value, args: &[&str]| {
        server.client(args).env("INQUEST_TOKEN", token["secret"].as_str().unwrap())
    };
    let second = rotate("1h");
    for token in [&first, &second] {
        with(token, &["buckets", "list"]).text();
    }
    send(&server, "cart", "pay");
    buckets(&server, 1);
    let mut watch = with(&second, &["events", "watch", "--from-oldest"]);
    let mut watch = watch.command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(watch.stdout.as_mut().unwrap(), &mut [0]).unwrap();

    let third = rotate("0s");
    with(&third, &["buckets", "list"]).text();
    assert!([&first, &second].iter().all(|old| with(old, &["buckets", "list"]).run().code == Some(1)));
    assert!(String::from_utf8(watch.wait_with_output().unwrap().stderr).unwrap().contains("revoked"));
    let listed = server.client(["tokens", "list"]).json();
    assert_eq!(
        super::column(&listed["tokens"], "name").iter().filter(|name| first["name"] == **name).count(),
        1
    );

    let brief = server.client(["tokens", "create", "--scope", "read", "--expires-in", "2s"]).json();
    inquest_tests::eventually(|| with(&brief, &["buckets", "list"]).run().stderr.contains("has expired"));
}

#[test]
fn a_directory_of_repositories_can_be_restricted_to_one_project() {
    let (directory, repo) = (tempfile::tempdir().unwrap(), inquest_tests::Repo::init());
    repo.commit("Begin", &[("a.c", "int a;")]);
    let clone = directory.path().join("shop/cart");
    repo.git(&["clone", "-q", ".", clone.to_str().unwrap()]);
    let up = inquest_tests::inquest(["up", "--repositories"]).arg(directory.path().join("{project}"));
    let process = inquest_tests::Process::start(up);
    let server = Server { token: process.address("token").to_owned(), processes: vec![process] };
    server.client(["projects", "create", "shop"]).text();
    let register =
        |project| server.client(["programs", "register", "cart", "--project", project, "--repo"]).arg(&clone);
    assert!(register("default").fails_with(1).contains("--repositories"));
    register("shop").text();
}
